"""Say, for each case that two studies share, whether B is faster or slower than A. Exits 1 on a regression."""

from runner.analysis.comparison import compare
from runner.analysis.seed_comparison import shifts
from runner.commands.arguments import Parser, parse_threshold
from runner.commands.sources import find_results
from runner.report.verdicts import Verdicts
from runner.study import environment


def main(arguments: list[str]) -> int:
    parser = Parser("compare", __doc__)
    for name in "AB":
        parser.add_argument(name, help="a study's folder, a results.json or an MLflow run id")
    parser.add_verdict_options()
    text = "compare the times as measured, without correcting for a machine that ran faster or slower in B"
    parser.add_argument("--raw", action="store_true", help=text)
    parser.add_tracking_uri()
    args = parser.parse_args(arguments)
    threshold = parse_threshold(args.threshold)
    before = find_results(args.A, args.tracking_uri)
    after = find_results(args.B, args.tracking_uri)
    findings = compare(before, after, threshold, allow_for_pace=not args.raw)
    differences = environment.differences(before["environment"], after["environment"])
    verdicts = Verdicts(findings, threshold, differences, shifts=shifts(before, after))
    verdicts.show(args.format)
    return verdicts.exit_code(args.strict)
