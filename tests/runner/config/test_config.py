import os
import subprocess
import sys

import pytest
from helpers import MINE, ROOT, WORKLOADS, column

from runner.config.composer import Composer
from runner.config.expansion import Expander
from runner.config.planning import make_plan

PAIRS = (ROOT / "tests/user/my_conf/sweep/pairs.yaml").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("workload.photons=0", "workload.photons must be at least 1"),
        ("sweep=heads workload.photons=0", "workload.photons must be at least 1"),
        ("workload.heads=3", "heads=3 cannot share the 16 pixels"),
        ("workload.latent_dim=21", "latent_dim=21 needs a mode"),
        ("workload.photons=21", "photons=21 need a mode each"),
        ("workload=interferometer workload.photons=5", "holds at most 4"),
        ("backend=numpi", "Did you mean numpy?"),
        ("workload.head=2", "Did you mean workload.heads?"),
        ("heads=2", "workload.heads"),
        ("+workload.colour=red", "not a field"),
        ("workload.modes=many", "must be a whole number"),
        ("workload.modes=2.5", "must be a whole number"),
        ("workload.modes=true", "must be a whole number"),
        ("workload.space=dual", "one of fock, unbunched"),
        ("workload.image_shape=4x0", "image_shape must be"),
        ("workload=cdp workload.damping=nan", "must be a number"),
        ("workload=ptychography workload.scans=900", "outside the object"),
        ("backend.planner=patient", "needs backend=fftw"),
        ("workload=cdp sweep=planner backend=numpy", "needs backend=fftw"),
        ("backend=fftw backend.planner=quick", "planner must be one of"),
        ("backend.threads=0", "backend.threads must be"),
        ("measure.timeout=-1", "measure.timeout must be"),
        ("seed=-1", "seed must be"),
        ("profile=maybe", "true or false"),
        ("tracking=off", "group of keys"),
        ("tracking.uri=file:./mlruns", "sqlite:///mlflow.db"),
        ("workload=cdp sweep=heads", "It fits: qgan"),
        ("workload.heads=1,2", "--multirun"),
        ("-m seed=range(1000000000)", "limit of 20,000"),
        ("-m seed=range(200) workload=interferometer sweep=capacity", "limit of 20,000"),
        ("--config-dir nowhere", "does not exist"),
        ("--fast", "--help"),
        ("compair", "Did you mean compare?"),
        ("workload.input=données.npz", "\"workload.input='données.npz'\""),
    ],
)
def test_mistakes_get_one_clear_message(refused, line, cause):
    assert cause in refused(*line.split())


@pytest.mark.parametrize("shape", ["1x4x4", "[1,4,4]", "4x4", "1X4X4", "[4,4]", "4"])
def test_shapes(plan, shape):
    assert column(plan(f"workload.image_shape={shape}"), "workload.image_shape") == ["1x4x4"]


@pytest.mark.slow
def test_every_shipped_sweep_plans_for_every_workload_that_it_fits():
    composer = Composer()
    counts = {
        (sweep, workload): [
            case["skip"] for case in make_plan(composer, [f"workload={workload}", f"sweep={sweep}"]).cases
        ]
        for sweep in composer.options("sweep")
        for workload in Expander(composer).fitting_workloads(sweep)
    }
    assert all(skips.count(None) for skips in counts.values())
    assert {workload for sweep, workload in counts if sweep == "backends"} == set(composer.options("workload"))
    expected = {("batch", "qgan"): 16, ("photons", "interferometer"): 24, ("capacity", "interferometer"): 144}
    expected |= {
        ("space", "qgan"): 10,
        ("published", "qgan"): 5,
        ("size", "vector_sum"): 70,
        ("wide", "interferometer"): 21,
    }
    assert {key: counts[key].count(None) for key in expected} == expected


def test_yaml_defaults_are_the_classes_defaults(plan):
    for name, kind in WORKLOADS.items():
        fields = {key: value for key, value in plan(f"workload={name}").config["workload"].items() if key != "_target_"}
        assert kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}) == kind()


def test_the_command_line_beats_fixed_values_and_pins_axes(plan):
    assert column(plan("sweep=photons", "workload.modes=10"), "workload.modes") == [10] * 8
    assert column(plan("sweep=heads", "workload.heads=16"), "workload.heads") == [16]
    assert column(plan("sweep=batch", "workload.photons=5"), "workload.modes") == [10] * 4
    assert column(plan("sweep=batch", "workload.modes=9"), "workload.modes") == [9] * 16
    assert column(plan("sweep=space", "workload.modes=16"), "workload.photons") == [6, 6]
    assert column(plan("workload=cdp", "sweep=published", "backend=torch"), "backend") == ["torch"]


def test_a_multirun_crosses_jobs_and_sweeps(plan):
    made = plan("backend=numpy,fftw", "backend.planner=FFTW_PATIENT", "sweep=heads", multirun=True)
    assert column(made, "backend.planner") == [None] * 4 + ["patient"] * 4
    assert (made.axes, made.x_axis) == (["backend", "workload.heads"], "workload.heads")
    assert [case["job"] for case in made.cases] == [0] * 4 + [1] * 4
    assert len(plan("sweep=heads,image_shape", multirun=True).cases) == 6
    assert (
        column(plan("backend=numpy,fftw", "backend.planner=estimate,measure", multirun=True), "backend").count("numpy")
        == 1
    )
    assert plan("workload.batch=1,2,3", "workload.space=fock,unbunched", multirun=True).x_axis == "workload.batch"


