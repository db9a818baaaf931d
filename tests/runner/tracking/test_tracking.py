import csv
import html
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
from helpers import MINE, child_runs, free_port, mlflow_client, wait_for
from sqlalchemy import URL

from runner.execution.processes import process_group
from runner.tracking.choice import best_of, whole_groups
from runner.tracking.curves import scale_of

ACTING = (*MINE, "workload=acting", "measure=quick")
PASSWORD = "hun/ter@two?x#y z"


def hooked(shell, source):
    """The environment in which `source` runs first in every Python process."""
    (hooks := shell.folder / "hooks").mkdir(exist_ok=True)
    (hooks / "sitecustomize.py").write_text(source)
    return {"PYTHONPATH": str(hooks)}


def without(shell, *modules):
    return hooked(shell, f"import sys; sys.modules.update(dict.fromkeys({modules}))")


def assert_no_secret(shell, output):
    stored = b"".join(path.read_bytes() for path in (shell.folder / "study").rglob("*") if path.is_file())
    assert not re.search(rb"hun(/|%2F)|ter(@|%40)two|(#|%23)y", stored + output.encode())


def file_names(client, run):
    return {item.path for item in client.list_artifacts(run)}


def test_the_main_job(shell, call):
    output = shell.run("workload=qgan", "sweep=heads", "measure.samples=3", "measure.processes=2")
    (folder,) = shell.folder.glob("multirun/*")
    results, client = shell.results(folder), mlflow_client(shell.folder)
    assert all(text in output for text in ("95% interval", "MiB", "yes", folder.name, f"ui multirun/{folder.name}"))
    assert "http" not in output  # nothing serves the store yet, so no address would be right
    assert (results["schema_version"], results["environment"]["usable_cores"] > 0) == (3, True)
    for case, heads in zip(results["cases"], (1, 2, 4, 8), strict=True):
        assert (case["params"]["workload.heads"], case["verified"], case["metrics"]["states"]) == (heads, True, 8855)
        for phase in (case["phases"]["forward"], case["phases"]["backward"]):
            assert len(phase["samples_s"]) == 6
            assert phase["interval_s"][0] <= phase["median_s"] <= phase["interval_s"][1]
    plots = {path.stem for path in folder.glob("plots/*.png")}
    assert {
        "forward_time",
        "backward_time",
        "setup_time",
        "memory",
        "memory_overview",
        "pictures_qgan_heads_8",
    } <= plots
    parent = results["mlflow_run_id"]
    assert [point.step for point in client.get_metric_history(parent, "time_ms/forward by heads")] == [1, 2, 4, 8]
    assert {"plots", "report.html", "results.json"} <= {item.path for item in client.list_artifacts(parent)}
    last, time_of_day = child_runs(client, results)[-1], results["started"][11:19]
    assert client.get_run(parent).info.run_name.endswith(f"{time_of_day} · qgan by heads")
    assert (last.info.run_name, last.data.params["workload.heads"]) == (f"{time_of_day} · heads=8", "8")
    assert last.data.metrics["time_ms/total"] == pytest.approx(1000 * results["cases"][-1]["total"]["median_s"])
    assert len(client.get_metric_history(last.info.run_id, "samples_ms/forward")) == 6
    assert [item.path for item in client.list_artifacts(last.info.run_id)] == ["pictures.png"]
    assert "0 regressions" in call("compare", parent, last.info.run_id)


@pytest.mark.usefixtures("ready_store")
def test_users_text_stays_text_and_odd_keys_are_cleaned(shell, call):
    label, experiment = '=1+1 <script>alert(1)</script> [/red] $\\x$ "a|b"', "it's <b>mine</b> 100%"
    shell.write("my_conf/sweep/texts.yaml", f"cross:\n  label: ['{label}', _plain]\n")
    output = call(*ACTING, "sweep=texts", f'tracking.experiment="{experiment}"', "hydra.run.dir=study")
    page = (shell.folder / "study/report.html").read_text()
    assert label in output
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    with (shell.folder / "study/results.csv").open() as file:
        assert next(csv.DictReader(file))["workload.label"] == f"'{label}"
    client = mlflow_client(shell.folder)
    run = child_runs(client, shell.results())[0]
    assert (run.data.params["workload.label"], client.get_experiment(run.info.experiment_id).name) == (
        label,
        experiment,
    )
    assert run.data.metrics["odd_ _key_/_"] == 1
    assert [point.step for point in client.get_metric_history(run.info.run_id, "curve")] == [0, 1, 2]


