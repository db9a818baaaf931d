"""Find the largest value of one field that fits a memory budget. The prediction is confirmed by a run."""

import math
import re
import shlex
import tempfile
from functools import cache
from pathlib import Path

from runner import console, units
from runner.capacity import Search
from runner.commands import Parser
from runner.config.composer import Composer
from runner.config.planning import make_plan, skip_what_cannot_run_here
from runner.config.sweeps import full_key
from runner.errors import UserError
from runner.execution import run_cases
from runner.paths import program
from runner.storage import Json
from runner.study import Study

_ONE_CALL = ("measure=quick", "measure.samples=1")
_SMALL_VALUES = 16  # where the least valid value is looked for


class _Axis:
    """A whole-number field, or the side of a square shape such as 512x512."""

    def __init__(self, composer: Composer, overrides: list[str], key: str) -> None:
        self._composer, self._overrides, self.key = composer, overrides, key
        cases = make_plan(composer, overrides).cases
        if len(cases) > 1:
            raise UserError("fit works on one case. Drop the sweep, and name the field to grow with --axis.")
        params = cases[0]["params"]
        usable = [k for k, v in params.items() if k.startswith("workload.") and re.fullmatch(r"\d+(x\d+)*", str(v))]
        if key not in usable:
            raise UserError(
                f"--axis {key} is not a whole-number field of this workload. Choose from: {', '.join(usable)}."
            )
        sides = str(params[key]).split("x")
        self._pattern = "x".join([*sides[:-2], "{0}", "{0}"]) if len(sides) > 1 else "{0}"
        self.default = int(sides[-1])
        self.case = cache(self._case)

    def override(self, value: int) -> str:
        return f"{self.key}={self._pattern.format(value)}"

    def _case(self, value: int) -> Json | str:
        """The case, or why the value is not valid."""
        try:
            return make_plan(self._composer, [*self._overrides, *_ONE_CALL, f"++{self.override(value)}"]).cases[0]
        except UserError as error:
            return str(error)

    def estimate(self, value: int) -> float | None:
        case = self.case(value)
        return math.inf if isinstance(case, str) else case["estimate_bytes"]

    def run(self, value: int) -> float:
        if isinstance(case := self.case(value), str):
            return math.inf
        skip_what_cannot_run_here([case])
        predicted = units.size(case["estimate_bytes"])
        console.say(f"Running {self.override(value)}" + (f", predicted to need {predicted}" if predicted else ""))
        with tempfile.TemporaryDirectory() as folder:
            (record,) = run_cases(Study(Path(folder), {}), [case])
        if record["status"] not in ("ok", "out_of_memory"):
            raise UserError(
                f"{self.override(value)} could not be confirmed here: {record['status']}, {record['reason']}"
            )
        console.say(f"  measured {units.size(record['memory']['peak_bytes']) or 'more than the machine has'}")
        return math.inf if record["status"] != "ok" else record["memory"]["peak_bytes"]


def main(arguments: list[str]) -> int:
    parser = Parser("fit", __doc__)
    parser.add_argument("overrides", nargs="*", help="the case, such as workload=qgan workload.photons=6")
    parser.add_argument("--axis", required=True, help="the field to grow, such as workload.batch")
    parser.add_argument("--memory", required=True, help="the budget for the case's peak, such as 8GiB")
    parser.add_config_dir()
    args = parser.parse_intermixed_args(arguments)
    budget, axis = (
        units.parse_size(args.memory),
        _Axis(Composer(args.config_dir), args.overrides, full_key(args.axis)),
    )
    least = next((v for v in range(1, _SMALL_VALUES + 1) if axis.estimate(v) != math.inf), axis.default)
    first = axis.estimate(least)
    if first is not None and first == axis.estimate(2**20):
        raise UserError(f"{axis.key} does not change the memory that this workload needs. Choose another --axis.")
    hopeless = first is not None and first > 2 * budget
    search = Search(budget, axis.estimate, axis.run)
    if hopeless or (best := search.find(least)) is None:
        need = search.peaks.get(least, first)
        amount = units.size(need) if need and need < math.inf else "more"
        console.say(
            f"Nothing fits in {units.size(budget)}: even {axis.override(least)} needs {amount}. Shrink another field."
        )
        return 1
    console.say(
        f"\n{axis.override(best)} fits in {units.size(budget)}: its peak is {units.size(search.peaks[best])}.", "bold"
    )
    if isinstance(reason := axis.case(best + 1), str):
        console.say(f"The next value is not valid: {reason}")
    flags = [word for folder in args.config_dir for word in ("--config-dir", folder)]
    console.say(f"  {program()} {shlex.join([*flags, *args.overrides, axis.override(best)])}")
    return 0
