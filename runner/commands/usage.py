"""`--help`, which imports next to nothing."""

from runner.commands import COMMANDS
from runner.support.paths import CONF, program

_HELP = """\
lumibench measures what is fastest, what fits in memory, and whether a change made it slower.

Run a study:
  {p} workload=qgan sweep=heads
  {p} workload=cdp backend=fftw backend.planner=patient backend.threads=2
  {p} --multirun workload=holography,cdp backend=numpy,fftw,torch
  {p} --multirun workload=qgan revision=v1.0..main

{groups}

Set any field as workload.NAME=VALUE or backend.NAME=VALUE; `{p} list` shows them. Other keys:
  seed=0  dry_run=true  profile=true  save_outputs=true  fail_fast=true  plots=false
  measure.timeout=SECONDS  tracking.enabled=false  tracking.uri=URI  hydra.run.dir=FOLDER
  revision=GIT_REVISION  python=INTERPRETER

Flags, in any order:
  -m, --multirun        cross comma-separated values into one study
  --config-dir DIR      a folder with your own workload/, backend/ or sweep/ files
  --cfg job             print the composed config
  --hydra-help          the other flags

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
