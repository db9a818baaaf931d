"""The findings of `compare` and `gate`, as a table, Markdown or JSON."""

import json
import math
from dataclasses import asdict, dataclass, field
from typing import Literal

from runner.analysis.comparison import Finding
from runner.analysis.reasons import Gain
from runner.analysis.seed_comparison import Shift
from runner.report import console
from runner.report.answer.unloaded import listed, not_loaded_text
from runner.report.tables.grid import Grid
from runner.report.tables.seeds import shifts_grid
from runner.support import units
from runner.support.text import markdown_text

Format = Literal["table", "markdown", "json"]

_NO_QUOTIENT = "A and B are medians of all calls. B/A is estimated process by process, so it is not their quotient."


def _memory(finding: Finding) -> str:
    verdict = finding.memory.get("verdict", "")
    if verdict in ("", "same"):
        return verdict
    return f"{verdict}: {units.size(finding.memory['before'])} → {units.size(finding.memory['after'])}"


def _accuracy(finding: Finding) -> list[str]:
    return [
        f"{name} {change['verdict']}: {change['before']:.3g} → {change['after']:.3g}"
        for name, change in finding.accuracy.items()
        if change["verdict"] != "same"
    ]


def other_changes(finding: Finding) -> list[str]:
    """The changes of the memory and the accuracy, in words."""
    memory = _memory(finding)
    changes = [] if memory in ("", "same") else [f"memory {memory}"]
    return changes + _accuracy(finding)


def _gain(gain: Gain) -> str:
    text = f"{units.duration(gain.before_s) if gain.before_s else 'none'} → {units.duration(gain.after_s)}"
    return f"{text}, mostly in {gain.mostly_in}" if gain.mostly_in else text


def _reasons(finding: Finding) -> list[str]:
    lines = []
    if finding.phase:
        lines.append(f"The phase that gained most is {finding.phase.name}: {_gain(finding.phase)}.")
    if finding.functions:
        gains = "; ".join(f"{gain.name}: {_gain(gain)}" for gain in finding.functions)
        lines.append(f"Under the profiler, these functions gained most: {gains}.")
    if finding.differences:
        lines.append(f"Warning: the two sides differ beyond rounding in {listed(finding.differences)}.")
    return lines


def _is_no_quotient(finding: Finding) -> bool:
    """Whether a reader who divides the two times would get another ratio than the table has."""
    if not (finding.ratio and finding.before_s and finding.after_s):
        return False
    return not math.isclose(finding.ratio, finding.after_s / finding.before_s, rel_tol=0.005)


def _row(finding: Finding) -> list[str]:
    return [
        finding.name,
        units.duration(finding.before_s),
        units.duration(finding.after_s),
        "" if finding.ratio is None else f"{finding.ratio:.3f}",
        "" if finding.ratio is None else units.ratio_interval(finding.interval, digits=3),
        finding.verdict,
        _memory(finding),
        ", ".join(_accuracy(finding)) or ("same" if finding.accuracy else ""),
    ]


@dataclass
class Verdicts:
    findings: list[Finding]
    threshold: float
    environment_differences: list[str]
    remark: str = ""  # what A and B are, where the user did not name both
    shifts: list[Shift] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on how a gate's sides were put together
    not_loaded: list[str] | None = None  # a gate's changed files that neither side loaded

    def _count(self, *verdicts: str) -> int:
        return sum(finding.verdict in verdicts for finding in self.findings)

    @property
    def _regressions(self) -> int:
        return sum(finding.regression for finding in self.findings)

    @property
    def _nothing_compared(self) -> bool:
        return self._count("not comparable") == len(self.findings)

    def exit_code(self, strict: bool) -> int:
        undecided = strict and self._count("inconclusive", "not comparable")
        return 1 if self._regressions or self._nothing_compared or undecided else 0

    def context_lines(self) -> list[str]:
        """What the two sides were, and how they differ."""
        lines = list(self.notes)
        if self.not_loaded:
            lines.append(not_loaded_text(self.not_loaded))
        if self.remark:
            lines.append(self.remark)
        lines += [f"The environments differ in {change}" for change in self.environment_differences]
        return lines

    def closing_lines(self) -> list[str]:
        lines = [_NO_QUOTIENT] if any(map(_is_no_quotient, self.findings)) else []
        lines += self.context_lines()
        tally = f"{units.count(self._regressions, 'regression')} beyond {100 * self.threshold:g}%"
        lines.append(f"{tally}; {self._count('inconclusive', 'not comparable')} of {len(self.findings)} undecided.")
        if self._nothing_compared:
            lines.append("No case could be compared, which counts as a failure.")
        return lines

    def grid(self) -> Grid:
        headers = ["case", "A", "B", "B/A", "interval", "verdict", "memory", "accuracy"]
        return Grid(headers, list(map(_row, self.findings)))

    def over_seeds(self) -> list[Grid]:
        return [shifts_grid(self.shifts)] if self.shifts else []

    def details(self) -> dict[str, list[str]]:
        """Each remark once, with the cases that it is about."""
        details: dict[str, list[str]] = {}
        for finding in self.findings:
            for text in filter(None, [finding.detail, *_reasons(finding)]):
                details.setdefault(text, []).append(finding.name)
        return details

    def _as_json(self) -> str:
        whole = {
            "threshold": self.threshold,
            "regression": bool(self._regressions),
            "environment_differences": self.environment_differences,
            "cases": [asdict(finding) | {"regression": finding.regression} for finding in self.findings],
        }
        if self.shifts:
            whole["replicates"] = list(map(asdict, self.shifts))
        if self.not_loaded is not None:
            whole |= {"notes": self.notes, "not_loaded": self.not_loaded}
        return json.dumps(whole, indent=1)

    def _as_markdown(self) -> str:
        tables = [grid.markdown() for grid in [self.grid(), *self.over_seeds()]]
        details = [f"{', '.join(names)}: {text}" for text, names in self.details().items()]
        paragraphs = map(markdown_text, details + self.closing_lines())
        return "\n\n".join([*tables, *paragraphs])

    def show(self, form: Format) -> None:
        if form == "json":
            print(self._as_json())
        elif form == "markdown":
            print(self._as_markdown())
        else:
            for grid in [self.grid(), *self.over_seeds()]:
                console.show(grid)
            console.show_remarks(self.details().items())
            console.say("\n".join(self.closing_lines()))
