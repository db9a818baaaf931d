"""What the descriptions of runs say. The UI shows only about three lines until it is asked for more."""

from collections.abc import Sequence
from datetime import datetime

from runner.analysis.quality import headline_rankings
from runner.analysis.same_work import without_repeated_work
from runner.report.answer.caveats import failures, remarks
from runner.report.answer.quality import quality_statements
from runner.report.answer.search import intent, search_statements
from runner.report.answer.study import answer, status_counts
from runner.report.wording import Statement, some_of
from runner.study import axes
from runner.study.schema import GOOD, Identity, Record, Results, measured, total_of
from runner.study.settings import is_once
from runner.support import units
from runner.support.text import printable
from runner.tracking import markdown, overview
from runner.tracking.client import LONGEST_TAG
from runner.tracking.leaderboard import Leaderboard, leaderboard
from runner.tracking.names import whole_words

TAG = "mlflow.note.content"
_MOST_REMARKS = 4
_MOST_VALUES = 8  # of a key, in the plan
_LONGEST_REMARK = 300


def _timing_sentences(case: Record) -> str:
    total = total_of(case)
    interval = f" (95% interval: {units.interval(total['interval_s'])})" if total["interval_s"] else ""
    check = "Its answer passed the check." if case["verified"] else "No check has verified its answer."
    memory = "Rough peak memory" if is_once(case["measure"]) else "Peak memory"
    return (
        f"A call took {units.duration(total['median_s'])}{interval}. "
        f"{memory}: {units.size(case['memory']['peak_bytes'])}. {check}"
    )


def of_case(case: Record) -> str:
    if case["status"] == "ok":
        texts = [_timing_sentences(case)]
        texts += (f"Warning: {note}" if note in case.get("warnings", []) else note for note in case["notes"])
    else:
        texts = [whole_words(f"{case['status']}: {case['reason']}", LONGEST_TAG // 5)]
    return markdown.within_a_tag(list(map(markdown.text, texts)), "the study's results.json")


def _remarks(cases: list[Record]) -> list[str]:
    """Skips and notes. The reasons of failures are in the answer, and so are those of skips if nothing ran."""
    something_ran = any(case["status"] != "skipped" for case in cases)
    found = remarks([case if case["status"] in GOOD and something_ran else {**case, "reason": None} for case in cases])
    timed = [case["name"] for case in measured(cases)]
    texts = []
    for text, names in found[:_MOST_REMARKS]:
        if len(names) == len(cases):
            who = "Every case"
        elif names == timed:
            who = "Every timed case"
        else:
            who = some_of(names)
        texts.append(f"{who}: {whole_words(text, _LONGEST_REMARK)}")
    if left_out := len(found[_MOST_REMARKS:]):
        texts.append(f"The report has {units.count(left_out, 'more note')}.")
    return list(map(markdown.text, texts))


def _answer(results: Results, board: Leaderboard | None) -> list[str]:
    """The report's answer. Where a metric decides, its winner moves to the front, so that no warning can hide it."""
    statements = answer(results)
    if board and board.contenders:
        if "search" in results:
            tone, text = search_statements(results["search"])[0]
        else:
            tone, text = quality_statements(headline_rankings(without_repeated_work(results)), leading=True)[0]
        winner = Statement(tone, printable(text))
        statements.sort(key=lambda statement: statement != winner)
    return [markdown.text(text) if tone == "aside" else markdown.bold(text) for tone, text in statements]


def _tables(results: Results, board: Leaderboard | None) -> list[str]:
    paragraphs = []
    for grid in overview.grids(results, board):
        paragraphs.append(markdown.table(grid))
        if grid.note:
            paragraphs.append(markdown.text(grid.note))
    return paragraphs


def _plan(results: Results, planned: Sequence[Identity]) -> str:
    """Such as `The plan has 6 cases, over loss (adversarial, energy) and seed (0, 1, 2).`"""
    if "search" in results:
        aim, *space, _ = intent(results["search"])
        return f"{aim} {'; '.join(line.strip() for line in space)}."
    varied = []
    for key in results["axes"]:
        as_text = axes.revision_name if key == "revision" else axes.text
        values = dict.fromkeys(as_text(case["params"][key]) for case in planned if key in case["params"])
        varied.append(f"{axes.short(key)} ({some_of(list(values), _MOST_VALUES)})")
    over = f", over {' and '.join(varied)}" if varied else ""
    return f"The plan has {units.count(len(planned), 'case')}{over}."


def _progress(results: Results) -> str:
    """Such as `2 of 6 cases`. A search counts its trials."""
    if "search" not in results:
        return f"{len(results['cases']):,} of {units.count(results['planned'], 'case')}"
    ended = {case["id"] for case in results["cases"]}
    count = sum(ended.issuperset(trial["cases"]) for trial in results["search"]["history"])
    return f"{count:,} of {units.count(results['search']['trials'], 'trial')}"


def _best_so_far(results: Results, board: Leaderboard) -> str:
    best = board.contenders[0]
    return f"Best so far: {overview.name_of(best)}, with {best.objective.metric} {overview.score_of(best, results)}."


def of_running_study(results: Results, board: Leaderboard | None, planned: Sequence[Identity]) -> str:
    """It names no winner yet. It gives its time, since a study that is killed outright cannot change it any more."""
    progress = f"Running: {_progress(results)} done, as of {datetime.now().astimezone():%b %d %H:%M %Z}."
    if board and board.contenders:
        progress += f" {_best_so_far(results, board)}"
    paragraphs = [markdown.bold(progress), markdown.text(_plan(results, planned))]
    paragraphs += (markdown.bold(statement.text) for statement in failures(results["cases"]))
    paragraphs += _tables(results, board)
    return markdown.within_a_tag(paragraphs, "results.json in the study's folder")


def of_study(results: Results, about_metrics: list[str], planned: Sequence[Identity] = ()) -> str:
    """`planned` are all the cases, for a study that was stopped before its end."""
    board = leaderboard(results)
    paragraphs = _answer(results, board)
    if planned and not results["complete"]:
        stopped = markdown.bold(f"Stopped with {_progress(results)} done. The command 'resume' runs the rest.")
        paragraphs = [stopped, *paragraphs, markdown.text(_plan(results, planned))]
    facts = [f"{status_counts(results)}.", "The full report is report.html, under Artifacts.", *about_metrics]
    paragraphs.append(markdown.text(" ".join(facts)))
    paragraphs += [*_tables(results, board), *_remarks(results["cases"])]
    return markdown.within_a_tag(paragraphs, "report.html under Artifacts")
