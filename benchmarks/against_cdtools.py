"""The time to reach a residual on measured scans: beside cdtools on PETRA III, and beside pty-chi on the Siemens star.

Each program follows its usual schedule, on the same threads, until its residual is at the target. That is taken
exactly after each pass over the data, with the clock stopped. Reading the data and building the solver are left out.

The PETRA III scan is by N. Samadi, A. Karabay, P. Sheng, C. Qiu, K. Spiers, W. Xu, A. Levitan and M. Guizar-Sicairos
(https://doi.org/10.5281/zenodo.17899482, CC BY 4.0). The Siemens star is from the test data of Argonne's tike.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import print_table, scratch

from backends import Backend
from backends.fftw_backend import FFTWBackend
from backends.numpy_backend import NumpyBackend
from backends.torch_backend import TorchBackend
from runner.support import units
from workloads.imaging import Ptychography
from workloads.imaging.refining import Options, Refinable, RefiningTrial, Scan
from workloads.imaging.refining.model import Model, energies
from workloads.imaging.refining.schedule import Schedule

BACKENDS = {"fftw": FFTWBackend, "torch": TorchBackend, "numpy": NumpyBackend}
FOCUS_DISTANCE, PETRA_TARGET, STAR_TARGET = 3.65e-3, 0.040, 0.125
PTYCHI_BATCHES = (100, 43)  # its default, and the size that lumibench starts with


class Point(NamedTuple):
    seconds: float
    residual: float


class Arrived(Exception):
    """Ends a solve that is at its target."""


def ours(scan: Scan, refine: tuple[Refinable, ...], target: float, passes: int, backend: Backend) -> list[Point]:
    trial = RefiningTrial(scan, Options(passes, refine), backend, np.random.default_rng(0))
    solver, energy = trial.solver, energies(scan).sum()
    solver.solve(trial.start, Schedule(1, solver.batches), lambda residual: None)  # loads the kernels
    points, began = [Point(0, math.nan)], time.perf_counter()

    def add_point(_: float) -> None:
        nonlocal began
        seconds = points[-1].seconds + time.perf_counter() - began
        points.append(Point(seconds, math.sqrt(Model(scan, solver.state.estimate()).misfits().sum() / energy)))
        if points[-1].residual <= target:
            raise Arrived
        began = time.perf_counter()

    with suppress(Arrived):
        solver.solve(trial.start, Schedule(passes, solver.batches), add_point)
    return points[1:]


def theirs(python: str, program: str, data: Path, **flags: float) -> list[Point]:
    script = Path(__file__).with_name("ptychography_sides.py")
    command = [python, str(script), program, str(data), *(f"--{k.replace('_', '-')}={v}" for k, v in flags.items())]
    variables = os.environ | {"OMP_NUM_THREADS": str(flags["threads"]), "MPLBACKEND": "agg"}
    finished = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise SystemExit(f"{program} failed in {python}:\n{finished.stderr[-2000:]}")
    return [Point(*point) for point in json.loads(finished.stdout.splitlines()[-1])]


def compare(
    scan: Scan,
    refine: tuple[Refinable, ...],
    target: float,
    others: dict[str, list[Point]],
    arguments: argparse.Namespace,
) -> None:
    """The ratios are to the other program's quickest run. One that never arrives gives a lower bound."""
    runs = dict(others)
    for name in arguments.backends:
        backend = BACKENDS[name](arguments.threads).open()
        runs[f"lumibench, {name}"] = ours(scan, refine, target, arguments.passes, backend)
    other = min((points[-1] for points in others.values()), key=lambda end: (end.residual > target, end.seconds))
    rows = []
    for name, points in runs.items():
        seconds, residual = points[-1]
        ratio = f"{'over ' * (other.residual > target)}{other.seconds / seconds:.1f}×"
        verdict = "not reached" if residual > target else ratio
        rows.append([name, str(len(points)), f"{residual:.4f}", units.duration(seconds), verdict])
    print_table([f"To {target:.3f}, threads={arguments.threads}", "Passes", "Residual", "Time", "Sooner"], rows)


def petra(arguments: argparse.Namespace) -> None:
    workload = Ptychography(input=str(arguments.petra), propagation="near", focus_distance=FOCUS_DISTANCE)
    limits = {"threads": arguments.threads, "epochs": arguments.passes, "target": PETRA_TARGET}
    others = {"cdtools": theirs(arguments.cdtools, "cdtools", arguments.petra, focus_distance=FOCUS_DISTANCE, **limits)}
    scan = workload.scan(np.random.default_rng(0))
    compare(scan, ("probe", "positions", "background", "flux"), PETRA_TARGET, others, arguments)  # as cdtools does


def star(arguments: argparse.Namespace) -> None:
    scan = Ptychography(input=str(arguments.star), refine=["probe"]).scan(np.random.default_rng(0))
    limits = {"threads": arguments.threads, "epochs": arguments.passes, "target": STAR_TARGET}
    with scratch() as folder:
        file, probe = folder / "scan.npz", np.asarray(scan.probe).reshape(-1, *scan.frame)
        valid = scan.valid_pixels(0)
        np.savez(file, amplitudes=scan.amplitudes, positions=scan.positions, valid=valid, probe=probe, shape=scan.shape)
        others = {
            f"pty-chi, batches of {batch}": theirs(arguments.ptychi, "ptychi", file, batch=batch, **limits)
            for batch in PTYCHI_BATCHES
        }
    compare(scan, ("probe",), STAR_TARGET, others, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--petra", type=Path, help="PETRAIII_P25_Near_Field_Ptycho.cxi")
    parser.add_argument("--star", type=Path, help="siemens-star-small.npz.bz2")
    parser.add_argument("--cdtools", default=sys.executable, help="a Python that has cdtools-py")
    parser.add_argument("--ptychi", default=sys.executable, help="a Python that has ptychi")
    parser.add_argument("--backends", nargs="+", choices=list(BACKENDS), default=list(BACKENDS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--passes", type=int, default=150, help="the most that any program gets")
    arguments = parser.parse_args()
    if not (arguments.petra or arguments.star):
        parser.error("give --petra, --star or both")
    if arguments.petra:
        petra(arguments)
    if arguments.star:
        star(arguments)


if __name__ == "__main__":
    main()
