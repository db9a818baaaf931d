"""Secrets reach the workers and no file."""

import pytest
from helpers import MINE, QUIET

from runner.support.secrets import is_secret

SECRETS = ("+hydra.job.env_set.LOGIN=hunter2", "workload.address='https://ada:swordfish@example.org/x'")
SPYING = (*MINE, *QUIET, "workload=spying", "+hydra.job.env_set.SLOWDOWN=2", *SECRETS)


def stored(shell):
    return b"".join(path.read_bytes() for path in (shell.folder / "study").rglob("*") if path.is_file()).decode(
        "latin1"
    )


@pytest.mark.parametrize(
    "launcher", ["basic", *(pytest.param(name, marks=pytest.mark.slow) for name in ("joblib", "submitit_local"))]
)
def test_workers_get_secrets_that_no_file_holds(shell, launcher):
    if launcher != "basic":
        pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    output = shell.run(*SPYING, "-m", f"hydra/launcher={launcher}", "hydra.sweep.dir=study", code=1)
    assert (shell.folder / "seen").read_text() == "hunter2 https://ada:swordfish@example.org/x 2"
    assert not any(secret in stored(shell) + output for secret in ("hunter2", "swordfish"))
    assert "SLOWDOWN=2" in shell.results()["command"]


def test_resume_asks_for_secrets_again(shell, call, study, monkeypatch):
    study(*SPYING, code=1)
    shell.write("mended", "")
    assert "workload.address" in call("resume", "study", code=2)
    assert "hydra.job.env_set.LOGIN may be a secret" in call("resume", "study", SECRETS[1], code=2)
    assert shell.results()["cases"][0]["status"] == "failed"
    monkeypatch.setenv("LOGIN", "hunter3")
    call("resume", "study", SECRETS[1])
    assert (shell.folder / "seen").read_text() == "hunter3 https://ada:swordfish@example.org/x 2"
    assert "swordfish" not in stored(shell)


@pytest.mark.parametrize(
    "address",
    [
        "Server=example.org;UID=ada;PWD=swordfish",
        "mssql+pyodbc:///?odbc_connect=UID%3Dada%3BPWD%3Dswordfish",
        "https://ada:swordfish://x@example.org/?accessToken=swordfish",
    ],
)
def test_any_form_of_a_secret_reaches_the_worker_and_no_file(shell, call, address):
    override = f"workload.address='{address}'"
    output = call(*SPYING, override, "hydra.run.dir=study", code=1)
    assert (shell.folder / "seen").read_text() == f"hunter2 {address} 2"
    assert "swordfish" not in stored(shell) + output
    assert "workload.address" in call("resume", "study", code=2)


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("DB_PASSWORD", "1234", True),
        ("ANYTHING", "s3cr3t/x", True),
        ("CUDA_MIRROR", "https://a:b@example.org", True),
        ("MODE", "fast", False),
        ("CUDA_VISIBLE_DEVICES", "GPU-8f2e", False),
        ("SCRATCH", "/", False),
    ],
)
def test_what_counts_as_a_secret(name, value, secret):
    assert is_secret(name, value) is secret
