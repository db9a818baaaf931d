"""One module for each command, each with `main(arguments) -> exit code`."""

COMMANDS = {
    "compare": "did a change make it slower, larger or less accurate?",
    "gate": "is the working tree slower than a git revision?",
    "best": "the fastest verified setting for each problem",
    "fit": "the largest value of an axis that fits a memory budget",
    "report": "redraw the plots and the HTML page from results.json",
    "resume": "run what a study lacks, and fill in MLflow",
    "ui": "open the results in MLflow",
    "doctor": "usable backends, real limits and noise on this machine",
    "list": "workloads, backends and sweeps, with their fields",
}
