"""Several studies in one report. Each is held against the first, exactly as `compare` does it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from runner.analysis import matching
from runner.analysis.comparison import Finding, compare
from runner.analysis.same_work import resolved_params
from runner.analysis.seed_comparison import shifts
from runner.report.answer.caveats import failures, warnings
from runner.report.answer.study import study_findings
from runner.report.verdicts import Verdicts, other_changes
from runner.report.wording import Statement, at_most, short_names, shorten, some_of
from runner.study import axes, environment
from runner.study.schema import GOOD, Record, Results, measured
from runner.support import units

_DEFAULT_NAME = re.compile(r"(?P<day>\d{4}-\d\d-\d\d)_(?P<time>\d\d-\d\d-\d\d)(?:_|$)")
_LONGEST_LABEL = 24
_ORDER = ("broken", "slower", "faster", "repaired", "inconclusive", "same", "not comparable")
_IN_THE_TABLE = "in the table of verdicts"


def labels(studies: list[Results]) -> list[str]:
    """The name that the user gave a study's folder, or else its time, with the day if that differs."""
    matches = [_DEFAULT_NAME.match(study["name"]) for study in studies]
    days = {match["day"] for match in matches if match}
    names = []
    for study, match in zip(studies, matches, strict=True):
        if match is None:
            names.append(study["name"])
        else:
            time = match["time"].replace("-", ":")
            names.append(time if len(days) == 1 else f"{match['day']} {time}")
    return short_names(names, _LONGEST_LABEL)


def _urgency(finding: Finding) -> tuple[bool, int, float]:
    """A key that sorts regressions first, then by verdict, and within one from the largest change on."""
    ratio = finding.ratio or 1
    return not finding.regression, _ORDER.index(finding.verdict), ratio if finding.verdict == "faster" else -ratio


def _change_factor(finding: Finding) -> float:
    """The factor by which the time changed, in either direction."""
    ratio = finding.ratio or 1
    return max(ratio, 1 / ratio)


def times_as_long(finding: Finding) -> str:
    interval = f" ({units.ratio_interval(finding.interval)}×)" if finding.interval else ""
    return f"{shorten(finding.name)} takes {units.number(finding.ratio or 1)}×{interval} as long"


class StudyComparison(NamedTuple):
    """A later study against the first."""

    before: str  # the first study's label
    after: str
    verdicts: Verdicts  # regressions first
    differs_in_work: bool  # whether both have results, but no case of one has a partner in the other
    differences: list[str]  # between their first cases, such as `workload.refine: [] → ["probe"]`

    def _with(self, verdict: str) -> list[Finding]:
        return [finding for finding in self.verdicts.findings if finding.verdict == verdict]

    @property
    def _than(self) -> str:
        return f"in {self.after} than in {self.before}"

    def _regression(self, finding: Finding) -> Statement:
        name = shorten(finding.name)
        if finding.verdict == "broken":
            return Statement("bad", f"Broken in {self.after}: {name}; {shorten(finding.detail, 200)}")
        changes = ", ".join(other_changes(finding))
        if finding.verdict == "slower":
            also = f"; {changes}" if changes else ""
            return Statement("bad", f"Slower {self._than}: {times_as_long(finding)}{also}.")
        return Statement("bad", f"Worse {self._than}: {name}, {changes}.")

    def _undecided(self, findings: list[Finding]) -> Statement:
        """It names the largest change, if that would count were it sure."""
        text = f"Too few processes ran to decide {units.count(len(findings), 'case')}"
        largest = max(findings, key=_change_factor)
        if _change_factor(largest) <= 1 + self.verdicts.threshold:
            return Statement("aside", f"{text}.")
        change = f"{times_as_long(largest)} in {self.after} as in {self.before}"
        return Statement("plain", f"{text}. {change}, but that may be chance.")

    def answer(self) -> list[Statement]:
        if self.differs_in_work:
            why = f" ({some_of(self.differences)})" if self.differences else ""
            text = f"{self.before} and {self.after} solve different problems{why}, so neither counts as a regression."
            return [Statement("plain", text)]
        findings = self.verdicts.findings
        nothing_compared = len(self._with("not comparable")) == len(findings)
        regressions = [self._regression(finding) for finding in findings if finding.regression]
        statements = at_most(regressions, "regressions", _IN_THE_TABLE)
        if not regressions and not nothing_compared:
            statements.append(Statement("plain", f"No regression was found from {self.before} to {self.after}."))
        gains = [
            Statement("good", f"Faster {self._than}: {times_as_long(finding)}.") for finding in self._with("faster")
        ]
        statements += at_most(gains, "gains", _IN_THE_TABLE, most=1)
        if undecided := self._with("inconclusive"):
            statements.append(self._undecided(undecided))
        if nothing_compared:
            statements.append(Statement("bad", f"No case of {self.after} could be compared with {self.before}."))
        return statements

    def row_classes(self) -> list[str]:
        return ["bad" if finding.regression else "ok" for finding in self.verdicts.findings]

    def tally(self) -> str:
        by_verdict = {verdict: len(self._with(verdict)) for verdict in _ORDER}
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in by_verdict.items() if count)
        return f"{self.after} against {self.before}, at a threshold of {100 * self.verdicts.threshold:g}%: {counts}"


