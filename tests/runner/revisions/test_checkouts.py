"""What a revision's copy holds, and which of the working tree's files count."""

import hashlib
import os
import shutil

import pytest
from projects import Project

from runner.revisions import store
from runner.revisions.checkouts import checkout_of
from runner.revisions.layout import packages_in
from runner.revisions.working_tree import WorkingTree


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Project(tmp_path / "project")


def test_a_submodule_comes_at_its_own_commit_or_is_named_as_absent(project, tmp_path):
    inner = Project(tmp_path / "inner")
    inner.commit({"core.py": "old"})
    project.commit({"a.py": ""})
    project.git("submodule", "add", str(inner.folder), "lib")
    commit = project.commit({})
    project.write({"lib/core.py": "new"})
    tree = WorkingTree(project.folder)
    assert (checkout_of(tree, commit) / "lib/core.py").read_text() == "old"
    assert tree.files["lib/core.py"] != tree.contents(commit).files["lib/core.py"]
    project.git("clone", "--quiet", ".", str(tmp_path / "clone"))
    assert "git submodule update" in WorkingTree(tmp_path / "clone").contents(commit).absent["lib"]


def test_links_reach_their_targets_and_none_leads_back_to_the_working_trees_code(project, tmp_path):
    (tmp_path / "outside.py").write_text("outside")
    project.write({"own.py": "old"})
    (project.folder / "leaves.py").symlink_to("../outside.py")
    (project.folder / "absolute.py").symlink_to(project.folder / "own.py")
    commit = project.commit({})
    project.write({"own.py": "new"})
    checkout = checkout_of(WorkingTree(project.folder), commit)
    assert [(checkout / name).read_text() for name in ("leaves.py", "absolute.py")] == ["outside", "old"]


def test_no_large_file_is_downloaded_and_none_reads_as_its_pointer(project, tmp_path):
    oid = hashlib.sha256(b"large").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 5\n"
    commit = project.commit({".gitattributes": "*.bin filter=lfs\n", "data.bin": pointer})
    project.git("config", "filter.lfs.smudge", f"touch {tmp_path / 'downloaded'}")
    data = checkout_of(WorkingTree(project.folder), commit) / "data.bin"
    assert not (tmp_path / "downloaded").exists() and not data.exists()
    project.write({f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": "large"})
    assert data.read_text() == "large"


def test_a_folder_in_the_cache_is_whole_or_absent(project, monkeypatch):
    def fill(folder):
        for name in "ab":
            (folder / name).touch()

    def interrupt(folder, **_):
        next(folder.iterdir(), folder / "a").unlink(missing_ok=True)
        raise KeyboardInterrupt

    old = store.cached_folder("kind", "old", fill)
    os.utime(old, (0, 0))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "rmtree", interrupt)
        store.cached_folder("kind", "new", fill)
    assert not old.exists()
    with pytest.raises(KeyboardInterrupt):
        store.cached_folder("kind", "new", interrupt)
    assert list(old.parent.iterdir()) == []
    old.mkdir()  # as an earlier release could leave it
    assert {"a", "b"} < {path.name for path in store.cached_folder("kind", "old", fill).iterdir()}


def test_the_working_tree_is_its_present_files_without_what_tools_leave(project):
    commit = project.commit({"a.py": "", "b.py": "", "gone.py": "", ".gitignore": "gen/\n*.so\nenv/\n"})
    assert WorkingTree(project.folder).files == WorkingTree(project.folder).contents(commit).files
    project.git("update-index", "--assume-unchanged", "b.py")
    (project.folder / "gone.py").unlink()
    left = ("build/lib/a.py", "x.egg-info/top", "mlflow.db", "one/plan.json", "one/results.csv", "env/pyvenv.cfg")
    project.write(
        {"b.py": "1", "new.py": "", "gen/made.py": "", "fast.so": "", "env/x.py": ""} | dict.fromkeys(left, "")
    )
    tree = WorkingTree(project.folder)
    assert set(tree.files) == {".gitignore", "a.py", "b.py", "new.py"}
    assert tree.files["b.py"] == project.git("hash-object", "b.py")
    assert (set(tree.ignored_modules), set(tree.compiled)) == ({"gen/made.py"}, {"fast.so"})


def test_packages_are_the_outermost_ones():
    files = ["a/__init__.py", "a/b/__init__.py", "a/c.py", "ns/d/__init__.py", "ns/e.py", "f.abi3.so", "json.py"]
    assert packages_in([*files, "not-a-name/g.py", "notes.txt"]) == {"a", "ns.d", "ns.e", "f"}
