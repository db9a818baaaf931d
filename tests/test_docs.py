"""The manual's examples. A block whose first line names a file is written to it; `sh` blocks are run.

Blocks marked `bash` take long or need more (a GPU, a cluster, data), so their studies are only planned.
"""

import re
import shlex
import subprocess
import sys
from importlib.util import find_spec

import pytest
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_MORE = ("input=", "object=", "launcher", "revision=", "python=", "source=mine.")
RUNNER = "python -m runner"
ONLY_PLANNING = ("clusters.md", "configuration.md")  # the other pages' examples run whole studies


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text())


def pages_with_examples():
    for page in filter(blocks, PAGES):
        if page.name == "tutorial.md":  # it has a test of its own
            continue
        yield pytest.param(page, id=page.name, marks=[] if page.name in ONLY_PLANNING else [pytest.mark.slow])


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples(page, shell, call):
    (shell.folder / "benchmarks").symlink_to(ROOT / "benchmarks")
    for language, text in blocks(page):
        lines = text.replace("\\\n", "").splitlines()
        commands = [shlex.split(line, comments=True)[3:] for line in lines if line.startswith(RUNNER)]
        if named := re.match(r"# (\S+\.(py|yaml))\n", text):
            shell.write(named[1], text)
        elif language == "python" and ("torch" not in text or find_spec("torch")):
            assert subprocess.run([sys.executable, "-c", text], cwd=ROOT, check=False).returncode == 0
        elif language == "sh":
            assert len(commands) == len(lines)
            for words in commands:
                call(*words)
        elif language == "bash":
            for words in commands:
                if not words[0].isalpha() and not any(needs in word for needs in NEEDS_MORE for word in words):
                    assert "would run" in call(*words, "dry_run=true")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
