import compileall
import gc
import os
import shutil
from importlib.util import find_spec

import pytest
from helpers import ROOT, TESTS, Shell

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
# Test processes share the cores, and OpenMP threads that spin while they wait would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

if find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "quick",
        derandomize=True,
        deadline=None,
        max_examples=25,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("quick")


def pytest_configure():
    """The tests start Python a thousand times. Under PYTHONDONTWRITEBYTECODE, it would compile our source each time."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        for package in ("backends", "runner", "workloads"):
            compileall.compile_dir(ROOT / package, quiet=2)
    gc.set_threshold(100_000)  # a full collection walks torch and MLflow, and Hydra's garbage would cause many


@pytest.fixture(autouse=True)
def own_timing_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("LUMIBENCH_LOCK", str(tmp_path / "timing.lock"))


@pytest.fixture
def shell(tmp_path):
    """An empty working directory, apart from the user's own workloads."""
    shutil.copytree(TESTS / "user", tmp_path / "work")
    return Shell(tmp_path / "work")


@pytest.fixture
def call(shell, monkeypatch, capsys):
    """Runs a command inside this process, which is quicker where no signal or import is at stake."""
    from runner.cli import main

    monkeypatch.chdir(shell.folder)

    def run(*arguments, code=0):
        capsys.readouterr()
        returned = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert returned == code, captured.out + captured.err
        assert "Traceback" not in captured.err
        return captured.out + captured.err

    return run


@pytest.fixture
def study(call, shell):
    """As `shell.study`, inside this process."""

    def run(*arguments, name="study", code=0):
        call(*arguments, f"hydra.run.dir={name}", code=code)
        return shell.results(name)

    return run


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, which can reach nothing but this machine."""
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not chromium:
        assert not os.environ.get("LUMIBENCH_FULL_TESTS")
        pytest.skip("Chromium is not on the PATH")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=flags) as opened:
        yield opened


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 1600, "height": 1000}) as opened:
        opened.set_default_timeout(90_000)
        yield opened


@pytest.fixture
def refused(call):
    """The one short message of a command that must not start a study."""

    def run(*arguments):
        message = call(*arguments, code=2)
        assert message.startswith("error: ")
        assert message.count("\n") == 1
        assert not os.path.exists("multirun")
        return message

    return run


@pytest.fixture
def plan(shell, monkeypatch):
    from runner.config.composer import Composer
    from runner.config.planning import make_plan

    monkeypatch.chdir(shell.folder)
    return lambda *overrides, multirun=False: make_plan(Composer(["my_conf"]), overrides, multirun)
