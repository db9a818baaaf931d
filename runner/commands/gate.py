"""Time the working tree (B) in turns with a git revision (A). It exits with 1 on a regression."""

import re
import sys
from argparse import Namespace
from contextlib import redirect_stdout

from runner.analysis.revisions import SETS_FOR_A_LARGE_CHANGE
from runner.commands.arguments import Parser, parse_threshold
from runner.commands.chores import chores_for
from runner.commands.verdict import give_verdict
from runner.config.composer import Composer
from runner.config.planning import make_plan
from runner.config.revisions import is_range
from runner.execution.parents import shared_parents
from runner.launch.watching import on_cluster
from runner.orchestrator import start
from runner.study.schema import Gate
from runner.support import secrets
from runner.support.errors import UserError

_SECONDS_A_PAIR = 20


def _parser() -> Parser:
    parser = Parser("gate", __doc__)
    parser.add_argument("revision", help="the revision to compare with, such as main, HEAD~1 or a commit's hash")
    parser.add_argument("overrides", nargs="*", help="the cases to time, such as workload=qgan sweep=heads")
    parser.add_argument(
        "--multirun", "-m", action="store_true", help="run every combination of the values between commas, as one study"
    )
    parser.add_config_dir()
    parser.add_verdict_options()
    text = (
        f"the time to spend on sampling (default: {_SECONDS_A_PAIR} for each pair of cases). While the estimate is "
        f"beyond the threshold and the verdict is open, the gate goes on to {SETS_FOR_A_LARGE_CHANGE} sets, "
        "past any budget"
    )
    parser.add_argument("--budget", type=float, metavar="SECONDS", help=text)
    return parser


def _gate(args: Namespace, arguments: list[str]) -> int:
    threshold = parse_threshold(args.threshold)
    if "=" in args.revision or is_range(args.revision) or args.revision == "null":
        raise UserError(f"gate needs one revision first, as in `gate main workload=qgan`; got {args.revision}.")
    if any(re.match(r"\+*revision=", word) for word in args.overrides):
        raise UserError("gate sets the key revision itself. Drop that override, or run a plain --multirun.")
    if args.budget is not None and not 0 <= args.budget <= 1e8:
        raise UserError(f"--budget must be a number of seconds, from 0; got {args.budget:g}.")
    study_s = 0 if args.budget is None else args.budget
    case_s = _SECONDS_A_PAIR / 2 if args.budget is None else 0
    settings = [
        f"++measure.threshold={threshold}",
        f"++measure.study_budget={study_s}",
        f"++measure.case_budget={case_s}",
    ]
    proposal = make_plan(Composer(args.config_dir), [*settings, *args.overrides], args.multirun, against=args.revision)
    proposal.gate = Gate(revision=args.revision, threshold=threshold, format=args.format, strict=args.strict)
    # Standard output gets only the verdict, so that it can be piped. A dry run prints its plan there instead.
    with redirect_stdout(sys.stdout if proposal.options["dry_run"] else sys.stderr):
        study = start(proposal, ["gate", *arguments])
    if study is None:
        return 0
    with secrets.shared(proposal.secrets):
        return give_verdict(study, profiles=not on_cluster(proposal.launcher))


def main(arguments: list[str]) -> int:
    args = _parser().parse_intermixed_args(arguments)
    with shared_parents() as parents:
        parents.chores = chores_for(args.overrides)
        return _gate(args, arguments)
