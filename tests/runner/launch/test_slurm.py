import os
import platform
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from helpers import ACTING, MINE, QUIET, child_runs, free_port, mlflow_client, wait_for

from runner.execution.processes import process_group

pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
pytestmark = pytest.mark.slow
SLURM = ("hydra/launcher=submitit_slurm", "hydra.launcher.cpus_per_task=1")


@pytest.fixture(scope="module")
def slurm():
    """A one-node cluster on loopback."""
    if os.geteuid() != 0 or not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))):
        assert not os.environ.get("LUMIBENCH_FULL_TESTS")
        pytest.skip("needs root, and slurmctld, slurmd, slurm-client and munge")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        host = platform.node().split(".")[0]
        folder.chmod(0o755)
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={free_port()}
            SlurmdPort={free_port()}
            CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
            SlurmUser=root
            AuthInfo=socket={folder}/socket,cred_expire=5
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            MpiDefault=none
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SlurmdParameters=config_overrides
            SchedulerParameters=batch_sched_delay=0,sched_interval=1
            KillWait=2
            MaxArraySize=2
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/ctld.pid
            SlurmdPidFile={folder}/d.pid
            NodeName={host} NodeAddr=127.0.0.1 CPUs=2 State=UNKNOWN
            PartitionName=main Nodes=ALL Default=YES State=UP
            PartitionName=hidden Nodes=ALL Hidden=YES State=UP
        """)
        variables = {"SLURM_CONF": str(folder / "slurm.conf")}
        options = {"env": os.environ | variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        files = [f"--{name}-file={folder / name}" for name in ("key", "pid", "seed", "log")]
        stack.enter_context(
            process_group(["munged", "--foreground", "--force", f"--socket={folder}/socket", *files], **options)
        )
        wait_for((folder / "socket").exists)
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(process_group([daemon, "-D"], **options))

        def ask(*command):
            return subprocess.run(command, env=options["env"], capture_output=True, text=True, check=False).stdout

        wait_for(lambda: "idle" in ask("sinfo", "-h"))
        yield variables, ask


def test_a_multirun_larger_than_an_array_may_be(shell, slurm):
    variables, _ = slurm
    results = shell.study(*ACTING, *SLURM, "workload.act=good,kills,fine", env=variables, code=1)
    assert [case["status"] for case in results["cases"]] == ["ok", "failed", "ok"]
    assert {case["node"] for case in results["cases"]} == {platform.node()}
    assert len(list(shell.folder.glob("study/launcher/*/*/*_log.out"))) == 3
    assert len(child_runs(mlflow_client(shell.folder), results)) == 3


@pytest.mark.parametrize("ended_by", ["the user", "the cluster"])
def test_slurm_jobs_that_end_early(shell, slurm, ended_by):
    variables, ask = slurm
    with shell.started(
        *ACTING, *QUIET, *SLURM, "workload.act=hangs", "hydra.sweep.dir=study", env=variables
    ) as process:
        wait_for((shell.folder / "hanging").exists)
        if ended_by == "the user":
            process.send_signal(signal.SIGINT)
        else:
            ask("scancel", *ask("squeue", "-h", "-o", "%F").split())
        process.wait(120)
    wait_for(lambda: not ask("squeue", "-h") and not shell.processes(), 60)
    assert [case["status"] for case in shell.results()["cases"]] == ([] if ended_by == "the user" else ["failed"])


def test_a_refusal_comes_at_once_and_harms_no_other_job(shell, slurm):
    variables, ask = slurm
    held = ("sbatch", "--parsable", "--hold", "--output=/dev/null", "--wrap=true")
    bystanders = [ask(*held).strip() for _ in range(12)]
    output = shell.run(
        *ACTING,
        *SLURM,
        "seed=range(40)",
        "hydra.launcher.partition=none",
        "hydra.sweep.dir=study",
        env=variables,
        code=2,
    )
    assert "Invalid partition name" in output
    assert sorted(ask("squeue", "-h", "-o", "%i").split()) == sorted(bystanders)
    assert not (shell.folder / "mlflow.db").exists()
    ask("scancel", *bystanders)


def test_a_requeued_job_finishes_its_cases(shell, slurm):
    variables, ask = slurm
    shell.write("my_conf/sweep/acts.yaml", "cross:\n  act: [good, hangs, fine]\n")
    with shell.started(*ACTING, *QUIET, *SLURM, "sweep=acts", "hydra.sweep.dir=study", env=variables) as process:
        wait_for((shell.folder / "hanging").exists)
        shell.write("mended", "")
        ask("scontrol", "requeue", ask("squeue", "-h", "-t", "R", "-o", "%i").strip())
        output = process.communicate(timeout=240)[0]
    assert [case["status"] for case in shell.results()["cases"]] == ["ok"] * 3, output


def test_a_users_own_launcher_file_a_hidden_partition_and_a_short_limit(shell, slurm):
    """squeue hides the job twice over, and submitit's warning of the time limit comes at once."""
    variables, ask = slurm
    (shell.folder / "my_conf/hydra/launcher").mkdir(parents=True)
    shell.write("my_conf/hydra/launcher/ours.yaml", "defaults: [submitit_slurm]\npartition: hidden\ntimeout_min: 2\n")
    arguments = (*ACTING, *QUIET, "hydra/launcher=ours", "workload.sleep=4", "hydra.sweep.dir=study")
    with shell.started(*arguments, env=variables | {"SQUEUE_PARTITION": "main"}) as process:
        wait_for((shell.folder / "calls.log").exists)
        ask("scancel", "--signal=USR2", "--partition=hidden")
        output = process.communicate(timeout=240)[0]
    assert [case["status"] for case in shell.results()["cases"]] == ["ok"], output


def test_a_search_submits_its_trials_in_batches(shell, slurm):
    variables, _ = slurm
    shell.write("my_conf/sweep/hunt.yaml", "search:\n  metric: loss\n  space:\n    depth: [1, 2, 3]\n")
    words = (*MINE, "workload=bowl", "sweep=hunt", "tracking.enabled=false", "plots=false", *SLURM)
    assert shell.study(*words, env=variables)["search"]["best"]["values"] == {"workload.depth": 2}
    assert sorted(len(list(batch.glob("*/*_log.out"))) for batch in shell.folder.glob("study/launcher/*/")) == [1, 2]
