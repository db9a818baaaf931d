"""The end of a gate: its verdict, the reasons for it and the exit code. `gate` and `resume` both end here."""

import sys
from contextlib import redirect_stdout

from runner.analysis.revisions import Profiler, gate_findings, gate_shifts
from runner.execution.profiling import profile_functions
from runner.report import console
from runner.report.answer.caveats import remarks
from runner.report.verdicts import Verdicts
from runner.revisions.remarks import side_notes, side_warnings
from runner.study.folder import StudyFolder
from runner.study.messages import FunctionCost
from runner.study.schema import GOOD, Record, measured, total_of
from runner.support.paths import short

# The profiled pass stays short: it is for the first few slower cases, and not for long calls.
_MOST_PROFILED = 5
_LONGEST_PROFILED_CALL = 10  # seconds


def _profiler(study: StudyFolder, passes_left: int) -> Profiler:
    cases = {case["id"]: case for case in study.plan["cases"]}

    def profile(before: Record, after: Record) -> tuple[dict[str, FunctionCost], dict[str, FunctionCost]]:
        nonlocal passes_left
        if not passes_left or total_of(after)["median_s"] > _LONGEST_PROFILED_CALL:
            return {}, {}
        passes_left -= 1
        old, new = (profile_functions(cases[record["id"]], record) for record in (before, after))
        return (old, new) if old else ({}, {})

    return profile


def _notes_on_sides(study: StudyFolder) -> list[str]:
    notes = []
    for case in study.plan["cases"]:
        record = study.records.get(case["id"])
        if record and "loaded" in record:
            notes += side_notes(case["side"], case.get("revision"), record["loaded"])
            notes += [f"Warning: {text}" for text in side_warnings(case.get("revision"), record["loaded"])]
    return list(dict.fromkeys(notes))


def give_verdict(study: StudyFolder, profiles: bool) -> int:
    """Print the verdict, and return the exit code. Only the verdict goes to standard output.

    With `profiles`, slower cases are profiled on this machine, to name the functions that have slowed down.
    """
    gate = study.plan["gate"]
    results = study.results()
    commit = next(case["revision"]["commit"] for case in study.plan["cases"] if "revision" in case)
    sides = f"A is {gate['revision']} ({commit[:7]}), and B is the working tree"
    verdicts = Verdicts(
        findings=gate_findings(results, gate["threshold"], _profiler(study, _MOST_PROFILED if profiles else 0)),
        threshold=gate["threshold"],
        environment_differences=[],
        remark=f"{sides}. The study is {short(study.folder)}.",
        shifts=gate_shifts(results),
        notes=_notes_on_sides(study),
        not_loaded=results.get("not_loaded", []),
    )
    told = {note.removeprefix("Warning: ") for note in verdicts.notes}
    with redirect_stdout(sys.stderr):
        console.show_remarks(remark for remark in remarks(measured(results["cases"])) if remark[0] not in told)
    verdicts.show(gate["format"])
    # What fails on both sides is "not comparable", and yet the working tree is broken.
    tree_works = all(case["status"] in GOOD for case in results["cases"] if "revision" not in case)
    return verdicts.exit_code(gate["strict"]) if tree_works else 1
