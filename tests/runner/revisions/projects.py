"""Tiny projects in real git repositories. Their work is a sleep, so that a slowdown is plain on a busy machine."""

import json
import os
import site
import subprocess
import sys
import sysconfig
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from helpers import ROOT

BRIEF = ("tracking.enabled=false", "plots=false", "backend.threads=1", "measure.warmups=1", "measure.samples=3")
BENCH = """
import mylib

def time_it(phase):
    with phase("call"):
        return {"ms": mylib.work()}
"""


def sleeper(ms):
    return f"import time\n\ndef work():\n    time.sleep({ms} / 1000)\n    return {ms}\n"


def c_sleeper(ms):
    return f"""
#include <Python.h>
#include <unistd.h>
static PyObject *work(PyObject *self, PyObject *none) {{ usleep({ms} * 1000); return PyLong_FromLong({ms}); }}
static PyMethodDef methods[] = {{{{"work", work, METH_NOARGS, 0}}, {{0}}}};
static struct PyModuleDef module = {{PyModuleDef_HEAD_INIT, "_core", 0, -1, methods}};
PyMODINIT_FUNC PyInit__core(void) {{ return PyModule_Create(&module); }}
"""


@dataclass
class Project:
    folder: Path
    python: str = sys.executable
    variables: dict = field(default_factory=dict)
    studies: list = field(default_factory=list)

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(textwrap.dedent(text))

    def git(self, *words):
        settings = ("user.name=test", "user.email=test@localhost", "protocol.file.allow=always")
        options = [word for setting in settings for word in ("-c", setting)]
        return self.call("git", *options, *words).strip()

    def commit(self, files, subject="Change"):
        self.write(files)
        if not (self.folder / ".git").exists():
            self.git("init", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "HEAD")

    def environment(self):
        return os.environ | {"PYTHONPATH": str(ROOT)} | self.variables

    def call(self, *command):
        done = subprocess.run(command, cwd=self.folder, env=self.environment(), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def compile(self, source, library):
        """By hand, as a project without a build file does."""
        self.call("gcc", "-shared", "-fPIC", "-I", sysconfig.get_path("include"), source, "-o", library)

    def use_new_environment(self, home):
        """One that also sees this one's libraries. Returns its site-packages."""
        self.call(sys.executable, "-m", "venv", "--without-pip", str(home))
        (packages,) = home.glob("lib/python*/site-packages")
        (packages / "zz_host.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")
        self.python = str(home / "bin/python")
        self.variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        self.variables["PIP_NO_BUILD_ISOLATION"] = "0"  # which is how pip spells "without isolation"
        return packages

    def run(self, *words, code=0):
        command = [self.python, "-P", "-m", "runner", *words]
        done = subprocess.run(command, cwd=self.folder, env=self.environment(), capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def gate(self, *words, code=0, sets=1, workload="bench.time_it"):
        self.studies.append(self.folder / f"study{len(self.studies)}")
        options = ("--threshold=50%", f"measure.processes={sets}", f"hydra.run.dir={self.studies[-1]}")
        return self.run("gate", "main", f"workload={workload}", *BRIEF, *options, *words, code=code)

    def refusal(self, *words, **options):
        """The message of a gate that gives no verdict."""
        done = self.gate(*words, code=2, **options)
        assert not done.stdout
        return done.stderr.splitlines()[-1]

    def results(self):
        return json.loads((self.studies[-1] / "results.json").read_text())

    def ran(self):
        """The milliseconds that each side's code returned in the latest gate."""
        return [case["metrics"].get("ms") for case in self.results()["cases"]]
