"""What the user reads when a study ends."""

import shlex

from runner import console
from runner.paths import program, short
from runner.records import GOOD
from runner.report import table
from runner.report.page import headline, winners
from runner.study import Study
from runner.tracking import store
from runner.tracking.tracker import Tracker


def show_outcome(study: Study, tracker: Tracker | None) -> None:
    results, folder = study.results(), short(study.folder)
    for grid in [table.summary(results), *table.pivots(results)] if results["cases"] else []:
        console.show(grid)
    console.show_remarks(table.remarks(results["cases"]))
    sentences = winners(results)
    console.say("\n".join([*sentences[:4], headline(results)]), "bold")
    if len(sentences) > 4:
        console.say(f"All the winners: {program()} best {shlex.quote(folder)}")
    console.say(f"Study:  {folder}\nReport: {folder}/report.html")
    if tracker and tracker.in_step:
        link = store.links(store.ui_address(tracker.uri), tracker.experiment, tracker.parent, [])["Study"]
        start = (
            "" if store.is_server(tracker.uri) else f"run `{program()} ui {shlex.quote(folder)}`, then open\n        "
        )
        console.say(f"MLflow: {start}{link}")
    if not results["complete"] or any(case["status"] not in GOOD for case in results["cases"]):
        console.say(f"To run what is missing or failed: {program()} resume {shlex.quote(folder)}")