@pytest.mark.usefixtures("ready_store")
@pytest.mark.slow
def test_namesakes_are_told_apart_and_other_stores_are_named(shell, call, refused):
    sweep = (*ACTING, "plots=false", "-m", "workload.size=1,2")
    name = "it's a long 100% name"
    for parent in "ab":
        call(*sweep, f'hydra.sweep.dir="{parent}/{name}"')
    client = mlflow_client(shell.folder)

    def names(folder):
        results = shell.results(f"{folder}/{name}")
        return [run.info.run_name for run in (client.get_run(results["mlflow_run_id"]), *child_runs(client, results))]

    first = [f"it's a… name · acting by size ({name})", "it's a… name · size=1", "it's a… name · size=2"]
    second = [text.replace(" · ", " #2 · ") for text in first]
    call("resume", f"b/{name}")
    assert (names("a"), names("b")) == (first, second)

    old = shell.results(f"a/{name}")  # as it was logged before studies had labels
    client.delete_tag(old["mlflow_run_id"], "study")
    client.update_run(old["mlflow_run_id"], name="acting by size")
    client.update_run(old["cases"][0]["mlflow_run_id"], name="size=1")
    call("resume", f"a/{name}")
    assert names("a") == first

    call(*ACTING, "plots=false", "tracking.uri=other.db", "hydra.run.dir=elsewhere")
    assert re.search(r"different MLflow stores.*/mlflow\.db and .*/other\.db", refused("ui", f"a/{name}", "elsewhere"))


@pytest.mark.usefixtures("ready_store")
@pytest.mark.slow
def test_a_description_has_failures_first_and_says_what_it_leaves_out(shell, call):
    sleeps = [number / 10_000 for number in range(13)]
    points = [*({"sleep": sleep} for sleep in sleeps), {"act": "raises"}]
    shell.write("my_conf/sweep/long.yaml", f"x: workload.sleep\ncases: {points}\n")
    call(*ACTING, "plots=false", "sweep=long", "measure.lock=false", "hydra.run.dir=study", code=1)
    client, parent = mlflow_client(shell.folder), shell.results()["mlflow_run_id"]
    text = html.unescape(client.get_run(parent).data.tags["mlflow.note.content"])
    assert "act=raises" in text.splitlines()[0]
    assert text.count("ZeroDivisionError") == text.splitlines()[0].count("ZeroDivisionError") == 1
    assert "Every timed case: Timed without taking turns" in text
    assert "12 of 13 timed cases" in text
    assert len(re.findall(r"^\|acting", text, re.MULTILINE)) == 12
    curve = client.get_metric_history(parent, "time_ms/total by sleep")
    assert "stands for sleep, in units of 0.0001" in text
    assert sorted(point.step for point in curve) == list(range(13))


@pytest.mark.usefixtures("ready_store")
def test_every_saved_case_is_logged_after_fail_fast(shell, call):
    sweep = ("-m", "workload.act=raises", "workload.size=1,2", "fail_fast=true", "hydra.sweep.dir=study")
    assert "not usable" not in call(*ACTING, "plots=false", *sweep, code=1)
    results = shell.results()
    assert len(child_runs(mlflow_client(shell.folder), results)) == len(results["cases"]) > 0


@pytest.mark.parametrize(
    ("values", "steps", "words"),
    [
        ([1, 2, 800], [1, 2, 800], ""),
        ([-10.0, 0.0, 20.0], [-10, 0, 20], ""),
        ([0, 0.1, 0.5], [0, 1, 5], "in units of 0.1"),
        ([1e-6, 2.5e-4, 1], [1, 250, 1_000_000], "in units of 1e-06"),
        (["1x8x8", "3x32x64"], [8, 64], ""),
        (["1x8x8", "3x8x8"], None, None),
        (["fock", "unbunched"], None, None),
        ([None, 1, 2], None, None),
        ([1e-30, 1], None, None),
        ([1, float("inf")], None, None),
    ],
)
def test_steps_keep_the_proportions_of_an_axis_or_there_is_no_scale(values, steps, words):
    scale = scale_of("workload.x", values)
    assert ((list(scale.steps.values()), scale.words) if scale else (None, None)) == (steps, words)


