"""The cache of compiled kernels, seen from fresh processes, and the fingerprint that names its files."""

import importlib
import os
import re
import subprocess
import sys
import tomllib

import numba
import pytest
from helpers import ROOT
from packaging.requirements import Requirement

from backends import simd
from backends.fingerprint import fingerprint

SOURCES = {
    "far.py": """
import numpy as np
STEP, OFFSET, UNUSED = 1, 10, 7
SHAPE = (2, 3)
TABLE = np.array([5, 6])
""",
    "pairs.py": """
from typing import NamedTuple
class Pair(NamedTuple):
    low: int
    high: int
""",
    "near.py": """
from backends.jit import inline
from far import STEP
@inline
def helper(x):
    return x + STEP
""",
    "mine.py": """
import far
from backends.jit import inline, serial
from far import SHAPE, TABLE
from near import helper
@serial
def kernel(x):
    return defined_later(x) + far.OFFSET + SHAPE[1] + TABLE[0]
@inline
def defined_later(x):
    return helper(x)
@serial
def low(pair):
    return pair.low
""",
}
REPORT = "import mine; print(mine.kernel({}), 'loaded' if mine.kernel.stats.cache_hits else 'compiled')"


class Project:
    def __init__(self, folder):
        self.folder = folder
        for name, source in SOURCES.items():
            (folder / name).write_text(source)

    def edit(self, name, old, new):
        assert old in SOURCES[name]
        (self.folder / name).write_text(SOURCES[name].replace(old, new))

    def start(self, script, **variables):
        inherited = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
        variables = inherited | {"PYTHONPATH": str(ROOT)} | variables
        command = [sys.executable, "-c", "import backends.jit, sys; sys.dont_write_bytecode = True\n" + script]
        return subprocess.Popen(command, cwd=self.folder, env=variables, stdout=subprocess.PIPE, text=True)

    def run(self, script=REPORT.format(100), **variables):  # noqa: B008
        return self.start(script, **variables).communicate()[0].strip()

    def cached(self):
        return sorted((self.folder / "__pycache__").iterdir())


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_kernel_is_loaded_until_what_it_inlines_changes(project):
    assert project.run() == "119 compiled"
    assert project.run() == "119 loaded"
    project.edit("far.py", "= 1, 10", "= 2, 10")
    assert project.run() == "120 compiled"
    project.edit("mine.py", "+ TABLE[0]", "- TABLE[0]")
    assert project.run() == "110 compiled"
    assert len(project.cached()) == 1, "files of the earlier source were left"


@pytest.mark.slow
def test_a_file_that_is_cut_short_is_replaced(project):
    project.run()
    (file,) = project.cached()
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2])
    assert project.run() == "119 compiled"
    assert project.run() == "119 loaded"


@pytest.mark.slow
def test_racing_writers_keep_each_signature_apart(project):
    """Each writer waits, with its kernel compiled, until all are about to save."""
    script = """
import os, time, mine
save = mine.kernel._cache.save_overload
def save_together(*arguments):
    open(f"ready.{os.getpid()}", "w").close()
    deadline = time.monotonic() + 120
    while sum(name.startswith("ready") for name in os.listdir()) < 3 and time.monotonic() < deadline:
        time.sleep(0.001)
    save(*arguments)
mine.kernel._cache.save_overload = save_together
"""
    writers = [project.start(script + REPORT.format(x)) for x in (100, 100, 0.5)]
    assert [writer.communicate()[0].split()[0] for writer in writers] == ["119", "119", "19.5"]
    both = "import mine; print(mine.kernel(100), mine.kernel(0.5), len(mine.kernel.stats.cache_hits))"
    assert project.run(both) == "119 19.5 2"
    assert len(project.cached()) == 2


@pytest.mark.slow
def test_kernels_run_where_no_folder_can_be_written(project):
    """A file stands in each folder's place, since permissions do not stop root."""
    blocked = project.folder / "__pycache__"
    blocked.touch()
    before = set(project.folder.iterdir())
    assert project.run(XDG_CACHE_HOME=str(blocked), HOME=str(blocked)) == "119 compiled"
    assert set(project.folder.iterdir()) == before


@pytest.mark.slow
def test_kernels_run_when_the_folder_fails_later(project):
    spoil = "import mine, os; os.rmdir('__pycache__'); open('__pycache__', 'w')\n"
    assert project.run(spoil + REPORT.format(100)) == "119 compiled"


