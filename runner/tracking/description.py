"""The descriptions of runs, in the Markdown of MLflow's UI."""

import re
from collections.abc import Iterator

from runner.report.answer.caveats import remarks
from runner.report.answer.study import answer, status_counts
from runner.report.tables.cases import summary
from runner.report.tables.grid import Grid
from runner.report.tables.seeds import over_seeds
from runner.report.wording import shorten, some_of
from runner.study.schema import GOOD, Record, Results, measured, total_of
from runner.support import units
from runner.support.text import single_line
from runner.tracking.choice import best_cases
from runner.tracking.client import LONGEST_TAG

TAG = "mlflow.note.content"
_MOST_ROWS = 12
_MOST_REMARKS = 4
_LONGEST_REMARK = 300
_LONGEST_CELL = 50
_GAP = "&emsp;"  # the UI leaves none between a table's cells, or below it
# What the UI would take for markup, a formula, an emoji, a mention, a link or a list.
_SIGNS = re.compile(r"[\\`*\[\]<>|&~#@$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=\S)|(?<=www)\.|^[-+=]|^\d(?=\d*\. )")


def _text(text: str) -> str:
    """The text with its signs as character references, since the UI shows the backslash of some escapes."""
    return _SIGNS.sub(lambda sign: f"&#{ord(sign[0])};", single_line(text))


def _within_a_tag(paragraphs: list[str], where: str) -> str:
    """As many paragraphs as fit. `where` says where the others are."""
    text = "\n\n".join(paragraphs)
    kept = len(paragraphs)
    while len(text) > LONGEST_TAG:
        kept -= 1
        text = "\n\n".join([*paragraphs[:kept], f"The rest does not fit here; see {where}."])
    return text


def of_case(case: Record) -> str:
    if case["status"] == "ok":
        total = total_of(case)
        verified = "verified" if case["verified"] else "not verified"
        facts = f"{units.duration(total['median_s'])} a call (95% interval: {units.interval(total['interval_s'])})"
        texts = [f"{facts}, {units.size(case['memory']['peak_bytes'])}, {verified}."]
        texts += (f"Warning: {note}" if note in case.get("warnings", []) else note for note in case["notes"])
    else:
        texts = [shorten(f"{case['status']}: {case['reason']}", LONGEST_TAG // 5)]
    return _within_a_tag(list(map(_text, texts)), "the study's results.json")


def _markdown(grid: Grid) -> str:
    def line(cells: list[str]) -> str:
        texts = (_text(shorten(cell, _LONGEST_CELL)) for cell in cells)
        return "|" + f"|{_GAP}".join(texts) + "|"

    rows = [line(grid.headers), "|" + "---|" * len(grid.headers), *map(line, grid.rows)]
    return "\n".join(rows) + f"\n\n{_GAP}"


def _table(results: Results) -> list[str]:
    """The table of the timed cases. The others are named elsewhere, with their reasons."""
    chosen = best_cases(results["cases"], _MOST_ROWS)
    shown = [case for case in results["cases"] if case["id"] in chosen.ids]
    if not shown:
        return []
    grid = summary({**results, "cases": shown})
    below = [grid.note] if grid.note else []
    if chosen.cut:
        baselines = {case["relative"]["to"] for case in shown}
        names = [case["name"] for case in results["cases"] if case["id"] in baselines]
        below.append(f"The table has {chosen.cut}. The report has all. Ratios are to {some_of(names)}.")
    return [_markdown(grid), *map(_text, below)]


def _seed_table(results: Results) -> Iterator[str]:
    for grid in over_seeds(results):
        note = grid.note
        if len(grid.rows) > _MOST_ROWS:
            note += f" These are the first {_MOST_ROWS} of {len(grid.rows):,} settings."
        yield _markdown(Grid(grid.headers, grid.rows[:_MOST_ROWS]))
        yield _text(note)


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
        texts.append(f"{who}: {shorten(text, _LONGEST_REMARK)}")
    if left_out := len(found[_MOST_REMARKS:]):
        texts.append(f"The report has {units.count(left_out, 'more note')}.")
    return list(map(_text, texts))


def of_study(results: Results, about_metrics: list[str]) -> str:
    """The answer comes first, since the UI shows only about three lines until it is asked for more."""
    paragraphs = [_text(text) if tone == "aside" else f"**{_text(text)}**" for tone, text in answer(results)]
    paragraphs.append(_text(" ".join([f"{status_counts(results)}.", "The report is under Artifacts.", *about_metrics])))
    paragraphs += [*_seed_table(results), *_table(results), *_remarks(results["cases"])]
    return _within_a_tag(paragraphs, "report.html under Artifacts")