def test_a_cut_keeps_winners_ends_and_partners_and_is_said():
    assert best_of({"a": 9, "b": 1}, 2) == (["a", "b"], "")
    assert best_of({"a": 9, "b": 1.1, "c": 1, "d": 3, "e": 1}, 3).ids == ["b", "c", "e"]
    assert best_of(dict.fromkeys("abcde", 1), 3) == (["a", "c", "e"], "3 of 5 timed cases: spread over the sweep")
    ids, cut = whole_groups([["c", "gone"], ["a1", "a2"], ["b1", "b2"]], ["c", "b1", "b2", "a1", "a2"], 3)
    assert (ids, cut.split(":")[0]) == (["a1", "a2"], "2 of 5 cases")


@pytest.mark.slow
def test_any_folder_name_a_move_and_a_deleted_experiment(shell, tmp_path, call, study):
    shell.folder = shell.folder.rename(tmp_path / "my%20study %25?a=b#é")
    old = study(*ACTING, "plots=false")
    shell.folder = shell.folder.rename(tmp_path / "moved%2Fhere?key=#1")
    pasted = {"MLFLOW_TRACKING_URI": f"sqlite:///{shell.folder}/mlflow.db"}
    new = shell.study(*ACTING, "plots=false", name="second", env=pasted)
    assert "0 regressions" in call("compare", old["mlflow_run_id"], new["mlflow_run_id"], "--threshold", "900%")
    with shell.started("ui", "study", "--port", port := free_port(), env={"PYTHONUNBUFFERED": "1"}) as ui:
        assert any(old["mlflow_run_id"] in line for line in ui.stdout)
        page = f"http://127.0.0.1:{port}/get-artifact?path=report.html&run_uuid={old['mlflow_run_id']}"
        with urllib.request.urlopen(page) as answer:
            assert answer.read() == (shell.folder / "study/report.html").read_bytes()
    assert [path for path in tmp_path.iterdir() if path.name != "timing.lock"] == [shell.folder]
    client = mlflow_client(URL.create("sqlite", database=f"{shell.folder}/mlflow.db").render_as_string())
    client.delete_experiment(client.get_experiment_by_name("lumibench").experiment_id)
    call("resume", "study")
    refilled = client.get_run(shell.results()["mlflow_run_id"])
    assert client.get_experiment(refilled.info.experiment_id).name == "lumibench (2)"
    assert len(child_runs(client, shell.results())) == 1


@pytest.mark.usefixtures("ready_store")
def test_names_that_mlflow_would_merge_are_all_kept(shell, study):
    names = ["share>0.5", "share<0.5", "share_0.5", "time_ms/total", "time_over_fastest", "x" * 300, "x" * 301]
    source = f"""
from mine import Acting
class Named(Acting):
    def metrics(self):
        return {{name: 100 + place for place, name in enumerate({names})}}
"""
    shell.write("named.py", source)
    shell.write("my_conf/workload/named.yaml", "_target_: named.Named\nlabel: plain\n")
    results = study(*MINE, "workload=named", "measure=quick", "plots=false", "-m", "workload.label='a/b','a b'")
    client = mlflow_client(shell.folder)
    metrics = child_runs(client, results)[0].data.metrics
    keys = ["share_gt_0.5", "share_lt_0.5", "share_0.5", "metrics.time_ms/total", "metrics.time_over_fastest"]
    assert [metrics[key] for key in keys] == [100, 101, 102, 103, 104]
    assert sorted(value for key, value in metrics.items() if key.startswith("xxx")) == [105, 106]
    assert metrics["time_ms/total"] == pytest.approx(1000 * results["cases"][0]["total"]["median_s"])


