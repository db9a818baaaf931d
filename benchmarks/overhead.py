"""What the runner itself costs, in alternating runs beside the latest release."""

import argparse
import shutil
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import psutil
from common import QUIET, RELEASE, commit_all, print_table, released_source, run, scratch

from runner.support import units
from runner.support.paths import ROOT

SMALL = ("-m", "workload=vector_sum", "workload.dim=10", "measure=quick")
CASES = 50


def seconds(source: Path, *arguments: str, code: int = 0) -> float:
    """In an empty folder, so that each run also makes a new MLflow store."""
    with scratch() as folder:
        return run(*arguments, cwd=folder, source=source, codes=[code]).seconds


def further_case(source: Path) -> float:
    return (seconds(source, *SMALL, f"seed=range({CASES})") - seconds(source, *SMALL)) / (CASES - 1)


def gate(source: Path) -> float:
    """Of an unchanged tree that needs no build. It gets no verdict of `slower`, and so no profiled pass."""
    with scratch() as repository:
        shutil.copytree(Path(__file__).with_name("gated"), repository, dirs_exist_ok=True)
        commit_all(repository)
        words = ("gate", "HEAD", "--config-dir", "conf", "workload=qgan", "--threshold", "90%", "measure.processes=8")
        return run(*words, *QUIET, cwd=repository, source=source).seconds


# What is timed, and in how many alternating runs.
FIGURES: dict[str, tuple[Callable[[Path], float], int]] = {
    "--help": (lambda source: seconds(source, "--help"), 30),
    "a mistyped key": (lambda source: seconds(source, "workload.head=2", code=2), 8),
    "one quick case, without MLflow or plots": (lambda source: seconds(source, *SMALL, *QUIET), 8),
    "a gate of 8 sets": (gate, 4),
    f"each further quick case of {CASES}, with MLflow": (further_case, 3),
    "the 70 cases of vector_sum's sweep=size": (lambda source: seconds(source, "workload=vector_sum", "sweep=size"), 1),
}


class MemoryWatch:
    """The most that this process's descendants hold together, with shared pages counted once."""

    def __init__(self) -> None:
        self.peak, self._done = 0, threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()

    def _watch(self) -> None:
        while not self._done.wait(1):
            with suppress(psutil.Error):
                held = sum(child.memory_full_info().pss for child in psutil.Process().children(recursive=True))
                self.peak = max(self.peak, held)

    def close(self) -> None:
        self._done.set()
        self._thread.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the figures whose names hold this text")
    release = released_source()
    for source in (release, ROOT):  # compiles the kernels, if need be
        seconds(source, *SMALL, *QUIET, "workload.kernel=sequential,simd,simd_parallel")
    rows = []
    for name, (measure, rounds) in FIGURES.items():
        if parser.parse_args().only not in name:
            continue
        times, peaks = {release: list[float](), ROOT: list[float]()}, {}
        for source in [release, ROOT] * rounds:
            with closing(MemoryWatch()) as watch:
                times[source].append(measure(source))
            peaks[source] = units.size(watch.peak) if rounds == 1 else ""
        before, after = map(median, times.values())
        rows.append([name, units.duration(before), units.duration(after), f"{after / before:.2f}", *peaks.values()])
    print_table(["wall time", RELEASE, "now", "ratio", "memory then", "now"], rows)


if __name__ == "__main__":
    main()
