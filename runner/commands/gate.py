"""Time the working tree (B) in turns with a git revision (A) until the verdict is sure. Exits 1 on a regression."""

import re
import sys
from contextlib import redirect_stdout

from runner.analysis.revisions import gate_findings, gate_shifts
from runner.commands.arguments import Parser, parse_threshold
from runner.config.composer import Composer
from runner.config.planning import make_plan
from runner.config.revisions import is_range
from runner.orchestrator import start
from runner.report import console
from runner.report.sentences import remarks
from runner.report.verdicts import Verdicts
from runner.study.schema import GOOD, measured
from runner.support.errors import UserError
from runner.support.paths import short

_SECONDS_A_PAIR = 20


def _parser() -> Parser:
    parser = Parser("gate", __doc__)
    parser.add_argument("revision", help="such as main, HEAD~1 or a commit's hash")
    parser.add_argument("overrides", nargs="*", help="the cases, such as workload=qgan sweep=heads")
    parser.add_argument("--multirun", "-m", action="store_true", help="cross comma-separated values")
    parser.add_config_dir()
    parser.add_verdict_options()
    text = f"the most time to spend on sampling (default: {_SECONDS_A_PAIR} for each pair of cases)"
    parser.add_argument("--budget", type=float, metavar="SECONDS", help=text)
    return parser


def main(arguments: list[str]) -> int:
    args = _parser().parse_intermixed_args(arguments)
    threshold = parse_threshold(args.threshold)
    if "=" in args.revision or is_range(args.revision) or args.revision == "null":
        raise UserError(f"gate needs one revision first, as in `gate main workload=qgan`; got {args.revision}.")
    if any(re.match(r"\+*revision=", word) for word in args.overrides):
        raise UserError("gate sets the key revision itself. Drop that override, or run a plain --multirun.")
    if args.budget is not None and not 0 <= args.budget <= 1e8:
        raise UserError(f"--budget must be a number of seconds, from 0; got {args.budget:g}.")
    study_s, case_s = (0, _SECONDS_A_PAIR / 2) if args.budget is None else (args.budget, 0)
    settings = [
        f"++measure.threshold={threshold}",
        f"++measure.study_budget={study_s}",
        f"++measure.case_budget={case_s}",
    ]
    proposal = make_plan(Composer(args.config_dir), [*settings, *args.overrides], args.multirun, against=args.revision)
    with redirect_stdout(sys.stdout if proposal.options["dry_run"] else sys.stderr):  # so that verdicts can be piped
        study = start(proposal, ["gate", *arguments], shows_table=False)
    if study is None:
        return 0
    results = study.results()
    revision = next(case["revision"] for case in study.plan["cases"] if "revision" in case)
    sides = f"A is {args.revision} ({revision['commit'][:7]}), and B is the working tree"
    remark = f"{sides}. The study is {short(study.folder)}."
    verdicts = Verdicts(gate_findings(results, threshold), threshold, [], remark, gate_shifts(results))
    with redirect_stdout(sys.stderr):
        console.show_remarks(remarks(measured(results["cases"])))
    verdicts.show(args.format)
    # What fails on both sides is "not comparable", and yet the working tree is broken.
    tree_works = all(case["status"] in GOOD for case in results["cases"] if "revision" not in case)
    return verdicts.exit_code(args.strict) if tree_works else 1
