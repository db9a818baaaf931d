"""The report: one HTML file that needs nothing beside it."""

import base64
from collections import Counter
from collections.abc import Iterator
from html import escape
from pathlib import Path

from runner import axes, units
from runner.environment import flatten
from runner.ranking import rank
from runner.records import GOOD
from runner.report.table import Grid, pivots, remarks, summary
from runner.storage import Json, write_text

_META = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1100px;
       margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em; font-size: 1.2em }
table { border-collapse: collapse; display: block; overflow-x: auto }
th, td { padding: .3em .8em; text-align: left; border-bottom: 1px solid #dde2e8 }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.bad { background: #fde8e6; color: #8c1d12 } .skipped { color: #6b7480 }
pre { background: #f4f6f8; padding: .8em; overflow-x: auto; white-space: pre-wrap }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(480px, 100%), 1fr)); gap: 1.5em;
         align-items: start }
img { max-width: min(100%, 720px) }
"""


def headline(results: Json) -> str:
    counts = Counter(case["status"] for case in results["cases"])
    counts["not run"] = results["planned"] - len(results["cases"])
    return f"{units.count(results['planned'], 'case')}: " + ", ".join(f"{n:,} {s}" for s, n in counts.items() if n)


def winners(results: Json) -> list[str]:
    """A sentence for each problem that was solved in more than one way."""
    sentences = []
    for best, *others in rank(results["cases"]):
        tied, beaten = [e.record["name"] for e in others if e.tied], [e for e in others if not e.tied]
        if others:
            text = f"Fastest: {best.record['name']}, {units.duration(best.cost)}"
            if len(best.per_call) < 2:
                text += "; with one process a case, that may be chance"
            elif tied:
                text += f"; tied with {', '.join(tied[:4])}{' and others' * (len(tied) > 4)}"
            text += f"; {beaten[0].cost / best.cost:.2f}× as fast as {beaten[0].record['name']}" if beaten else ""
            sentences.append(text + ".")
    return sentences


def _table(grid: Grid, row_classes: list[str] | None = None) -> str:
    kinds = [' class="number"' * grid.is_numeric(i) for i in range(len(grid.headers))]

    def row(tag: str, cells: list[str], css: str = "") -> str:
        inner = "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for kind, cell in zip(kinds, cells, strict=True))
        return f'<tr class="{css}">{inner}</tr>'

    classes = row_classes or [""] * len(grid.rows)
    body = "\n".join(row("td", cells, css) for cells, css in zip(grid.rows, classes, strict=True))
    return f"<table>{row('th', grid.headers)}\n{body}</table>"


def _image(path: Path) -> str:
    return f'<img alt="{escape(path.stem)}" src="data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}">'


def _sections(results: Json, sources: list[Json], plots: list[Path]) -> Iterator[str]:
    cases = results["cases"]
    yield f"<h1>{escape(results['title'])}</h1><p>{escape(headline(results))}</p>"
    yield "".join(f"<p><b>{escape(sentence)}</b></p>" for sentence in winners(results)[:20])
    classes = ["bad" if case["status"] not in GOOD else case["status"] for case in cases]
    yield _table(summary(results), classes)
    for grid in pivots(results):
        yield f"<h2>{escape(grid.title.capitalize())}</h2>{_table(grid)}"
    if found := remarks(cases):
        items = (
            f"<li><b>{escape(', '.join(names[:8]))}{' …' * (len(names) > 8)}</b>: {escape(text)}"
            for text, names in found
        )
        yield f"<h2>Notes and failures</h2><ul>{''.join(items)}</ul>"
    for case in cases:
        if case["status"] not in GOOD and (log := case.get("log_tail")):
            yield f"<details><summary>Log of {escape(case['name'])}</summary><pre>{escape(log)}</pre></details>"
    if plots:
        yield f'<h2>Plots</h2><div class="plots">{"".join(map(_image, plots))}</div>'
    yield "<h2>To reproduce</h2>" + "".join(f"<pre>{escape(source['command'])}</pre>" for source in sources)
    facts = [flatten(source["environment"]) | {"started": source["started"]} for source in sources]
    keys = dict.fromkeys(key for fact in facts for key, value in fact.items() if value is not None)
    rows = [[key, *(axes.text(fact.get(key)) for fact in facts)] for key in keys]
    yield "<h2>Environment</h2>" + _table(Grid(["", *(source["name"] for source in sources)], rows))


def write_page(path: Path, results: Json, sources: list[Json], plots: list[Path]) -> None:
    """`sources` are the studies that `results` was merged from, or just itself."""
    head = f"{_META}<title>{escape(results['title'])}</title>"
    body = "\n".join(_sections(results, sources, plots))
    write_text(
        path,
        f'<!doctype html>\n<html lang="en"><head>{head}<style>{_STYLE}</style></head>\n<body>{body}</body></html>\n',
    )