@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg"])
@pytest.mark.parametrize("silent", [False, True])
@pytest.mark.slow
def test_a_server_that_is_down_costs_seconds_and_no_secret_is_stored(shell, scheme, silent):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        uri = f"{scheme}://ada:{PASSWORD}@127.0.0.1:{listener.getsockname()[1] if silent else free_port()}"
        arguments = (*ACTING, "plots=false", f"tracking.uri='{uri}'", "hydra.run.dir=study")
        with shell.started(*arguments, env={"MLFLOW_TRACKING_TOKEN": PASSWORD}) as process:
            output = process.communicate(timeout=60)[0]
    assert (process.returncode, output.count("is not usable")) == (0, 1)
    assert shell.results()["cases"][0]["status"] == "ok"
    assert_no_secret(shell, output)


@pytest.mark.parametrize(
    ("missing", "override", "advice"),
    [
        (("mlflow", "sqlalchemy"), "tracking.enabled=false", []),
        (("mlflow", "sqlalchemy"), "tracking.uri=sqlite:///mine.db", ["mlflow"]),
        (("psycopg",), "tracking.uri=postgresql+psycopg://127.0.0.1/runs", ["'psycopg[binary]'"]),
    ],
)
def test_a_missing_library_is_named_and_costs_only_the_logging(shell, missing, override, advice):
    output = shell.run(*ACTING, "plots=false", override, env=without(shell, *missing))
    assert re.findall(r"pip\s+install\s+([^)]+)", output) == advice


