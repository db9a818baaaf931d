"""Plant a wrong constant in each tuned kernel, and see whether the workload's check catches it.

Each file in `faults/` is a family: a list of faults with a `name`, a `file`, the `old` text (which must occur
there exactly once), the `new` text, and the `overrides` of one case that runs the kernel. The case must be `ok` as
the source stands, and `incorrect` with the fault. Cases with `backend=cupy` run on the tests' stand-in for CUDA.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml
from common import QUIET, print_table

ROOT = Path(__file__).resolve().parents[1]
FAMILIES = {path.stem: path for path in sorted((ROOT / "benchmarks" / "faults").glob("*.yaml"))}
PACKAGES = ("backends", "conf", "runner", "workloads")
CAUGHT = "caught"


@dataclass(frozen=True)
class Fault:
    name: str
    file: str
    old: str
    new: str
    overrides: str

    def is_stale(self) -> bool:
        path = ROOT / self.file
        return not path.is_file() or path.read_text("utf-8").count(self.old) != 1


def read_faults(family: str) -> list[Fault]:
    return [Fault(**entry) for entry in yaml.safe_load(FAMILIES[family].read_text("utf-8"))]


def plant(fault: Fault, source: Path) -> None:
    """The kernel cache notices the change, and keeps the kernels that it does not reach."""
    path = source / fault.file
    path.write_text(path.read_text("utf-8").replace(fault.old, fault.new), "utf-8")


def write_masked_patterns(path: Path) -> None:
    """An input for `cdp` with a detector mask, which no generated problem has."""
    rng = np.random.default_rng(0)
    masks = np.exp(2j * np.pi * rng.random((4, 12, 15)))
    amplitudes = np.abs(np.fft.fft2(masks * rng.normal(size=(12, 15)), norm="ortho"))
    np.savez(path, amplitudes=np.fft.fftshift(amplitudes, axes=(1, 2)), masks=masks, mask=rng.random((12, 15)) < 0.2)


def run_case(source: Path, overrides: str, scratch: Path) -> tuple[str, str]:
    """The status and the reason that the runner in `source` gives to one case."""
    words, study = overrides.split(), Path(tempfile.mkdtemp(dir=scratch))
    paths = [source, ROOT / "tests" / "fake_cuda"] if "backend=cupy" in words else [source]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "FAKE_CUDA_CACHE": str(scratch)}
    command = [sys.executable, "-m", "runner", *QUIET, "measure=quick", *words, f"hydra.run.dir={study}"]
    finished = subprocess.run(command, cwd=source, env=variables, capture_output=True, text=True, check=False)
    if not (study / "results.json").exists():
        return "refused", finished.stderr.strip()
    (case,) = json.loads((study / "results.json").read_text("utf-8"))["cases"]
    return case["status"], case.get("reason") or ""


class Trials:
    """Runs faults in copies of the source, which inherit the kernels that the sound source has compiled."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._sound = scratch, scratch / "sound"
        self._controls: dict[str, tuple[str, str]] = {}
        for package in PACKAGES:
            shutil.copytree(ROOT / package, self._sound / package)
        write_masked_patterns(self._sound / "masked.npz")

    def verdict(self, fault: Fault) -> tuple[str, str]:
        if fault.is_stale():
            return "STALE", f"its old text is not in {fault.file} exactly once"
        if fault.overrides not in self._controls:
            self._controls[fault.overrides] = run_case(self._sound, fault.overrides, self._scratch)
        status, reason = self._controls[fault.overrides]
        if status != "ok":
            return "STALE", f"{status} without the fault: {reason}"
        faulty = shutil.copytree(self._sound, self._scratch / "faulty")
        plant(fault, faulty)
        status, reason = run_case(faulty, fault.overrides, self._scratch)
        shutil.rmtree(faulty)
        return (CAUGHT, reason) if status == "incorrect" else ("MISSED", f"{status} {reason}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--family", choices=FAMILIES, action="append", help="only this family; may be repeated")
    parser.add_argument("--name", default="", help="only the faults whose name holds this text")
    args = parser.parse_args()
    chosen = [(family, fault) for family in args.family or FAMILIES for fault in read_faults(family)]
    chosen = [(family, fault) for family, fault in chosen if args.name in fault.name]
    if not chosen:
        parser.error(f"no fault's name holds {args.name!r}")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        trials = Trials(Path(scratch))
        for family, fault in chosen:
            verdict, detail = trials.verdict(fault)
            print(f"{family}, {fault.name}: {verdict}", file=sys.stderr, flush=True)
            rows.append([family, fault.name, verdict, detail])
    print_table(["family", "fault", "verdict", "the runner's reason"], rows)
    return int(any(verdict != CAUGHT for _, _, verdict, _ in rows))


if __name__ == "__main__":
    sys.exit(main())
