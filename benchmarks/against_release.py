"""The photonic workloads beside the latest release. `gate` times the two in turns, and checks both answers."""

import argparse
import json

from common import QUIET, RELEASE, print_table, run, scratch

from runner.support import units
from runner.support.paths import ROOT

CASES = {
    "qgan, 16 modes, 8 photons": "workload=qgan workload.modes=16 workload.photons=8",
    "qgan, 20 modes, 8 photons": "workload=qgan workload.modes=20 workload.photons=8",
    "qgan, 1 head": "workload=qgan",
    "qgan, 8 heads": "workload=qgan workload.heads=8",
    "interferometer, 24 modes, 12 photons": "workload=interferometer workload.modes=24 workload.photons=12 "
    "workload.batch=16 workload.steps=1",
}


def row(name: str, overrides: list[str]) -> list[str]:
    with scratch() as study:
        arguments = ("gate", RELEASE, "--json", *CASES[name].split(), *overrides, *QUIET, f"hydra.run.dir={study}")
        (finding,) = json.loads(run(*arguments, cwd=ROOT, codes=(0, 1)).output)["cases"]
    if finding["interval"] is None or finding["differences"]:
        raise SystemExit(f"{name}: {finding['verdict']}. {finding['detail']} {' '.join(finding['differences'])}")
    low, high = finding["interval"]
    times = (units.duration(finding[side]) for side in ("before_s", "after_s"))
    peaks = (units.size(finding["memory"][side]) for side in ("before", "after"))
    return [name, *times, f"{1 / finding['ratio']:.2f} ({1 / high:.2f} to {1 / low:.2f})", *peaks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="for every case, such as backend=torch")
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    parser.add_argument("--sets", type=int, default=8, help="processes for each side")
    args = parser.parse_intermixed_args()
    overrides = [f"measure.processes={args.sets}", *args.overrides]
    rows = [row(name, overrides) for name in CASES if args.only in name]
    print_table(["case", RELEASE, "now", "times as fast", "its peak", "now"], rows)


if __name__ == "__main__":
    main()