@pytest.mark.usefixtures("ready_store")
@pytest.mark.slow
def test_failed_uploads_stop_nothing_else_and_resume_repairs_them(shell, call):
    shell.write("mlartifacts", "a file, where a folder is needed")
    arguments = (*ACTING, "plots=false", "profile=true", "-m", "workload.size=1,2", "hydra.sweep.dir=study")
    assert " ".join(call(*arguments).split()).count("did not take every file") == 1
    client, results = mlflow_client(shell.folder), shell.results()
    children = child_runs(client, results)
    assert [run.info.status for run in (client.get_run(results["mlflow_run_id"]), *children)] == ["FINISHED"] * 3
    assert all("time_ms/total" in run.data.metrics for run in children)
    (shell.folder / "mlartifacts").unlink()
    assert "warning" not in call("resume", "study")
    assert all("profile.txt" in file_names(client, run.info.run_id) for run in children)
    assert "report.html" in file_names(client, results["mlflow_run_id"])
    assert not any("lumibench.files_missing" in run.data.tags for run in child_runs(client, results))

    client.create_experiment("bucket", "s3://bucket/runs")
    nowhere = {"MLFLOW_S3_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}
    output = shell.run(
        "resume", "study", "tracking.experiment=bucket", env=without(shell, "boto3", "botocore") | nowhere
    )
    assert "pip install boto3" in " ".join(output.split())


@pytest.mark.usefixtures("ready_store")
@pytest.mark.slow
def test_ctrl_c_inside_a_query_ends_the_run_as_killed(shell):
    """The signal comes while a query has a row left to fetch, and so holds SQLite's lock."""
    source = """
import os, signal, sqlite3.dbapi2, time
class Cursor(sqlite3.Cursor):
    def execute(self, statement, *values):
        super().execute(statement, *values)
        reads_a_run = statement.startswith("SELECT runs.")
        if reads_a_run and os.path.exists("calls.log") and not os.path.exists("sent"):
            open("sent", "w").close()
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.2)
class Connection(sqlite3.Connection):
    def cursor(self):
        return super().cursor(Cursor)
sqlite3.dbapi2.connect = lambda *arguments, **options: Connection(*arguments, **options)
"""
    arguments = (*ACTING, "plots=false", "-m", "workload.size=1,2", "hydra.sweep.dir=study")
    output = shell.run(*arguments, env=hooked(shell, source), code=130)
    assert time.time() - (shell.folder / "sent").stat().st_mtime < 15  # SQLite waits 20 s for a lock
    assert not re.search("locked|not usable", output)
    client, results = mlflow_client(shell.folder), shell.results()
    assert client.get_run(results["mlflow_run_id"]).info.status == "KILLED"
    assert [run.info.status for run in child_runs(client, results)] == ["FINISHED"]


@pytest.fixture
def postgres():
    """The address of a real server on loopback, where `ada` has PASSWORD."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not (initdb and find_spec("psycopg")):
        assert not os.environ.get("LUMIBENCH_FULL_TESTS")
        pytest.skip("needs PostgreSQL and psycopg")
    programs, port = Path(initdb).resolve().parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # which the server refuses to be
            options["user"] = "nobody"
            shutil.chown(folder, "nobody")
        Path(folder, "password").write_text(PASSWORD)
        subprocess.run([programs / "initdb", "-N", "-Uada", "-Apassword", "--pwfile=password", "data"], **options)
        settings = f"-F -h 127.0.0.1 -p {port} -k ''"
        subprocess.run([programs / "pg_ctl", "start", "-D", "data", "-l", "log", "-o", settings], **options)
        try:
            yield f"127.0.0.1:{port}/postgres"
        finally:
            subprocess.run([programs / "pg_ctl", "stop", "-D", "data", "-m", "immediate"], **options)


@pytest.mark.slow
def test_postgresql_keeps_its_files_in_our_cache_and_its_password_is_asked_for_again(shell, postgres, tmp_path):
    uri, cache = f"postgresql://ada:{PASSWORD}@{postgres}", {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    before = set(os.listdir(shell.folder))
    output = shell.run(*ACTING, "plots=false", f"tracking.uri='{uri}'", "hydra.run.dir=study", env=cache)
    assert "not usable" not in output
    assert set(os.listdir(shell.folder)) - before <= {"study", "calls.log", "__pycache__"}
    assert (
        tmp_path / "cache/lumibench/mlartifacts" / shell.results()["mlflow_run_id"] / "artifacts/report.html"
    ).exists()
    assert "give them again in tracking.uri=URI" in " ".join(shell.run("resume", "study").split())
    assert "give them again in --tracking-uri URI" in shell.run("ui", "study", code=2)
    output += shell.run("resume", "study", env=cache | {"MLFLOW_TRACKING_URI": uri})
    assert "not usable" not in output
    assert_no_secret(shell, output)


@pytest.mark.slow
def test_a_real_server_is_filled_later_and_by_a_multirun_and_cannot_hold_up_ctrl_c(shell, tmp_path):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    late = shell.study(*ACTING, "plots=false", f"tracking.uri={uri}", name="late")
    assert late["mlflow_run_id"] is None

    def answers():
        with suppress(OSError), urllib.request.urlopen(f"{uri}/health"):
            return True

    command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    command += ["--host", "127.0.0.1", "--backend-store-uri", "sqlite:///server.db"]
    variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    silence = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with process_group(command, cwd=tmp_path, env=variables, **silence) as server:
        wait_for(answers)
        printed = shell.run("resume", "late")
        assert f"{uri}/#/experiments/1/runs/{shell.results('late')['mlflow_run_id']}?" in printed
        results = shell.study(*ACTING, "-m", "workload.size=1,2", env={"MLFLOW_TRACKING_URI": uri})
        client = mlflow_client(uri)
        assert [len(child_runs(client, study)) for study in (shell.results("late"), results)] == [1, 2]
        compared = re.search("Compare: (.*)", shell.run("ui", "study"))[1]
        assert re.findall("%22([0-9a-f]{32})", compared) == [case["mlflow_run_id"] for case in results["cases"]]
        plot = client.download_artifacts(results["mlflow_run_id"], "plots/total_time.png", str(tmp_path))
        assert Path(plot).read_bytes().startswith(b"\x89PNG")
        with shell.started(*ACTING, "plots=false", "workload.act=hangs", f"tracking.uri={uri}") as process:
            wait_for((shell.folder / "hanging").exists)
            os.killpg(server.pid, signal.SIGSTOP)
            process.send_signal(signal.SIGINT)
            assert "does not answer" in " ".join(process.communicate(timeout=18)[0].split())
        assert process.returncode == 130
    assert not (shell.folder / "mlflow.db").exists()


@pytest.mark.slow
def test_a_local_study_uses_no_network(shell):
    source = """
import os, sys
os.environ.pop("MLFLOW_DISABLE_TELEMETRY", None)
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and open("network", "a"))
"""
    assert shell.study(*ACTING, "plots=false", env=hooked(shell, source))["mlflow_run_id"]
    assert not (shell.folder / "network").exists()
