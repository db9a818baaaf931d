"""Find the largest value of one field that fits a memory budget. The prediction is confirmed by a run."""

import math
import shlex
import tempfile
from functools import cache, partial
from pathlib import Path

from runner.analysis.capacity import Search
from runner.commands.arguments import Parser
from runner.config.composer import Composer
from runner.config.scaling import Scale
from runner.config.sweeps import full_key
from runner.execution.cases import run_cases
from runner.execution.devices import skip_what_cannot_run_here
from runner.report import console
from runner.study.folder import Folder
from runner.support import secrets, units
from runner.support.errors import UserError
from runner.support.paths import config_flags, program


def _estimate(scale: Scale, size: int) -> float | None:
    return case["estimate_bytes"] if (case := scale.case(size)) else math.inf


def _run(scale: Scale, size: int) -> float:
    if isinstance(proposal := scale.proposal(size), UserError):
        return math.inf
    predicted = units.size(proposal.cases[0]["estimate_bytes"])
    console.say(f"Running {scale.override(size)}" + (f", predicted to need {predicted}" if predicted else ""))
    with tempfile.TemporaryDirectory() as folder, secrets.shared(proposal.secrets):
        skip_what_cannot_run_here(proposal.cases)
        (record,) = run_cases(Folder(Path(folder)), proposal.cases)
    if record["status"] not in ("ok", "out_of_memory"):
        raise UserError(f"{scale.override(size)} could not be confirmed here: {record['status']}, {record['reason']}")
    peak = record["memory"]["peak_bytes"]
    console.say(f"  measured {units.size(peak) or 'more than the machine has'}")
    return math.inf if peak is None else peak


def _least(scale: Scale) -> int:
    if least := scale.next_valid(1):
        return least
    if isinstance(error := scale.proposal(scale.default), UserError):
        raise error
    return scale.default


def main(arguments: list[str]) -> int:
    parser = Parser("fit", __doc__)
    parser.add_argument("overrides", nargs="*", help="the case, such as workload=qgan workload.photons=6")
    parser.add_argument("--axis", required=True, help="the field to grow, such as workload.batch")
    parser.add_argument("--memory", required=True, help="the budget for the case's peak, such as 8GiB")
    parser.add_config_dir()
    args = parser.parse_intermixed_args(arguments)
    budget = units.parse_size(args.memory)
    scale = Scale(Composer(args.config_dir), args.overrides, full_key(args.axis))
    least = _least(scale)
    first = _estimate(scale, least)
    larger = (2 * least, 8 * least, 64 * least, 2**20)  # in steps, since a huge case may take for ever to plan
    if first is not None and all(first == _estimate(scale, size) for size in larger):
        raise UserError(f"{scale.key} does not change the memory that this workload needs. Choose another --axis.")
    search = Search(budget, partial(_estimate, scale), partial(_run, scale), cache(scale.next_valid))
    hopeless = first is not None and first > 2 * budget
    if hopeless or (best := search.find(least)) is None:
        need = search.peaks.get(least, first)
        amount = units.size(need) if need and need < math.inf else "more"
        console.say(
            f"Nothing fits in {units.size(budget)}: even {scale.override(least)} needs {amount}. Shrink another field."
        )
        return 1
    peak = units.size(search.peaks[best])
    console.say(f"\n{scale.override(best)} fits in {units.size(budget)}: its peak is {peak}.", "bold")
    if isinstance(reason := scale.proposal(best + 1), UserError):
        console.say(f"The next value is not valid: {reason}")
    console.say(f"  {program()} {shlex.join([*config_flags(args.config_dir), *args.overrides, scale.override(best)])}")
    return 0
