"""Each side runs its own code, or there is no verdict. These projects need no build."""

import json
import shutil
import sysconfig

import pytest
from projects import BENCH, Project, c_sleeper, sleeper

EXTENSION = "mylib/_core" + sysconfig.get_config_var("EXT_SUFFIX")
needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project", variables={"XDG_CACHE_HOME": str(tmp_path / "cache")})
    project.commit({"bench.py": BENCH, "mylib/__init__.py": sleeper(1), ".gitignore": "*.so\n_version.py\n"})
    return project


def test_a_copy_on_the_path_stands_in_for_neither_side_and_libraries_are_not_hidden(project, tmp_path):
    uses_libraries = BENCH + "import queue, numpy.fft, yaml\nassert numpy.fft.fft and yaml.dump and queue.Queue\n"
    namesakes = dict.fromkeys(("queue.py", "yaml.py", "numpy/fft.py"), "raise SystemExit")
    project.commit({"bench.py": uses_libraries} | namesakes)
    Project(tmp_path / "site").write({"mylib/__init__.py": sleeper(9), "mylib/extra.py": ""})
    project.variables["PYTHONPATH"] = f"{project.environment()['PYTHONPATH']}:{tmp_path / 'site'}"
    project.write({"mylib/__init__.py": sleeper(2)})
    project.gate()
    assert project.ran() == [1, 2]
    assert [set(case["loaded"]["files"]) for case in project.results()["cases"]] == [
        {"bench.py", "mylib/__init__.py"}
    ] * 2


@pytest.mark.slow
def test_child_processes_see_their_side_and_scripts_are_named_as_not_compared(project):
    bench = """
        import subprocess, sys

        def time_it():
            subprocess.run(["sh", "job.sh"], check=True)
            return {"ms": int(subprocess.check_output([sys.executable, "-c", "import mylib; print(mylib.work())"]))}
    """
    project.commit({"bench.py": bench, "job.sh": "true"})
    project.write({"mylib/__init__.py": sleeper(2), "job.sh": ":", "mylib/unused.py": ""})
    assert "not compared: job.sh, mylib/unused.py." in project.gate("measure.samples=1").stdout
    assert project.ran() == [1, 2]
    assert not list(project.folder.rglob("__pycache__"))


@pytest.mark.slow
def test_a_file_that_is_loaded_from_the_other_side_ends_the_gate_and_the_axis(project):
    bench = """
        import importlib.util

        def time_it():
            spec = importlib.util.spec_from_file_location("by_path", "mylib/__init__.py")
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
    """
    project.commit({"bench.py": bench})
    message = project.refusal()
    assert f"loaded {project.folder}/mylib/__init__.py, which belongs to the working tree" in message
    words = ("-m", "workload=bench.time_it", "revision=main,null", "measure=quick", "tracking.enabled=false")
    assert "belongs to the working tree" in project.run(*words, "plots=false", code=2).stderr


@needs_gcc
@pytest.mark.parametrize("imports_late", [False, True])
@pytest.mark.slow
def test_an_extension_that_only_one_side_has(project, imports_late):
    fallback = "try:\n    from mylib._core import work\nexcept ImportError:\n    work = lambda: 0\n"
    late = "def time_it():\n    import mylib\n    return {'ms': mylib.work()}\n"
    project.commit({"mylib/__init__.py": fallback, "core.c": c_sleeper(1), "bench.py": late if imports_late else BENCH})
    project.compile("core.c", EXTENSION)
    assert f"{EXTENSION} was loaded by the working tree" in project.refusal()
    assert "the sides share" in project.gate("build=false").stdout
    assert project.ran() == [1, 1]
    project.write({"core.c": c_sleeper(2)})
    assert "core.c differs between them" in project.refusal("build=false")


@needs_gcc
@pytest.mark.slow
def test_an_extension_that_the_change_adds_is_no_fault(project):
    project.write({"mylib/__init__.py": "from mylib._core import work\n", "core.c": c_sleeper(2)})
    project.compile("core.c", EXTENSION)
    project.gate()
    assert project.ran() == [1, 2]


@needs_gcc
def test_a_library_that_ctypes_loads_from_the_working_tree(project):
    loads = "import ctypes\nwork = ctypes.CDLL('./libwork.so').work\n"
    project.commit({"mylib/__init__.py": loads, "work.c": "int work(void) { return 1; }"})
    project.compile("work.c", "libwork.so")
    assert "libwork.so, which belongs to the working tree" in project.refusal()


@pytest.mark.slow
def test_an_ignored_module_is_copied_and_a_new_one_is_not(project):
    project.commit({"mylib/__init__.py": "from . import _version\n" + sleeper(1)})
    project.write({"mylib/_version.py": ""})
    assert "Git ignores mylib/_version.py" in project.gate().stdout
    project.commit({"mylib/__init__.py": "def work():\n    from . import fast\n"})
    project.write({"mylib/fast.py": ""})
    assert "mylib/fast.py is new or untracked" in project.refusal()


def test_a_change_may_bring_its_own_benchmark(project):
    project.write({"mylib/__init__.py": sleeper(2), "speed/__init__.py": "", "speed/new.py": BENCH})
    project.write({"conf/workload/new.yaml": "_target_: speed.new.time_it\n"})
    printed = project.gate("--config-dir", "conf", workload="new").stdout
    assert "from the working tree: conf/workload/new.yaml, speed/__init__.py, speed/new.py." in printed
    assert "not compared" not in printed
    assert project.ran() == [1, 2]


