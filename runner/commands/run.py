"""Run a study. Imports come late, so that help and errors come at once."""

import argparse
from typing import TYPE_CHECKING

from runner.commands.arguments import Parser
from runner.commands.chores import chores_for
from runner.commands.usage import asks_for_help, usage
from runner.support.errors import UserError
from runner.support.garbage import importing

if TYPE_CHECKING:
    from runner.config.composer import Composer
    from runner.config.planning import Proposal
    from runner.execution.parents import Parents
    from runner.study.folder import StudyFolder


def _parser() -> Parser:
    """A parser for Hydra's flags. Hydra's own takes no flag between overrides, and fails on Python 3.14."""
    parser = Parser("", None)
    parser.add_argument("overrides", nargs="*", help="words of the form key=value, such as workload=qgan")
    parser.add_config_dir()
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--run", "-r", action="store_true", help="take one value for each key (the default)")
    mode.add_argument(
        "--multirun", "-m", action="store_true", help="run every combination of the values between commas, as one study"
    )
    mode.add_argument("--cfg", "-c", choices=["job", "hydra", "all"], help="print the config")
    choices = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    mode.add_argument("--info", "-i", nargs="?", const="all", choices=choices, help="print Hydra's information")
    mode.add_argument("--shell-completion", "-sc", action="store_true", help="install or query tab completion")
    mode.add_argument("--hydra-help", action="store_true", help="show Hydra's own help")
    mode.add_argument("--version", action="store_true", help="print the version")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, fill in the values of ${...}")
    parser.add_argument("--package", "-p", help="with --cfg, print only this part of the config")
    parser.add_argument("--config-path", "-cp", help="a folder that holds your own primary config")
    parser.add_argument("--config-name", "-cn", help="the primary config's name")
    return parser


def _answer_with_hydra(composer: "Composer", parser: Parser, args: argparse.Namespace) -> None:
    """Answer --cfg, --info, --hydra-help or --shell-completion."""
    from runner.config.composer import short_errors
    from runner.config.overrides import line_of, parse
    from runner.config.planning import preferred_options

    if args.cfg:
        args.overrides = [line_of(parse(word)) for word in args.overrides]
    if args.cfg in ("job", "all"):
        args.overrides += preferred_options(composer, args.overrides)
    hydra = composer.hydra
    name = composer.config_name
    with short_errors():
        if args.cfg:
            hydra.show_cfg(name, args.overrides, args.cfg, args.package, args.resolve)
        elif args.info:
            hydra.show_info(args.info, name, args.overrides)
        elif args.hydra_help:
            hydra.hydra_help(name, parser, args)
        else:
            try:
                hydra.shell_completion(name, args.overrides)
            except ValueError as error:
                raise UserError(f"{' '.join(str(error).split())}. Try -sc install=bash.") from None


def _head_start(proposal: "Proposal", parents: "Parents") -> None:
    """Start the first worker's parent early, so that it loads its libraries while the runner loads its own."""
    from runner.execution.parents import WorkerContext, kind_of_case
    from runner.execution.progress import for_this_node

    first = for_this_node(proposal.cases[0])
    if proposal.launcher or proposal.options["dry_run"] or proposal.secrets or first["skip"] or first["on_gpu"]:
        return
    parents.of_kind(kind_of_case(first), WorkerContext.of(first))


def study_of(arguments: list[str]) -> "StudyFolder | None":
    """Run the study that these words ask for. Returns None if they only ask a question, as --help does."""
    if asks_for_help(arguments):
        print(usage())
        return None
    parser = _parser()
    args = parser.parse_intermixed_args(arguments)
    if args.version:
        from runner.study.environment import describe

        print("lumibench", describe()["versions"].get("lumibench", "(not installed)"))
        return None

    with importing():
        from runner.config.composer import Composer
        from runner.config.planning import make_plan
        from runner.execution.parents import shared_parents

    folders = [*args.config_dir, args.config_path] if args.config_path else args.config_dir
    composer = Composer(folders, args.config_name)
    if args.cfg or args.info or args.hydra_help or args.shell_completion:
        _answer_with_hydra(composer, parser, args)
        return None
    multirun = args.multirun or "hydra.mode=MULTIRUN" in args.overrides
    with shared_parents() as parents:
        parents.chores = chores_for(args.overrides)
        proposal = make_plan(composer, args.overrides, multirun)
        _head_start(proposal, parents)
        with importing():
            from runner.orchestrator import start

        return start(proposal, arguments)


def main(arguments: list[str]) -> int:
    study = study_of(arguments)
    if study is None:
        return 0
    from runner.orchestrator import succeeded

    return 0 if succeeded(study) else 1
