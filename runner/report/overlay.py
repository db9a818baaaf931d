"""Several studies in one report. Each is held against the first, exactly as `compare` does it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from runner.analysis.comparison import Finding, compare
from runner.analysis.seed_comparison import shifts
from runner.report.plots import BLUE, GREEN, GREY, MOST_ROWS, RED, Mark, Plot, Row, RowPlot, scale_of
from runner.report.sentences import failures, warnings
from runner.report.verdicts import Verdicts, other_changes
from runner.report.wording import Statement, at_most, short_names, shorten
from runner.study import axes, environment
from runner.study.schema import GOOD, Record, Results
from runner.support import units

_DEFAULT_NAME = re.compile(r"(\d{4}-\d\d-\d\d)_(\d\d)-(\d\d)-(\d\d)(?:_|$)")
_LONGEST_LABEL = 24
_ORDER = ("broken", "slower", "faster", "repaired", "inconclusive", "same", "not comparable")
_COLOURS = {"slower": RED, "faster": GREEN, "same": BLUE, "inconclusive": GREY}
_IN_THE_TABLE = "in the table of verdicts"


def labels(studies: list[Results]) -> list[str]:
    """The name that the user gave a study's folder, or else its time, with the day if that differs."""
    matches = [_DEFAULT_NAME.match(study["name"]) for study in studies]
    one_day = len({match[1] for match in matches if match}) == 1
    names = [
        ("" if one_day else f"{match[1]} ") + ":".join(match.groups()[1:]) if match else study["name"]
        for study, match in zip(studies, matches, strict=True)
    ]
    return short_names(names, _LONGEST_LABEL)


def _urgency(finding: Finding) -> tuple[bool, int, float]:
    ratio = finding.ratio or 1
    return not finding.regression, _ORDER.index(finding.verdict), ratio if finding.verdict == "faster" else -ratio


def _change(finding: Finding) -> float:
    return max(finding.ratio or 1, 1 / (finding.ratio or 1))


def _times_as_long(finding: Finding) -> str:
    interval = f" ({units.ratio_interval(finding.interval)}×)" if finding.interval else ""
    return f"{shorten(finding.name)} takes {units.number(finding.ratio or 1)}×{interval} as long"


class Comparison(NamedTuple):
    before: str
    after: str
    verdicts: Verdicts  # regressions first

    def _with(self, verdict: str) -> list[Finding]:
        return [finding for finding in self.verdicts.findings if finding.verdict == verdict]

    def _regression(self, finding: Finding) -> Statement:
        where, name = f"in {self.after} than in {self.before}", shorten(finding.name)
        if finding.verdict == "broken":
            return Statement("bad", f"Broken in {self.after}: {name}; {shorten(finding.detail, 200)}")
        changes = ", ".join(other_changes(finding))
        if finding.verdict == "slower":
            return Statement("bad", f"Slower {where}: {_times_as_long(finding)}{changes and f'; {changes}'}.")
        return Statement("bad", f"Worse {where}: {name}, {changes}.")

    def _undecided(self, findings: list[Finding]) -> Statement:
        """It names the largest change, if that would count were it sure."""
        text = f"Undecided, for want of processes: {units.count(len(findings), 'case')}"
        largest = max(findings, key=_change)
        if _change(largest) <= 1 + self.verdicts.threshold:
            return Statement("aside", f"{text}.")
        change = f"{_times_as_long(largest)} in {self.after} as in {self.before}"
        return Statement("plain", f"{text}. It may be chance that {change}.")

    def answer(self) -> list[Statement]:
        findings, where = self.verdicts.findings, f"in {self.after} than in {self.before}"
        regressions = [self._regression(finding) for finding in findings if finding.regression]
        statements = at_most(regressions, "regressions", _IN_THE_TABLE)
        if not regressions and len(self._with("not comparable")) < len(findings):
            statements.append(Statement("plain", f"No sure regression from {self.before} to {self.after}."))
        gains = [Statement("good", f"Faster {where}: {_times_as_long(finding)}.") for finding in self._with("faster")]
        statements += at_most(gains, "gains", _IN_THE_TABLE, most=1)
        if undecided := self._with("inconclusive"):
            statements.append(self._undecided(undecided))
        if len(self._with("not comparable")) == len(findings):
            statements.append(Statement("bad", f"No case of {self.after} could be compared with {self.before}."))
        return statements

    def row_classes(self) -> list[str]:
        return ["bad" if finding.regression else "ok" for finding in self.verdicts.findings]

    def tally(self) -> str:
        counts = ", ".join(f"{count:,} {verdict}" for verdict in _ORDER if (count := len(self._with(verdict))))
        return f"{self.after} against {self.before}, at a threshold of {100 * self.verdicts.threshold:g}%: {counts}"

    def plot(self, name: str) -> Plot | None:
        rows = []
        for finding in self.verdicts.findings:
            if finding.ratio is not None:
                tip = (
                    f"{_times_as_long(finding)}\n{units.duration(finding.before_s)} → {units.duration(finding.after_s)}"
                )
                mark = Mark(finding.ratio, finding.interval, tip, colour=_COLOURS[finding.verdict])
                rows.append(Row(finding.name, [mark], f"{units.number(finding.ratio)}× {finding.verdict}"))
        if not rows:
            return None
        notes = ["Right of 1× is slower. Bars are 95% intervals, which hold for all cases together."]
        if len(rows) > MOST_ROWS:
            notes.append(f"The first {MOST_ROWS} of {len(rows):,}, regressions first. All are {_IN_THE_TABLE}.")
        title, rows = f"Time in {self.after} relative to {self.before}", rows[:MOST_ROWS]
        return RowPlot(name, title, scale_of((row.marks[0] for row in rows), "×"), rows, {}, level=1, notes=notes)


