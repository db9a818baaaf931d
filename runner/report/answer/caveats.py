"""What to know before reading any figure: failures, warnings, notes, and cases that do the same work."""

from collections.abc import Sequence

from runner.analysis.same_work import resolved_params, same_work_groups
from runner.report.wording import Statement, at_most, shorten, some_of
from runner.study import axes
from runner.study.schema import GOOD, Record, Results, measured

_LONGEST_REASON = 200
_WENT_WRONG = {"incorrect": "gave a wrong answer", "timeout": "timed out", "out_of_memory": "ran out of memory"}


def failures(cases: list[Record]) -> list[Statement]:
    """A statement for each reason. Skips are among them only if nothing ran."""
    nothing_ran = all(case["status"] == "skipped" for case in cases)
    names: dict[tuple[str, str], list[str]] = {}
    for case in cases:
        if case["status"] not in GOOD or nothing_ran:
            names.setdefault((case["status"], case["reason"] or ""), []).append(case["name"])
    statements = [
        Statement("bad", f"{some_of(who)} {_WENT_WRONG.get(status, status)}: {shorten(reason, _LONGEST_REASON)}")
        for (status, reason), who in names.items()
    ]
    return at_most(statements, "reasons", "in the report's notes")


def warnings(cases: list[Record]) -> list[Statement]:
    names: dict[str, list[str]] = {}
    for case in cases:
        for text in case.get("warnings", []):
            names.setdefault(text, []).append(case["name"])
    statements = [Statement("warning", f"Warning for {some_of(who)}: {text}") for text, who in names.items()]
    return at_most(statements, "warnings", "among the notes")


def _same_work_text(group: list[Record], varied: list[str]) -> str:
    keys = axes.varying([case["params"] for case in group])
    labels = [axes.label(case["params"], keys) or "the default" for case in group]
    resolved = axes.label(resolved_params(group[0]), keys) or "the default"
    text = f"Same work: {some_of(labels)} each resolve to {shorten(resolved)}"
    shared_keys = [key for key in varied if key not in (*keys, "seed")]
    if shared := axes.label(group[0]["params"], shared_keys):
        text += f", with {shorten(shared)}"
    return f"{text}. Any difference between them is noise."


def same_work(results: Results) -> list[Statement]:
    """Which cases only look different. Replicates share a statement."""
    groups = same_work_groups(measured(results["cases"]))
    texts = dict.fromkeys(_same_work_text(group, results["axes"]) for group in groups)
    return at_most([Statement("plain", text) for text in texts], "groups of cases", "the same work too")


def remarks(cases: list[Record], but_for: Sequence[Statement] = ()) -> list[tuple[str, list[str]]]:
    """Each reason and note once, with the names of its cases: failures, then skips, then the rest.

    A failure's reason or a warning that the statements `but_for` give in full is left out.
    """

    def is_stated(text: str, tone: str) -> bool:
        return any(statement.tone == tone and statement.text.endswith(f": {text}") for statement in but_for)

    names: dict[str, list[str]] = {}
    for case in sorted(cases, key=lambda case: (case["status"] == "ok", case["status"] == "skipped")):
        texts = []
        if case["reason"] and not is_stated(case["reason"], "bad"):
            texts.append(f"{case['status']}, {case['reason']}")
        if case["contended"] and case["status"] == "ok":
            texts.append("Timed without taking turns with other studies (measure.lock=false).")
        texts += [note for note in case["notes"] if not is_stated(note, "warning")]
        for text in texts:
            names.setdefault(text, []).append(case["name"])
    return list(names.items())
