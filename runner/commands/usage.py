"""`--help`, which imports next to nothing."""

from runner.commands import COMMANDS
from runner.support.paths import CONF, program

_HELP = """\
lumibench measures what is fastest, what fits in memory, which settings give the best result,
and whether a change made things slower.

Run a study:
  {p} workload=qgan sweep=heads
  {p} workload=cdp backend=fftw backend.planner=patient backend.threads=2
  {p} --multirun workload=holography,cdp backend=numpy,fftw,torch
  {p} --multirun workload=qgan revision=v1.0..main
  {p} --multirun workload=lab.fit seed=0,1,2  (your own function fit, in lab.py)

{groups}

Set any field as workload.NAME=VALUE or backend.NAME=VALUE; `{p} list` shows them. Other keys:
  seed=0  dry_run=true  profile=true  save_outputs=true  fail_fast=true  plots=false
  measure.timeout=SECONDS  tracking.enabled=false  tracking.uri=URI  hydra.run.dir=FOLDER
  revision=GIT_REVISION  build=true  python=INTERPRETER

Flags, in any order:
  -m, --multirun        run every combination of the values between commas, as one study
  --config-dir DIR      a folder with your own workload/, backend/ or sweep/ files
  --cfg job             print the config that the overrides give, and run nothing
  --hydra-help          show the other flags

Commands, each with its own --help:
{commands}"""


def asks_for_help(arguments: list[str]) -> bool:
    return bool({"-h", "--help"} & set(arguments))


def usage() -> str:
    groups = (
        f"  {group + '=':<10} {', '.join(sorted(path.stem for path in (CONF / group).glob('*.yaml')))}"
        for group in ("workload", "backend", "sweep", "measure")
    )
    commands = (f"  {name:<8} {text}" for name, text in COMMANDS.items())
    return _HELP.format(p=program(), groups="\n".join(groups), commands="\n".join(commands))
