"""Time MerLin 0.4.2 and Perceval's SLOS beside lumibench, on the same inputs and threads.

The peer's time is its best call and ours is the runner's median, which can only understate the ratio.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import QUIET, cases_of, print_table, run_study, scratch

from backends import Backend
from backends.machine import usable_cpus
from runner.study.schema import Params, total_of
from runner.support import units
from workloads.base import TOLERANCE, relative_error
from workloads.photonics import QGAN, Interferometer, UserCircuit

SUITES: dict[str, list[dict[str, Any]]] = {
    "heads": [{"heads": heads} for heads in (1, 2, 4, 8)],
    "large": [{"photons": 8, "space": "unbunched"}, {"modes": 16, "photons": 8}, {"photons": 8}],
    "interferometer": [
        {"modes": m, "photons": n, "batch": b} for m, n, b in ((8, 4, 128), (16, 8, 16), (20, 10, 1), (50, 2, 1))
    ],
    "circuit": [
        {"modes": m, "photons": n, "batch": b, "space": space}
        for m, n, b in ((5, 2, 32), (12, 4, 64), (16, 8, 8))
        for space in ("fock", "unbunched")
    ],
    "slos": [{"modes": modes, "photons": 8, "batch": batch} for modes in (16, 20) for batch in (1, 8)],
}
HEADERS = {
    "heads": ["MerLin", "numpy", "ratio", "torch", "ratio", "MerLin set-up", "ours", "ratio", "our peak"],
    "circuit": ["MerLin", "torch", "ratio", "difference"],
    "slos": ["Perceval", "ours", "ratio"],
}


def ask_peer(python: str, task: Params, script: str = "merlin_side.py") -> dict[str, float]:
    command = [python, str(Path(__file__).with_name(script)), json.dumps(task)]
    variables = os.environ | {"OMP_NUM_THREADS": str(task["threads"])}
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=variables).stdout
    return json.loads(output.splitlines()[-1])


def row(suite: str, fields: dict[str, Any], python: str, threads: int, file: Path) -> list[str]:
    workload: Any = (Interferometer if suite == "interferometer" else QGAN)(**fields)
    name, trial = type(workload).__name__.lower(), workload.prepare(Backend(), np.random.default_rng(0))
    if suite == "interferometer":
        np.savez(file, angles=trial.start, target=trial.target)
    else:
        np.savez(file, weights=trial.weights, latent=trial.latent)
    del trial
    task = {"workload": name, "input": str(file), "threads": threads, "slos": suite == "slos", "image_shape": [1, 4, 4]}
    task |= {"sources": workload.circuit.sources, "modes": workload.modes, "space": workload.space}
    peer = ask_peer(python, task | {"heads": fields.get("heads", 1)})
    overrides = [f"workload.{key}={value}" for key, value in fields.items()]
    ours = cases_of("-m", f"workload={name}", "backend=numpy,torch", f"backend.threads={threads}", *overrides)
    label = " ".join(f"{key}={value}" for key, value in fields.items())
    if suite == "slos":
        each = ours[0]["phases"]["forward"]["median_s"] / workload.batch
        return [label, units.duration(peer["seconds"]), units.duration(each), f"{peer['seconds'] / each:.0f}×"]
    loss = ours[0]["curves"].get("loss", [ours[0]["metrics"]["loss"]])[0]
    if not math.isclose(loss, peer["loss"], rel_tol=2e-3):
        raise SystemExit(f"{label}: the losses differ ({loss} and {peer['loss']}), so the work is not the same")
    cells = [label, units.duration(peer["seconds"])]
    for case in ours:
        seconds = sum(case["phases"][phase]["median_s"] for phase in ("forward", "backward"))
        cells += [units.duration(seconds), f"{peer['seconds'] / seconds:,.0f}×"]
    # Our first call loads the kernels and touches the buffers, so its excess counts as set-up.
    setup = (ours[0]["setup_s"] or 0) + max((ours[0]["first_call_s"] or 0) - total_of(ours[0])["median_s"], 0)
    cells += [units.duration(peer["setup_s"]), units.duration(setup), units.number(peer["setup_s"] / setup) + "×"]
    return [*cells, units.size(ours[0]["memory"]["peak_bytes"])]


def circuit_row(fields: dict[str, Any], python: str, threads: int, file: Path) -> list[str]:
    """One Perceval circuit in both torch modules. Only ours also takes the gradient for the inputs."""
    sizes, rest = ({key: fields[key] for key in keys} for keys in (("modes", "photons"), ("batch", "space")))
    rest |= {"source": "perceval_circuits.two_meshes", "trainable_parameters": "w", "input_parameters": "x"}
    workload = UserCircuit(arguments=sizes, **rest)
    np.savez(file, **workload.prepare(Backend(), np.random.default_rng(0)).given._asdict())
    task = {"workload": "circuit", "input": str(file), "threads": threads, "sources": workload.circuit.sources}
    peer, label = ask_peer(python, task | fields), " ".join(f"{key}={value}" for key, value in fields.items())
    words = [f"workload.arguments.{key}={value}" for key, value in sizes.items()]
    words += [f"workload.{key}={value}" for key, value in rest.items()]
    with scratch() as folder:
        words += ["workload=circuit", "backend=torch", f"backend.threads={threads}", "save_outputs=true"]
        (case,) = run_study(folder, *QUIET, *words, cwd=Path(__file__).parent)["cases"]
        ours = np.load(next(folder.rglob("outputs.npz")))
        error = max(relative_error(ours[name], theirs) for name, theirs in np.load(file).items())
    if not error < TOLERANCE["float32"]:
        raise SystemExit(f"{label}: the probabilities or gradients differ by {error:.2g}, so the work is not the same")
    times = peer["seconds"], total_of(case)["median_s"]
    return [label, *map(units.duration, times), f"{times[0] / times[1]:,.0f}×", f"{error:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the Python of an environment that has MerLin")
    parser.add_argument("--suite", choices=SUITES, action="append", help="default: all")
    parser.add_argument("--threads", type=int, default=usable_cpus())
    parser.add_argument("--first", type=int, help="only so many cases of each suite")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for suite in args.suite or SUITES:
            measure = circuit_row if suite == "circuit" else partial(row, suite)
            cases, file = SUITES[suite][: args.first], Path(folder, "input.npz")
            rows = [measure(fields, args.python, args.threads, file) for fields in cases]
            print_table([suite, *HEADERS.get(suite, HEADERS["heads"])], rows)


if __name__ == "__main__":
    main()
