"""FFTW's wisdom: it is kept only on request, and no other file is written."""

import os

import pyfftw
import pytest
from helpers import QUIET

from backends.fftw_backend import FFTWBackend


@pytest.mark.slow
def test_planning_is_cold_unless_wisdom_is_asked_for(shell, study):
    def planning(name, *more):
        arguments = ("workload=holography", "workload.image_shape=96", "workload.iterations=1", "backend=fftw")
        (case,) = study(*QUIET, *arguments, "measure.processes=2", *more, name=name)["cases"]
        return [process["one_off"]["planning_s"] for process in case["processes"]], case["notes"]

    cold, _ = planning("cold")
    (_, warm), _ = planning("cached", "backend.wisdom=plans.wisdom")
    assert min(cold) > 5 * warm
    shell.write("notes.txt", "not wisdom")
    _, notes = planning("bad", "backend.wisdom=notes.txt")
    assert any("is not wisdom" in note for note in notes)
    assert (shell.folder / "notes.txt").read_text() == "not wisdom"


def plan_with(wisdom):
    FFTWBackend(threads=1, planner="estimate", wisdom=wisdom).open().fft_plan((6, 10), "complex64")


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


@pytest.mark.parametrize(
    ("wisdom", "cache_home", "written"),
    [
        (None, "", []),
        ("mine/plans", "", ["mine/plans"]),
        ("~/plans", "", ["home/plans"]),
        (True, "", ["home/.cache/lumibench/fftw.wisdom"]),
        (True, "relative", ["home/.cache/lumibench/fftw.wisdom"]),
        (True, "{folder}/caches", ["caches/lumibench/fftw.wisdom"]),
    ],
)
def test_only_the_named_file_or_our_cache_is_written(tmp_path, monkeypatch, wisdom, cache_home, written):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", cache_home.format(folder=tmp_path))
    plan_with(wisdom)
    assert files_in(tmp_path) == written


def test_a_link_is_followed_and_stays(tmp_path):
    (tmp_path / "link").symlink_to("shared")
    plan_with(str(tmp_path / "link"))
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "shared").read_bytes().startswith(b"(fftw")


@pytest.mark.parametrize(
    "make",
    [os.mkdir, os.mkfifo, lambda path: path.write_bytes(pyfftw.export_wisdom()[0])],
    ids=["a folder", "a pipe", "another program's wisdom"],
)
def test_another_kind_of_file_is_left_alone(tmp_path, make):
    make(path := tmp_path / "named")
    before = path.stat()
    with pytest.warns(UserWarning, match="Name another file"):
        plan_with(str(path))
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert list(tmp_path.rglob("*")) == [path]


def test_wisdom_of_another_fftw_is_rewritten(tmp_path):
    (path := tmp_path / "plans").write_bytes(b"(fftw-3.0.0 fftw_wisdom)\0\0")
    with pytest.warns(UserWarning, match="will be rewritten"):
        plan_with(str(path))
    assert all(pyfftw.import_wisdom(tuple(path.read_bytes().split(b"\0"))))


def test_a_place_that_cannot_be_written_is_a_note(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="was not written"):
        plan_with(str(tmp_path / "file" / "plans"))
    assert files_in(tmp_path) == ["file"]
