"""Odd names, odd environments and a full disk."""

import errno
import os
import subprocess
import sys
from functools import partial

import pytest
from helpers import MINE, QUIET
from omegaconf import OmegaConf

from runner.commands.catalogue import Catalogue
from runner.commands.system_errors import explain_os_error
from runner.config.composer import Composer
from runner.config.overrides import parse

DEEP = 400


@pytest.mark.slow
def test_a_sweep_may_have_a_name_that_reads_as_a_number(shell, call):
    names = ["0.5", "nan", "inf", "1e3", "true"]
    assert [parse(f"sweep={name}").value() for name in names] == names
    shell.write("my_conf/sweep/0.5.yaml", "cross:\n  dim: [10, 20]\n")
    assert "2 would run" in call(*MINE, "workload=vector_sum", "sweep=0.5", "dry_run=true")
    assert "It fits: vector_sum" in call(*MINE, "workload=qgan", "sweep=0.5", code=2)


@pytest.mark.parametrize(
    "override",
    [
        "workload.heads=" + "[" * DEEP + "]" * DEEP,
        "workload.heads=" + "{a:" * 40 + "1" + "}" * 40,
        "workload.heads='" + "${oc.select:a," * DEEP + "1" + "}" * DEEP + "'",
        "+workload" + ".a" * DEEP + "=1",
    ],
    ids=["list", "dict", "interpolation", "key"],
)
def test_a_deeply_nested_override_is_refused(refused, override):
    assert "the limit is 30 levels" in refused(override)


def test_brackets_in_quotes_are_not_nesting(plan):
    assert plan("workload=acting", f"workload.label='{'(' * 50}'").cases[0]["params"]["workload.label"] == "(" * 50


def test_optimisation_changes_nothing(shell):
    """Hydra reads range() inside `assert`, and the help is a docstring."""
    words = ("-m", "workload=vector_sum", "workload.dim=range(10,13)", "dry_run=true")
    assert "3 would run" in shell.run(*words, env={"PYTHONOPTIMIZE": "1"})
    run = partial(subprocess.run, capture_output=True, text=True, check=True)
    command = shell.command(["list", "--help"])
    command["args"].insert(1, "-uOO")
    assert "List the workloads" in run(**command).stdout
    command["args"] = [sys.executable, "-c", f"import runner; runner.run(*{words})"]
    command["env"]["PYTHONOPTIMIZE"] = "2"
    assert "3 would run" in run(**command).stdout


def test_a_disk_that_fills_before_the_plan_is_written_is_not_advised_to_resume(call, shell, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    words = (*QUIET, *MINE, "workload=acting", "hydra.run.dir=study")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert call(*words, code=2).endswith("Free some space, then run the same command again.\n")
    call(*words)
    later = OSError(errno.ENOSPC, "No space left", str(shell.folder / "study/records/00001.json"))
    assert explain_os_error(later, "workload=acting").endswith(" resume study`.")
    assert explain_os_error(later, "report").endswith("run the same command again.")


def test_list_composes_nothing_and_says_what_hydra_would(call, shell, monkeypatch):
    (shell.folder / "my_conf/measure").mkdir()
    shell.write("my_conf/measure/mine.yaml", "defaults: [quick, _self_]\nsamples: 7\n")
    shell.write("my_conf/measure/late.yaml", "defaults: [_self_, quick]\nsamples: 7\n")
    shell.write("my_conf/workload/wide.yaml", "# @package _global_\nworkload:\n  _target_: mine.Acting\n  heads: 3\n")
    shell.write("my_conf/sweep/mine.yaml", "cross:\n  backend.threads: ${thread_counts:}\n  seed: ['${seed}']\n")
    shell.write("my_conf/backend/mine.yaml", "threads: ${seed}\n")
    shell.write("my_conf/workload/mine.yaml", "size: ???\n")
    composed = []
    compose = Composer._compose
    monkeypatch.setattr(Composer, "_compose", lambda self, lines: composed.append(lines) or compose(self, lines))
    call("list")
    assert composed == []

    quick = Catalogue(["my_conf"])
    hydra = Composer(["my_conf"])
    for choice in ("measure=mine", "measure=late", "workload=wide", "sweep=mine", "backend=mine", "workload=mine"):
        group = choice.partition("=")[0]
        ours, theirs = (OmegaConf.to_container(each.compose((choice,))[group], resolve=True) for each in (quick, hydra))
        assert list(ours.items()) == list(theirs.items())


def test_list_shows_the_fields_of_a_function(call, shell):
    shell.write("lab.py", "def fit(phase, size: int = 123):\n    pass\n")
    assert "workload.size 123" in " ".join(call("list", "lab.fit").split())
    assert "fot" in call("list", "lab.fot", code=2)


def test_list_obeys_a_primary_config_of_the_users_own(call, shell):
    defaults = "defaults: [{workload: qgan}, {backend: numpy}, {measure: default}, {sweep: none}, _self_]"
    shell.write("my_conf/config.yaml", f"{defaults}\nbackend:\n  threads: 17\n")
    assert "17" in call("list", "fftw", *MINE)
