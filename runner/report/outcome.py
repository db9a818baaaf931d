"""What the user reads when a study ends, or in place of one."""

import shlex
from collections.abc import Sequence

from runner.analysis.pairing import with_relative
from runner.report import console
from runner.report.answer.caveats import remarks
from runner.report.answer.search import best_trial_command
from runner.report.answer.study import answer, status_counts
from runner.report.tables.cases import pivots, summary
from runner.report.tables.grid import Grid
from runner.report.tables.search import trials_grid
from runner.report.tables.seeds import over_seeds
from runner.study.folder import StudyFolder
from runner.study.schema import GOOD, Case
from runner.support import units
from runner.support.paths import program, short


def _plan_row(case: Case) -> list[str]:
    plan = f"skip: {case['skip']}" if case["skip"] else "run"
    return [case["name"], units.size(case["estimate_bytes"]) or "unknown", plan]


def show_plan(cases: Sequence[Case]) -> None:
    console.show(Grid(["case", "estimated memory", "plan"], list(map(_plan_row, cases))))
    for note in dict.fromkeys(note for case in cases for note in case["notes"]):
        console.say(f"note: {note}")
    skipped = sum(bool(case["skip"]) for case in cases)
    console.say(f"{units.count(len(cases), 'case')}: {len(cases) - skipped:,} would run, {skipped:,} skipped.")


def show_outcome(study: StudyFolder, mlflow_directions: str | None) -> None:
    results = with_relative(study.results())
    folder = short(study.folder)
    if results["cases"]:
        console.show(summary(results))
        for grid in trials_grid(results) or [*over_seeds(results), *pivots(results)]:
            console.show(grid)
    statements = answer(results)
    console.show_remarks(remarks(results["cases"], but_for=statements))
    console.show_answer(statements)
    if again := best_trial_command(results):
        console.say(f"To run the best trial again: {again}")
        console.say("That starts no search, since it sets every searched key. The sweep still gives its other values.")
    console.say(status_counts(results), "bold")
    console.say(f"Study:  {folder}\nReport: {folder}/report.html")
    if mlflow_directions:
        console.say(f"MLflow: {mlflow_directions}")
    if not results["complete"] or any(case["status"] not in GOOD for case in results["cases"]):
        console.say(f"To run what is missing or failed: {program()} resume {shlex.quote(folder)}")
