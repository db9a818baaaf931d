"""The time of the tutorial's commands, from a wheel that is installed outside the checkout, and with empty caches."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from common import print_table, scratch
from tutorial_steps import follow

from runner.support.paths import ROOT


def install_wheel(folder: Path) -> Path:
    """Returns the folder that holds lumibench. Its dependencies are this interpreter's."""
    source = shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "tests", "multirun"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, source], check=True)
    (wheel,) = folder.glob("*.whl")
    site = folder / "site-packages"
    subprocess.run([*pip, "install", "--no-deps", "--target", site, wheel], check=True)
    return site


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


if __name__ == "__main__":
    with scratch() as folder:
        variables = {
            "PYTHONPATH": str(install_wheel(folder)),
            "NUMBA_CACHE_DIR": str(folder / "kernels"),
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        work = folder / "spots"
        work.mkdir()
        rows = []
        total_s = 0.0
        first_cpu_s = cpu_s = children_cpu_seconds()
        for part in (1, 2):
            for step in follow(part, work, variables):
                used_s = children_cpu_seconds() - cpu_s
                cpu_s += used_s
                total_s += step.seconds
                if step.command.startswith("python"):
                    rows.append([step.command, f"{step.seconds:.1f}", f"{used_s:.1f}"])
        rows.append(["in all", f"{total_s:.1f}", f"{cpu_s - first_cpu_s:.1f}"])
        print_table(["command", "seconds", "CPU seconds"], rows)