def _merged(studies: list[Results]) -> Results:
    """The study becomes one more axis. Ratios to each study's own baseline are dropped: they say nothing across."""
    partners: dict[str, list[Record]] = {}
    for number, study in enumerate(studies):
        for case in study["cases"]:
            own: Record = {**case, "params": {"study": study["name"]} | case["params"], "id": f"{number}-{case['id']}"}
            own.pop("relative", None)
            partners.setdefault(case["name"], []).append(own)
    cases = [case for group in partners.values() for case in group]
    varied = axes.varying([case["params"] for case in cases], ["study", *(k for s in studies for k in s["axes"])])
    return {
        **studies[0],
        "title": " and ".join(dict.fromkeys(study["title"] for study in studies)),
        "axes": varied,
        "x_axis": next(filter(None, (study["x_axis"] for study in studies)), None),
        "planned": sum(study["planned"] for study in studies),
        "cases": [{**case, "name": axes.case_name(case["params"], varied)} for case in cases],
    }


@dataclass
class Overlay:
    studies: list[Results]  # each named by its label
    results: Results  # of all together
    comparisons: list[Comparison]

    def answer(self) -> list[Statement]:
        statements = [statement for comparison in self.comparisons for statement in comparison.answer()]
        if self.comparisons[1:]:
            statements.sort(key=lambda statement: statement.tone != "bad")
        return statements + failures(self._unexplained()) + warnings(self.results["cases"])

    def _unexplained(self) -> list[Record]:
        """The later studies' cases, but for those that a verdict calls broken."""
        cases: list[Record] = []
        for study, comparison in zip(self.studies[1:], self.comparisons, strict=True):
            broken = {f.name.split(" → ")[-1] for f in comparison.verdicts.findings if f.verdict == "broken"}
            own = (case for case in study["cases"] if case["name"] not in broken)
            cases += ({**case, "name": f"{case['name']} in {study['name']}"} for case in own)
        return [case for case in cases if case["status"] not in GOOD]


def overlay(studies: list[Results], threshold: float) -> Overlay:
    named: list[Results] = [{**study, "name": label} for study, label in zip(studies, labels(studies), strict=True)]
    first, comparisons = named[0], []
    for other in named[1:]:
        verdicts = Verdicts(
            sorted(compare(first, other, threshold), key=_urgency),
            threshold,
            environment.differences(first["environment"], other["environment"]),
            f"A is {first['name']}, and B is {other['name']}.",
            shifts(first, other),
        )
        comparisons.append(Comparison(first["name"], other["name"], verdicts))
    return Overlay(named, _merged(named), comparisons)
