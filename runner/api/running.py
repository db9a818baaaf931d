"""`runner.run`. The study runs in a child process, as the command line would run it.

So it works from any thread, and the caller's signal handlers, environment, logging, Hydra, MLflow and matplotlib are
never touched.
"""

import codecs
import json
import os
import re
import selectors
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, TextIO

from runner.api.definitions import as_words, pickled
from runner.api.study import Study, load
from runner.execution.processes import process_group, python_command
from runner.study.exchange import Reply
from runner.support.errors import UserError
from runner.support.paths import ROOT

_TWO_WORDS = re.compile(r"[^\s'\"\[{(]+\s+(-|[+~]*[\w./]+=)")


def _environment() -> dict[str, str]:
    """The child's environment. Its PYTHONPATH gains the folders that the caller has put on `sys.path`.

    The installation's folders are left out, or a worker in another interpreter would see their libraries.
    """
    installed = {Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)}
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)

    def is_added(folder: Path) -> bool:
        is_library = {"site-packages", "dist-packages"} & set(folder.parts)
        is_python = any(folder.is_relative_to(prefix / sys.platlibdir) for prefix in installed)
        return not (is_library or is_python or folder in (ROOT, Path.cwd()))

    added = [entry for entry in sys.path if isinstance(entry, str) and is_added(Path(entry).resolve())]
    folders = [folder for folder in dict.fromkeys([*given, *added]) if folder]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}


def _outlet(stream: TextIO | None) -> TextIO | int:
    """Where the child writes. A terminal is given to it directly, for the progress bar. All else needs a pipe."""
    with suppress(AttributeError, OSError, ValueError):
        if stream and stream.isatty() and os.isatty(stream.fileno()):
            stream.flush()
            return stream
    return subprocess.PIPE


def _relay(pipes: dict[IO[bytes], TextIO | None]) -> None:
    """Pass what the child prints on to these streams, until it has closed its own."""
    with selectors.DefaultSelector() as selector:
        for pipe, stream in pipes.items():
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            selector.register(pipe, selectors.EVENT_READ, (decoder, stream))
        while selector.get_map():
            for key, _ in selector.select():
                decoder, stream = key.data
                chunk = os.read(key.fd, 2**16)
                if not chunk:
                    selector.unregister(key.fileobj)
                elif stream:
                    encoding = getattr(stream, "encoding", None) or "utf-8"
                    text = decoder.decode(chunk)
                    stream.write(text.encode(encoding, "replace").decode(encoding))
                    stream.flush()


def _wait_for(child: subprocess.Popen[bytes], streams: tuple[TextIO | None, TextIO | None]) -> None:
    """After an interruption the child saves what it has and cancels its jobs. A second one ends it at once."""
    pipes = {pipe: stream for pipe, stream in zip((child.stdout, child.stderr), streams, strict=True) if pipe}
    try:
        _relay(pipes)
        child.wait()
    except KeyboardInterrupt:
        child.send_signal(signal.SIGINT)
        _relay(pipes)
        child.wait()
        raise


def _reply_to(words: list[str], quiet: bool) -> Reply:
    streams = (None, None) if quiet else (sys.stdout, sys.stderr)
    with ExitStack() as stack:
        exchange = Path(stack.enter_context(tempfile.TemporaryDirectory()), "exchange.json")
        exchange.write_text(json.dumps(words))
        environment = _environment()
        environment |= stack.enter_context(pickled(words))
        environment["PYTHONIOENCODING"] = "utf-8:replace"
        command = python_command("runner.commands.embedded", str(exchange))
        out, err = map(_outlet, streams)
        child = stack.enter_context(process_group(command, env=environment, stdout=out, stderr=err))
        _wait_for(child, streams)
        if child.returncode:
            raise RuntimeError(
                f"The study's process ended with code {child.returncode}. Finished cases are safe; "
                "runner.run('resume', FOLDER) runs the rest."
            )
        return json.loads(exchange.read_bytes())


def run(*words: str | os.PathLike[str] | Callable[..., object], quiet: bool = False) -> Study | None:
    """Run a study, and return it whether or not all its cases went well. Bad input raises `UserError`.

    `words` are the command line's, one to an argument; `"resume", folder` continues a study. A function or a class
    may stand in place of `workload=NAME`, and needs no YAML file. With `quiet`, nothing is printed. Words that
    start no study, such as `dry_run=true` or `--cfg job`, return None.

        study = runner.run("workload=qgan", "sweep=heads")
        study = runner.run(fit, "--multirun", "workload.size=1000,100000")
    """
    texts = as_words(words)
    for text in texts:
        if _TWO_WORDS.match(text) and not os.path.exists(text):
            first = text.split()[0].partition("=")[0]
            raise UserError(
                f"The argument that starts with {first} holds several words. Give each as its own argument."
            )
    reply = _reply_to(texts, quiet)
    if reply["error"]:
        raise UserError(reply["error"])
    return load(reply["folder"]) if reply["folder"] else None
