"""What the main job's first run spends on compiling kernels, in alternating runs beside the latest release."""

from pathlib import Path
from statistics import median

from common import QUIET, RELEASE, print_table, released_source, run, scratch

from runner.study.folder import load_results
from runner.support import units
from runner.support.paths import ROOT

ROUNDS = 3


def compile_seconds(source: Path) -> float:
    """With an empty cache. One process a case compiles all that several would."""
    with scratch() as folder:
        job = ("workload=qgan", "sweep=heads", "measure=quick", "hydra.run.dir=study", *QUIET)
        run(*job, cwd=folder, source=source, variables={"NUMBA_CACHE_DIR": str(folder / "cache")})
        return sum(case["metrics"].get("compile_s", 0) for case in load_results(folder / "study")["cases"])


if __name__ == "__main__":
    rounds = [(compile_seconds(released_source()), compile_seconds(ROOT)) for _ in range(ROUNDS)]
    before, after = map(median, zip(*rounds, strict=True))
    print_table([RELEASE, "now", "ratio"], [[units.duration(before), units.duration(after), f"{after / before:.2f}"]])