def test_the_built_in_kernels_load_without_the_compiler(project):
    script = """
from backends.clock import one_off_costs
from backends.numpy_backend import NumpyBackend
from workloads import imaging, photonics, run_once, vector_sum
for workload in (photonics.QGAN(modes=7), imaging.Holography(image_shape=16), vector_sum.VectorSum(dim=9)):
    run_once(workload, NumpyBackend().open())
print(one_off_costs.seconds["compile_s"], "numba.np.linalg" in sys.modules)
"""
    project.run(script, PYTHONHASHSEED="1")
    assert project.run(script, PYTHONHASHSEED="2") == "0.0 False"


@pytest.fixture
def fingerprints(project, monkeypatch):
    """Imports the project anew, and returns the fingerprints of its two kernels."""
    monkeypatch.syspath_prepend(project.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def take():
        mine, pairs = importlib.import_module("mine"), importlib.import_module("pairs")
        found = fingerprint(mine.kernel), fingerprint(mine.low, numba.typeof((1.0, pairs.Pair(1, 2))))
        for name in SOURCES:
            del sys.modules[name.removesuffix(".py")]
        return found

    return take


@pytest.mark.parametrize(
    ("file", "old", "new", "changes"),
    [
        ("far.py", "1, 10, 7", "2, 10, 7", [True, False]),  # a constant of an imported helper
        ("far.py", "1, 10, 7", "1, 11, 7", [True, False]),  # an attribute of a module
        ("far.py", "1, 10, 7", "1, 10, 8", [False, False]),  # one that no kernel names
        ("far.py", "(2, 3)", "(2, 4)", [True, False]),
        ("far.py", "[5, 6]", "[4, 6]", [True, False]),
        ("near.py", "x + STEP", "x - STEP", [True, False]),
        ("pairs.py", "low: int\n    high", "high: int\n    low", [False, True]),  # the fields of an argument
    ],
)
def test_the_fingerprint_follows_what_a_kernel_names(project, fingerprints, file, old, new, changes):
    before = fingerprints()
    project.edit(file, old, new)
    assert [a != b for a, b in zip(before, fingerprints(), strict=True)] == changes


def test_the_fingerprint_covers_the_cache_line_and_the_compilers_options(monkeypatch):
    def width(array):
        return simd.lanes(simd.line(array))

    found = {fingerprint(numba.njit(width)), fingerprint(numba.njit(width, fastmath=True))}
    monkeypatch.setattr(simd, "CACHE_LINE", 128)
    assert len(found | {fingerprint(numba.njit(width))}) == 3


def test_two_modules_use_numbas_private_parts_and_its_version_is_bounded():
    """The runner's one redirects the cache of a user's kernels, also beside earlier revisions of `backends`."""
    sources = [path for folder in ("backends", "runner", "workloads") for path in (ROOT / folder).rglob("*.py")]
    users = [path.name for path in sources if re.search(r"\bnumba\.(core|np)\b|\b_nrt\b", path.read_text())]
    assert users == ["numba_internals.py", "numba_cache.py"]
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (bounds,) = (requirement.specifier for requirement in map(Requirement, declared) if requirement.name == "numba")
    assert numba.__version__ in bounds
    assert "99" not in bounds


def test_a_single_call_leaves_out_the_loading_of_a_cached_kernel(project):
    """Importing and loading are each made to take 100 s on the clock, and the work itself 1 s."""
    script = """
import backends.clock, mine, runner.worker.once as once
from backends import Backend
from runner.worker.logbook import Logbook
from runner.worker.memory import HighWater
now, load = [0.0], mine.kernel._cache.load_overload
backends.clock.perf_counter = once.perf_counter = lambda: now[0]
def load_slowly(*arguments):
    now[0] += 100
    return load(*arguments)
mine.kernel._cache.load_overload = load_slowly
def trial(phase):
    with phase("work"):
        with backends.clock.kernel_loading:
            now[0] += 100
            with backends.clock.one_off_costs("compile_s"):
                now[0] += 1000
        mine.kernel(100)
        now[0] += 1
call = once.SingleCall(trial, Backend(), Logbook(), HighWater(Backend()), profile=False)
call.warm_up()
call.sample_alone()
process, times = call.finish(0, {})
print(round(times["total"][0], 6), round(process["first_call_s"], 6), len(mine.kernel.stats.cache_hits))
"""
    project.run()
    assert project.run(script) == "1.0 1201.0 1"
