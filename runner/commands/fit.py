"""Find the largest value of one field that fits a memory budget. The prediction is confirmed by a run."""

import math
import shlex
import tempfile
from functools import cache, partial
from pathlib import Path

from runner.analysis.capacity import CapacitySearch
from runner.commands.arguments import Parser
from runner.config.composer import Composer
from runner.config.scaling import GrowingCase
from runner.config.sweeps import full_key
from runner.execution.cases import run_cases
from runner.execution.devices import skip_what_cannot_run_here
from runner.report import console
from runner.study.folder import RecordFolder
from runner.support import secrets, units
from runner.support.errors import UserError
from runner.support.paths import config_flags, program


def _estimate(growing: GrowingCase, size: int) -> float | None:
    """The predicted peak in bytes. It is None if the workload makes no estimate, and infinite for an invalid size."""
    case = growing.case(size)
    return case["estimate_bytes"] if case else math.inf


def _run(growing: GrowingCase, size: int) -> float:
    """Run the case, and return its peak in bytes. That is infinite if the size is invalid or memory runs out."""
    proposal = growing.proposal(size)
    if isinstance(proposal, UserError):
        return math.inf
    predicted = units.size(proposal.cases[0]["estimate_bytes"])
    prediction = f", predicted to need {predicted}" if predicted else ""
    console.say(f"Running {growing.override(size)}{prediction}")
    with tempfile.TemporaryDirectory() as folder, secrets.shared(proposal.secrets):
        skip_what_cannot_run_here(proposal.cases)
        (record,) = run_cases(RecordFolder(Path(folder)), proposal.cases)
    if record["status"] not in ("ok", "out_of_memory"):
        raise UserError(f"{growing.override(size)} could not be confirmed here: {record['status']}, {record['reason']}")
    peak = record["memory"]["peak_bytes"]
    console.say(f"  measured {units.size(peak) or 'more than the machine has'}")
    return math.inf if peak is None else peak


def _least(growing: GrowingCase) -> int:
    """The least valid size. If none is found, it is the field's present value."""
    if least := growing.next_valid(1):
        return least
    proposal = growing.proposal(growing.default)
    if isinstance(proposal, UserError):
        raise proposal
    return growing.default


def main(arguments: list[str]) -> int:
    parser = Parser("fit", __doc__)
    parser.add_argument("overrides", nargs="*", help="the case, such as workload=qgan workload.photons=6")
    parser.add_argument("--axis", required=True, help="the field to grow, such as workload.batch")
    parser.add_argument("--memory", required=True, help="the budget for the case's peak, such as 8GiB")
    parser.add_config_dir()
    args = parser.parse_intermixed_args(arguments)
    budget = units.parse_size(args.memory)
    growing = GrowingCase(Composer(args.config_dir), args.overrides, full_key(args.axis))
    least = _least(growing)
    first = _estimate(growing, least)
    larger = (2 * least, 8 * least, 64 * least, 2**20)  # in steps, since a huge case may take for ever to plan
    if first is not None and all(first == _estimate(growing, size) for size in larger):
        raise UserError(f"{growing.key} does not change the memory that this workload needs. Choose another --axis.")
    search = CapacitySearch(budget, partial(_estimate, growing), partial(_run, growing), cache(growing.next_valid))
    hopeless = first is not None and first > 2 * budget
    best = None if hopeless else search.find(least)
    if best is None:
        need = search.peaks.get(least, first)
        amount = units.size(need) if need and need < math.inf else "more"
        smallest = growing.override(least)
        console.say(f"Nothing fits in {units.size(budget)}: even {smallest} needs {amount}. Shrink another field.")
        return 1
    peak = units.size(search.peaks[best])
    console.say(f"\n{growing.override(best)} fits in {units.size(budget)}: its peak is {peak}.", "bold")
    next_proposal = growing.proposal(best + 1)
    if isinstance(next_proposal, UserError):
        console.say(f"The next value is not valid: {next_proposal}")
    console.say(
        f"  {program()} {shlex.join([*config_flags(args.config_dir), *args.overrides, growing.override(best)])}"
    )
    return 0
