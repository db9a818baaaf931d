"""One module for each command, each with `main(arguments) -> exit code`."""

COMMANDS = {
    "compare": "say whether one study is slower, larger or less accurate than another",
    "gate": "say whether the working tree is slower than a git revision",
    "best": "rank a study's settings by speed or by a metric, also as a table for a paper",
    "fit": "find the largest value of a field that fits a memory budget",
    "report": "draw a study's plots and its HTML page again",
    "resume": "go on with a study that was stopped, or run its failed cases again",
    "ui": "open the results in MLflow",
    "doctor": "show this machine's usable backends, its limits and its noise",
    "list": "show the workloads, backends and sweeps, with their fields",
}
