"""A trial's score, from the records of its cases."""

from collections.abc import Mapping
from statistics import fmean

from runner.analysis.pairing import with_relative
from runner.analysis.replicates import TIME, metric_names, value_of
from runner.study.schema import Record, Results, Search, SearchTrial, measured, total_of


def _seconds(record: Record, by_id: Mapping[str, Record]) -> float:
    """Trials run one after another, while the machine's speed drifts. A ratio taken in turns is free of that."""
    relative = record["relative"]
    if relative["paired"]:
        return total_of(by_id[relative["to"]])["median_s"] * relative["ratio"]
    return total_of(record)["median_s"]


def _values(results: Results, metric: str) -> dict[str, float | None]:
    """The metric of each case that is `ok`, by its id."""
    if metric != TIME or any(TIME in record["metrics"] for record in results["cases"]):
        return {record["id"]: value_of(record, metric) for record in measured(results["cases"])}
    by_id = {record["id"]: record for record in measured(with_relative(results)["cases"])}
    return {key: _seconds(record, by_id) for key, record in by_id.items()}


def scored(search: Search, results: Results) -> list[SearchTrial]:
    """The search's history with its scores.

    A trial needs a value from each of its cases. A mean over only some would favour one whose hardest seed went wrong.
    """
    by_id = _values(results, search["metric"])
    history: list[SearchTrial] = []
    for trial in search["history"]:
        values = [value for value in map(by_id.get, trial["cases"]) if value is not None]
        is_complete = bool(values) and len(values) == len(trial["cases"])
        history.append({**trial, "score": fmean(values) if is_complete else None})
    return history


def lacking_metric(search: Search, results: Results) -> list[str] | None:
    """The metrics that there are, once cases have run well and none of them has the one that is searched."""
    cases = measured(results["cases"])
    names = metric_names(cases)
    return names if cases and search["metric"] not in names else None
