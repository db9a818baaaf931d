"""What the user reads when a study ends, or in place of one."""

import shlex
from collections.abc import Sequence

from runner.analysis.pairing import with_relative
from runner.report import console, search, table
from runner.report.seeds import over_seeds
from runner.report.sentences import answer, headline, remarks
from runner.study.folder import StudyFolder
from runner.study.schema import GOOD, Case
from runner.support import units
from runner.support.paths import program, short


def show_plan(cases: Sequence[Case]) -> None:
    rows = [
        [
            case["name"],
            units.size(case["estimate_bytes"]) or "unknown",
            f"skip: {case['skip']}" if case["skip"] else "run",
        ]
        for case in cases
    ]
    console.show(table.Grid(["case", "estimated memory", "plan"], rows))
    console.show_remarks((note, ["note"]) for note in dict.fromkeys(note for case in cases for note in case["notes"]))
    skipped = sum(bool(case["skip"]) for case in cases)
    console.say(f"{units.count(len(rows), 'case')}: {len(rows) - skipped:,} would run, {skipped:,} skipped.")


def show_outcome(study: StudyFolder, mlflow_directions: str | None) -> None:
    results, folder = with_relative(study.results()), short(study.folder)
    further = search.trials_grid(results) or [*over_seeds(results), *table.pivots(results)]
    for grid in [table.summary(results), *further] if results["cases"] else []:
        console.show(grid)
    statements = answer(results)
    console.show_remarks(remarks(results["cases"], but_for=statements))
    console.show_answer(statements)
    if again := search.command(results):
        console.say(f"To run the best trial again: {again}")
    console.say(headline(results), "bold")
    console.say(f"Study:  {folder}\nReport: {folder}/report.html")
    if mlflow_directions:
        console.say(f"MLflow: {mlflow_directions}")
    if not results["complete"] or any(case["status"] not in GOOD for case in results["cases"]):
        console.say(f"To run what is missing or failed: {program()} resume {shlex.quote(folder)}")