def test_a_dry_run_lists_cases_skips_and_memory(call):
    output = call("workload.heads=2,3", "-m", "dry_run=true", "workload.batch=8,100000000")
    assert "4 cases: 1 would run, 3 skipped" in output
    assert all(text in output for text in ("MiB", "cannot share", "more than the"))
    assert not os.path.exists("multirun")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("own.yml", PAIRS),
        ("own.yaml", "\ufeff" + PAIRS.replace("\n", "\r\n\r\n")),
        ("own.yaml", PAIRS.encode("utf-16")),
        ("own.yaml", ("# Größe\n" + PAIRS).encode("cp1252")),
        ("own.yaml", PAIRS.replace("cross", "Cross").replace("fock", "Fock").replace("workload.", "")),
        ("own.yaml", "\ufeff# @package _global_\nsweep:\n" + "".join(f"  {line}\n" for line in PAIRS.splitlines())),
        ("heads.yaml", PAIRS),
    ],
)
def test_sweep_files_as_people_save_them(plan, shell, name, content):
    shell.write(f"my_conf/sweep/{name}", content)
    made = plan(f"sweep={name.split('.')[0]}")
    assert column(made, "workload.modes") == [4, 4, 6, 6]
    assert column(made, "workload.space") == ["fock", "unbunched"] * 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("cross:\n\theads: [1, 2]\n", "bad.yaml, line 2: YAML allows no tab"),
        ("cross:\n  heads: [1, 2\n", "bad.yaml, line 3"),
        ("cross:\n  heads: [1]\n  heads: [2]\n", "duplicate key"),
        ("", "the file is empty"),
        ("just a title\n", "key: value"),
        ("heads: [1, 2]\n", "axes go under 'cross'"),
        ("cross:\n  heads: 1; 2\n", "must be a list"),
        ("cross:\n  heads: [1; 2]\n", "whole number"),
        ("cross:\n  haeds: [1]\n", "Did you mean workload.heads?"),
        ("zip:\n  heads: [1, 2]\n  batch: [1]\n", "equally long"),
        ("derive:\n  modes: 2 * fotons\n", "no field workload.fotons"),
        ("derive:\n  modes: open('x')\n", "not arithmetic"),
        ("derive:\n  modes: 9 ** 9 ** 9\n", "cannot work out"),
        ("cross:\n  heads: [1]\nwhere: heads > 1\n", "leaves no case"),
        ("# @package _global_\nhydra:\n  sweeper:\n    params:\n      seed: 1,2\n", "under 'cross:'"),
    ],
)
def test_bad_sweep_files_name_their_cause(refused, shell, content, cause):
    shell.write("my_conf/sweep/bad.yaml", content)
    assert cause in refused(*MINE, "sweep=bad")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("_target_: mein.Sort\nsize: 3\n", "needs the module mein"),
        ("_target_: mine.Sorted\n", "no Sorted in"),
        ("_target_: mine.Sort\n", "size is missing"),
        ("_target_: mine.Sort\nsize: big\n", "workload.size must be a whole number"),
        ("size: 3\n", "_target_ must name a class"),
        ("_target_: broken.Sort\n", "SyntaxError"),
    ],
)
def test_bad_workload_files_name_their_cause(refused, shell, content, cause):
    shell.write("broken.py", "def (")
    shell.write("my_conf/workload/bad.yaml", content)
    assert cause in refused(*MINE, "workload=bad")


def test_hydras_flags(call):
    assert "heads: 4" in call("workload.heads=4", "--cfg", "job", "seed=1")
    assert "folder://" in call("--info", "searchpath")
    assert "--multirun" in call("--hydra-help")
    assert "lumibench measures" in call("workload=cdp", "--help")


def test_a_users_modules_hide_nothing_or_are_named(shell):
    for name in ("conf.py", "numba.py"):
        shell.write(name, "raise SystemExit('the wrong module was imported')")
    arguments = ("workload=vector_sum", "measure=quick", "tracking.enabled=false", "plots=false")
    assert shell.study(*arguments)["cases"][0]["verified"]
    shell.write("backends.py", "")
    assert str(shell.folder / "backends.py") in shell.run(*arguments, code=2)


@pytest.mark.parametrize(
    ("line", "also"),
    [
        ("--help", "hydra numpy"),
        ("list", "mlflow matplotlib"),
        pytest.param("dry_run=true sweep=backends", "mlflow matplotlib", marks=pytest.mark.slow),  # it probes for GPUs
        ("workload.photons=0", "mlflow matplotlib"),
        ("workload=vector_sum measure=quick tracking.enabled=false plots=false", "mlflow matplotlib pyfftw"),
    ],
)
def test_the_parent_imports_nothing_heavy(shell, line, also):
    script = "import sys, runner.cli as c; c.main(sys.argv[1:]); print('\\n', *sys.modules)"
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", script, *line.split()]
    output = subprocess.run(command, cwd=shell.folder, env=variables, capture_output=True, text=True, check=True).stdout
    assert not {"torch", "cupy", "numba", "sqlalchemy", *also.split()} & set(output.splitlines()[-1].split())


def test_hydras_private_parts_are_used_in_one_module():
    sources = (path for package in ("runner", "workloads", "backends") for path in (ROOT / package).rglob("*.py"))
    assert [str(path.relative_to(ROOT)) for path in sources if "hydra._internal" in path.read_text()] == [
        "runner/config/composer.py"
    ]


def test_the_import_rules():
    command = [os.path.join(os.path.dirname(sys.executable), "lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
