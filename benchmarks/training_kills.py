"""Kill a training at random moments, resume it each time, and hold its end against that of an unbroken run.

Each resume must begin at the save that the kill left. The unbroken run also shows what saving costs.
"""

import argparse
import os
import pickle
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from common import QUIET, print_table, run, scratch

from runner.study.folder import load_results
from runner.support.paths import ROOT
from runner.worker.checkpoints import Save

# The workload with a clock around each save, which takes in the copying of the state too.
WATCHED = """
import time
from workloads.photonics.training import QGANTraining, run

save = run.Run._save
begin = run.Run._begin

def timed_save(self, *arguments):
    began = time.perf_counter()
    save(self, *arguments)
    print(time.perf_counter() - began, file=open("saves.txt", "a"), flush=True)

def noted_begin(self, phase):
    saved = begin(self, phase)
    print(saved.iteration if saved else 0, file=open("begins.txt", "a"), flush=True)
    return saved

run.Run._save = timed_save
run.Run._begin = noted_begin
"""
LONGEST_LIFE = 4  # seconds of training before a kill


def numbers(path: Path) -> list[float]:
    return [float(line) for line in path.read_text().split()] if path.exists() else []


def saved_iteration(study: Path) -> int:
    for path in study.glob("checkpoints/*.pickle"):
        with path.open("rb") as file:
            file.readline()
            save: Save = pickle.load(file)
        return save.state.iteration  # type: ignore[attr-defined]
    return 0


def kill_while_training(folder: Path, words: tuple[str, ...], seconds: float) -> bool:
    """Whether it was still running after training for so long."""
    begun = len(numbers(folder / "begins.txt"))
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "runner", *words]
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and len(numbers(folder / "begins.txt")) == begun:
            time.sleep(0.02)
        with suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        was_running = process.poll() is None
        process.kill()
    time.sleep(0.3)  # for its worker to die with it
    return was_running


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--iterations", type=int, default=60_000, help="enough for ten saves, and to outlast the kills")
    args = parser.parse_args()
    words = ("workload=watched.QGANTraining", f"workload.iterations={args.iterations}", "save_outputs=true", *QUIET)
    rng = random.Random(0)
    with scratch() as folder:
        (folder / "watched.py").write_text(WATCHED)
        run(*words, "hydra.run.dir=unbroken", cwd=folder)
        saves = numbers(folder / "saves.txt")
        (folder / "begins.txt").unlink()
        left = [0]  # the iteration of the save that each attempt finds
        for kill in range(args.kills):
            attempt = ("resume", "broken") if kill else (*words, "hydra.run.dir=broken")
            if not kill_while_training(folder, attempt, rng.uniform(0, LONGEST_LIFE)):
                raise SystemExit("The training ended before the last kill. Raise --iterations.")
            left.append(saved_iteration(folder / "broken"))
        run("resume", "broken", cwd=folder)
        unbroken, broken = (load_results(folder / name)["cases"][0] for name in ("unbroken", "broken"))
        weights = [np.load(folder / name / "cases/00000/outputs.npz")["weights"] for name in ("unbroken", "broken")]
        checks = {
            f"Each of {args.kills} resumes began at the last save": numbers(folder / "begins.txt") == left,
            "The weights are equal": np.array_equal(*weights),
            "The curves are equal": unbroken["curves"] == broken["curves"],
        }
    assert unbroken["total"]
    cost = sum(saves) / unbroken["total"]["median_s"]
    rows = [[name, "yes" if holds else "NO"] for name, holds in checks.items()]
    rows.append(["Different saves that were taken up", str(len(set(left) - {0}))])
    rows.append([f"The cost of the unbroken run's {len(saves)} saves", f"{cost:.2%}"])
    print_table(["", ""], rows)
    sys.exit(0 if all(checks.values()) else 1)


if __name__ == "__main__":
    main()
