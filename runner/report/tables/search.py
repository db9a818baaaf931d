"""The table of a search's trials."""

from runner.analysis.replicates import TIME
from runner.analysis.trials import ranked
from runner.report.tables.grid import Grid, GridColumn
from runner.report.wording import score_text
from runner.study import axes
from runner.study.schema import Results, Search, SearchTrial


def _why_unscored(trial: SearchTrial, statuses: dict[str, str]) -> str:
    if trial["score"] is not None:
        return ""
    own = (statuses.get(case_id, "not run") for case_id in trial["cases"])
    return next((status for status in own if status != "ok"), "no value")


def _note(results: Results, search: Search) -> str:
    sentences = []
    if len(search["history"][0]["cases"]) > 1:
        sentences.append("Each figure is the mean over the trial's cases.")
    if search["metric"] == TIME and any(case.get("relative", {}).get("paired") for case in results["cases"]):
        sentences.append("Times are corrected for the machine's changing speed, by timing each beside the baseline.")
    return " ".join(sentences)


def trials_grid(results: Results, score_first: bool = False) -> list[Grid]:
    """A row for each trial, the best first. Those without a score say what became of their cases.

    `score_first` is for a phone, which shows few columns.
    """
    if "search" not in results:
        return []
    search = results["search"]
    unscored = [trial for trial in search["history"] if trial["score"] is None]
    trials = [entry.trial for entry in ranked(search)] + unscored
    columns = [GridColumn("trial", [str(trial["number"]) for trial in trials])]
    for key in search["space"]:
        columns.append(GridColumn(axes.short(key), [axes.text(trial["values"][key]) for trial in trials]))
    scores = ["" if trial["score"] is None else score_text(search, trial["score"]) for trial in trials]
    columns.insert(1 if score_first else len(columns), GridColumn(search["metric"], scores))
    if unscored:
        statuses: dict[str, str] = {case["id"]: case["status"] for case in results["cases"]}
        columns.append(GridColumn("status", [_why_unscored(trial, statuses) for trial in trials]))
    return [Grid.of_columns(columns, "trials", _note(results, search))]