def _merged(studies: list[Results]) -> Results:
    """All cases as one study, with `study` as a further axis. Ratios to each study's own baseline are dropped."""
    partners: dict[str, list[Record]] = {}
    for number, study in enumerate(studies):
        for case in study["cases"]:
            own: Record = {**case, "params": {"study": study["name"]} | case["params"], "id": f"{number}-{case['id']}"}
            own.pop("relative", None)
            partners.setdefault(case["name"], []).append(own)
    cases = [case for group in partners.values() for case in group]
    swept = [key for study in studies for key in study["axes"]]
    varied = axes.varying([case["params"] for case in cases], ["study", *swept])
    merged: Results = {
        **studies[0],
        "title": " and ".join(dict.fromkeys(study["title"] for study in studies)),
        "axes": varied,
        "x_axis": next(filter(None, (study["x_axis"] for study in studies)), None),
        "planned": sum(study["planned"] for study in studies),
        "cases": [{**case, "name": axes.case_name(case["params"], varied)} for case in cases],
    }
    merged.pop("search", None)
    return merged


@dataclass
class Overlay:
    studies: list[Results]  # each named by its label
    results: Results  # of all together
    comparisons: list[StudyComparison]

    def answer(self) -> list[Statement]:
        statements = [statement for comparison in self.comparisons for statement in comparison.answer()]
        if all(comparison.differs_in_work for comparison in self.comparisons):
            statements = study_findings(self.results) + statements  # what the plots show
        elif len(self.comparisons) > 1:
            statements.sort(key=lambda statement: statement.tone != "bad")
        return statements + failures(self._unexplained()) + warnings(self.results["cases"])

    def _unexplained(self) -> list[Record]:
        """The later studies' cases that went wrong, except those that a verdict already calls broken."""
        cases: list[Record] = []
        for study, comparison in zip(self.studies[1:], self.comparisons, strict=True):
            findings = comparison.verdicts.findings
            broken = {finding.name.split(" → ")[-1] for finding in findings if finding.verdict == "broken"}
            own = (case for case in study["cases"] if case["name"] not in broken)
            cases += ({**case, "name": f"{case['name']} in {study['name']}"} for case in own)
        return [case for case in cases if case["status"] not in GOOD]


def _real_differences(a: Record, b: Record) -> list[str]:
    """A field that changes nothing, such as a credit, is left out."""
    return matching.changed_params({**a, "params": resolved_params(a)}, {**b, "params": resolved_params(b)})


def overlay(studies: list[Results], threshold: float) -> Overlay:
    named: list[Results] = [{**study, "name": label} for study, label in zip(studies, labels(studies), strict=True)]
    first, *others = named
    comparisons = []
    for other in others:
        verdicts = Verdicts(
            sorted(compare(first, other, threshold), key=_urgency),
            threshold,
            environment.differences(first["environment"], other["environment"]),
            f"A is {first['name']}, and B is {other['name']}.",
            shifts=shifts(first, other),
        )
        timed = [measured(study["cases"]) for study in (first, other)]
        differs_in_work = all(timed) and not matching.match(first["cases"], other["cases"]).pairs
        differences = _real_differences(timed[0][0], timed[1][0]) if differs_in_work else []
        comparisons.append(StudyComparison(first["name"], other["name"], verdicts, differs_in_work, differences))
    return Overlay(named, _merged(named), comparisons)