@pytest.mark.slow
def test_a_new_function_in_an_old_file_needs_the_rest_to_be_unchanged(project):
    added = "\nimport math\n\ndef again():\n    return {'ms': math.floor(work())}\n\nagain.presentation = {}\n"
    project.write({"mylib/__init__.py": sleeper(1) + added})
    assert "both sides timed the same code" in project.gate(workload="mylib.again").stdout
    for rest in (sleeper(2), sleeper(1) + "work = print\n", sleeper(1) + "time.sleep = print\n"):
        project.write({"mylib/__init__.py": rest + added})
        assert "Move the benchmark to a file of its own" in project.refusal(workload="mylib.again")


@pytest.mark.slow
def test_a_file_that_changes_between_sets_gives_no_verdict(project):
    bench = BENCH + "\nif 'checkouts' not in __file__:\n    print('#', file=open(mylib.__file__, 'a'), flush=True)\n"
    project.commit({"bench.py": bench})
    assert "mylib/__init__.py has changed since" in project.refusal(sets=2)


@pytest.mark.slow
def test_numba_never_runs_an_old_kernel(project):
    inner = "import numba\n@numba.njit(cache=True)\ndef inner():\n    return {}\n"
    outer = "import numba\nfrom mylib.inner import inner\n@numba.njit(cache=True)\ndef work():\n    return inner()\n"
    project.commit({"mylib/__init__.py": outer, "mylib/inner.py": inner.format(1)})
    project.gate()
    project.write({"mylib/inner.py": inner.format(2)})
    project.gate()
    assert project.ran() == [1, 2]
    assert not list(project.folder.rglob("__pycache__"))


def test_a_package_named_like_one_of_ours(project):
    project.commit({"workloads/__init__.py": "", "workloads/speed.py": BENCH})
    assert "hidden by lumibench's own package 'workloads'" in project.refusal(workload="workloads.speed.time_it")


def test_gits_own_cause_and_cure_are_shown(project):
    project.variables |= {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_GLOBAL": "/dev/null"}
    project.variables["GIT_CONFIG_NOSYSTEM"] = "1"
    assert project.refusal().endswith(f"git config --global --add safe.directory {project.folder}")


@pytest.mark.slow
def test_a_dry_run_reads_only_the_ends_of_a_range_and_a_vast_one_is_refused(project, tmp_path):
    commit = "commit refs/heads/main\ncommitter a <a@b.c> 0 +0000\ndata 0\n"
    stream = tmp_path / "stream"
    stream.write_text(f"{commit}from refs/heads/main^0\n{commit * 1000}")
    project.call("sh", "-c", f"git fast-import --quiet < {stream}")
    words = ("workload=bench.time_it", "dry_run=true")
    assert "51 would run" in project.run(*words, "revision=main~50..main").stdout
    assert len(list(tmp_path.glob("cache/lumibench/checkouts/*"))) == 2
    assert "the limit is 1,000" in project.run(*words, "revision=main~1000..main", code=2).stderr


@pytest.mark.slow
def test_a_slower_case_gives_its_reason_and_so_does_its_resumed_gate(project):
    bench = """
        import numpy, time, mylib

        def time_it(phase):
            [time.sleep(0.05 * ("checkouts" not in __file__)) for _ in "a"]  # outside any phase, so it is no reason
            with phase("wait"):
                time.sleep(0.001)
            with phase("call"):
                ms = mylib.work()
            return {"ms": ms, "same": 0.3 + ms * 1e-12, "ramp": numpy.arange(ms, 99.0), "ones": numpy.ones(9)}
    """
    project.commit({"bench.py": bench})
    project.write(
        {"mylib/__init__.py": sleeper(20).replace("time.sleep(20 / 1000)", "[time.sleep(0.02) for _ in 'a']")}
    )
    printed = project.gate("--markdown", sets=4, code=1).stdout.replace("\\", "")
    assert "The phase that gained most is call: 1." in printed
    assert "functions gained most: work (mylib/__init__.py): " in printed and "mostly in time.sleep" in printed
    assert "differ beyond rounding in the output ramp, the metric ms (1 → 20)." in printed
    assert [len(case["processes"]) for case in project.results()["cases"]] == [4, 4]

    (project.studies[-1] / "records/00001.json").unlink()
    resumed = project.run("resume", str(project.studies[-1]), code=1)
    assert resumed.stdout.startswith("| case") and "| slower |" in resumed.stdout
    assert all(case["relative"]["paired"] for case in project.results()["cases"])


@pytest.mark.slow
def test_a_gate_that_the_second_release_left_unfinished_gets_its_verdict(project):
    project.gate("--json", "--strict", code=1)
    path = project.studies[-1] / "plan.json"
    plan = json.loads(path.read_text())
    del plan["gate"]
    plan["schema_version"] = 2
    for case in plan["cases"]:
        del case["side"]
    path.write_text(json.dumps(plan))
    (project.studies[-1] / "records/00000.json").unlink()
    verdict = json.loads(project.run("resume", str(project.studies[-1]), code=1).stdout)
    assert (verdict["threshold"], verdict["cases"][0]["verdict"]) == (0.5, "inconclusive")
