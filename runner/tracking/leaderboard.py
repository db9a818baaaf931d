"""The settings or trials of a study that is about a metric, from the best on. The winner is the report's."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from runner.analysis.quality import MetricRanking, headline_rankings, is_about_quality
from runner.analysis.replicates import TIME, without_seed
from runner.analysis.revisions import histories
from runner.analysis.same_work import without_repeated_work, work_of
from runner.analysis.trials import ranked
from runner.study import axes
from runner.study.schema import Identity, Mean, Params, Record, Results, Search, Summary, measured
from runner.study.settings import is_once
from workloads.protocol import Direction


class Objective(NamedTuple):
    metric: str
    direction: Direction
    is_time: bool = False  # whether the metric is the time of a call, and not one of the workload's


class Contender(NamedTuple):
    """A setting with its seeds, or a trial."""

    place: int  # from 1, among those of its workload
    standing: str  # `best`, `tied`, `worse` or `untested`; empty without a rival
    objective: Objective
    score: Mean
    values: Params  # of the keys that vary
    cases: list[Record]  # those that are `ok`
    trial: int | None = None


class Leaderboard(NamedTuple):
    objective: Objective  # of the first workload
    contenders: list[Contender]

    def by_case(self) -> dict[str, Contender]:
        """By the case's id, from the best on. A case that several trials share counts for the best of them."""
        found: dict[str, Contender] = {}
        for contender in self.contenders:
            for case in contender.cases:
                found.setdefault(case["id"], contender)
        return found


def _search_objective(search: Search, records: Iterable[Record]) -> Objective:
    is_time = search["metric"] == TIME and not any(TIME in record["metrics"] for record in records)
    return Objective(search["metric"], search["direction"], is_time)


def expected_objective(study: Summary, planned: Sequence[Identity]) -> Objective | None:
    """What the study will be ranked by, as far as its plan shows: a search's metric, or a training's headline."""
    if "search" in study:
        return _search_objective(study["search"], records=[])
    if not planned or not is_once(planned[0]["measure"]):
        return None
    settings = {axes.text(without_seed(case["params"])) for case in planned}
    problems = {axes.text(without_seed(axes.problem_of(case))) for case in planned}
    if len(settings) > 1 and len(problems) == 1:  # they differ in speed alone
        return None
    headline = planned[0]["presentation"].get("headline", {})
    return next((Objective(metric, direction) for metric, direction in headline.items() if direction), None)


def _of_search(results: Results, search: Search) -> Leaderboard:
    objective = _search_objective(search, results["cases"])
    records = {case["id"]: case for case in measured(results["cases"])}
    trials = [entry for entry in ranked(search) if records.keys() >= set(entry.trial["cases"])]
    contenders = []
    for place, (trial, score) in enumerate(trials, start=1):
        standing = "best" if place == 1 else "untested"
        cases = [records[case_id] for case_id in trial["cases"]]
        mean = Mean(mean=score, interval=None, count=len(cases))
        contenders.append(Contender(place, standing, objective, mean, trial["values"], cases, trial["number"]))
    return Leaderboard(objective, contenders)


def _of_settings(results: Results, rankings: list[MetricRanking]) -> Leaderboard:
    """Each workload is ranked by its first metric. A case that repeats another's work shares its place."""
    by_workload: dict[object, MetricRanking] = {}
    for ranking in rankings:
        by_workload.setdefault(ranking.entries[0].setting.first["params"]["workload"], ranking)
    by_work: dict[str, list[Record]] = {}
    for case in measured(results["cases"]):
        by_work.setdefault(work_of(case), []).append(case)

    contenders = []
    for ranking in by_workload.values():
        objective = Objective(ranking.metric, ranking.direction, ranking.metric == TIME)
        for place, entry in enumerate(ranking.entries, start=1):
            standing = entry.standing if ranking.has_rivals else ""
            values = {key: entry.setting.params[key] for key in results["axes"] if key in entry.setting.params}
            cases = [twin for case in measured(entry.setting.records) for twin in by_work[work_of(case)]]
            contenders.append(Contender(place, standing, objective, entry.mean, values, cases))
    contenders.sort(key=lambda contender: contender.place)
    return Leaderboard(contenders[0].objective, contenders)


def leaderboard(results: Results, planned: Sequence[Identity] = ()) -> Leaderboard | None:
    """None for a study of speed. Until a case has a score, the `planned` cases tell which kind of study it is."""
    if "search" in results:
        return _of_search(results, results["search"])
    if histories(results):
        return None
    rankings = headline_rankings(without_repeated_work(results))
    if is_about_quality(rankings):
        return _of_settings(results, rankings)
    expected = None if measured(results["cases"]) else expected_objective(results, planned)
    return Leaderboard(expected, []) if expected else None
