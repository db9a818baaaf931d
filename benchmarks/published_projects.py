"""`gate` on published projects: an unchanged tree must pass, and a planted slowdown must be `slower`.

Each project's source release is downloaded, and becomes a git repository in which nothing is installed. It gets a
benchmark of a few lines, and then one command. The slowdown is a pause at the start of one of its functions.
"""

import argparse
import json
import re
import subprocess
import sys
import tarfile
import textwrap
from pathlib import Path
from typing import NamedTuple

from common import QUIET, commit_all, print_table, run, scratch

from runner.support.git import git

PAUSE_IN_PYTHON = "    __import__('time').sleep(0.02)\n"
PAUSE_IN_C = "    for (volatile long spin = 0; spin < 20000000; spin++);\n"


class Published(NamedTuple):
    version: str
    kind: str
    benchmark: str
    file: str  # that gets the slowdown
    function: str  # a pattern for the head of the function that gets it
    pause: str


PROJECTS = {
    "vector": Published(
        "1.9.1",
        "hatchling, src/, a version from git",
        """
        import vector

        def time_it(phase, rng):
            momenta = vector.array({name: rng.random(10**5) for name in ("px", "py", "pz", "E")})
            with phase("mass"):
                return momenta.mass
        """,
        "src/vector/_compute/lorentz/tau.py",
        r"^def dispatch\(.*\n",
        PAUSE_IN_PYTHON,
    ),
    "sparse": Published(
        "0.19.3",
        "setuptools, a version from git, numba",
        """
        import sparse

        def time_it(phase, rng):
            matrix = sparse.random((300, 300), density=0.02, random_state=rng)
            with phase("product"):
                return {"entries": sparse.tensordot(matrix, matrix, axes=1).nnz}
        """,
        "sparse/numba_backend/_common.py",
        r"^def tensordot\(.*\n",
        PAUSE_IN_PYTHON,
    ),
    "bottleneck": Published(
        "1.6.1",
        "setuptools, C from templates",
        """
        import bottleneck

        def time_it(phase, rng):
            values = rng.random(10**6)
            with phase("sum"):
                return bottleneck.nansum(values)
        """,
        "bottleneck/src/reduce_template.c",
        r"^reducer\([^;{]*\{\n",
        PAUSE_IN_C,
    ),
    "cftime": Published(
        "1.6.7",
        "setuptools, src/, Cython",
        """
        import cftime

        def time_it():
            return cftime.num2date(range(2000), "days since 2000-01-01", "noleap")[-1].year
        """,
        "src/cftime/_cftime.pyx",
        r"^def cast_to_int\(.*\n",
        PAUSE_IN_PYTHON,
    ),
}


def repository_of(name: str, folder: Path) -> Path:
    version = PROJECTS[name].version
    download = ["download", "--quiet", "--no-deps", "--no-binary", name, "--dest", str(folder), f"{name}=={version}"]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True, capture_output=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as release:
        release.extractall(folder, filter="data")
    repository = next(path for path in folder.iterdir() if path.is_dir())
    commit_all(repository)
    git(repository, "tag", f"v{version}")
    return repository


def plant(project: Published, repository: Path) -> None:
    path = repository / project.file
    text, count = re.subn(project.function, rf"\g<0>{project.pause}", path.read_text(), count=1, flags=re.MULTILINE)
    if not count:
        raise SystemExit(f"{project.file} has no function to slow down")
    path.write_text(text)


def gate(repository: Path, cache: Path) -> tuple[str, str]:
    """The verdict, and its figures."""
    words = ("gate", "HEAD", "workload=bench.time_it", "--json", *QUIET)
    seconds, output = run(*words, cwd=repository, variables={"XDG_CACHE_HOME": str(cache)}, codes=(0, 1))
    (finding,) = json.loads(output)["cases"]
    return finding["verdict"], f"{finding['verdict']}, {finding['ratio'] or 0:.2f}×, in {seconds:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROJECTS), help=f"of {', '.join(PROJECTS)}")
    rows = []
    is_right = True
    for name in parser.parse_args().names:
        project = PROJECTS[name]
        with scratch() as folder, scratch() as cache:
            repository = repository_of(name, folder)
            (repository / "bench.py").write_text(textwrap.dedent(project.benchmark))
            unchanged, before = gate(repository, cache)
            plant(project, repository)
            slowed, after = gate(repository, cache)
        is_right &= unchanged in ("same", "inconclusive") and slowed == "slower"
        rows.append([f"{name} {project.version}", project.kind, before, after])
        print(*rows[-1], sep="; ", flush=True)
    print_table(["project", "build", "unchanged", "with the slowdown"], rows)
    sys.exit(0 if is_right else 1)


if __name__ == "__main__":
    main()
