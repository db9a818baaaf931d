"""Start MLflow's web pages, for this machine only, and print links to the latest study or to the studies you name."""

import os
import shlex
import socket
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from runner.commands.arguments import Parser
from runner.execution.processes import log_tail, process_group
from runner.report import console
from runner.study.folder import PLAN, StudyFolder, folder_of, load_results
from runner.support.errors import UserError
from runner.support.paths import program, short
from runner.support.redaction import redact, without_hidden
from runner.tracking import links, store
from runner.tracking.advice import explain
from runner.tracking.client import QUIET_AND_QUICK, Client

_DEFAULT_PORT = 5000
_START_SECONDS = 120


def _free_port(wanted: int | None) -> int:
    usual_ports = [*range(_DEFAULT_PORT, _DEFAULT_PORT + 20), 0]  # with 0, the system picks one
    for port in usual_ports if wanted is None else [wanted]:
        with suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", port)) as probe:
            return probe.getsockname()[1]
    raise UserError(f"Port {wanted} is in use or not allowed. Choose another with --port.")


class _NamedStudy(NamedTuple):
    path: Path  # a folder, or a results file that has no plan beside it
    run_id: str
    uri: str | None  # of its store, which only a plan records

    @property
    def name(self) -> str:
        return shlex.quote(short(self.path))


def _named_study(path: Path) -> _NamedStudy:
    path = path.expanduser().resolve()
    results = load_results(path)
    run_id = results["mlflow_run_id"]
    uri = None
    if (folder_of(path) / PLAN).exists():
        study = StudyFolder.open(folder_of(path), records=False)
        if study.plan["summary"]["id"] == results["id"]:  # or the file was copied here from another study
            path = study.folder
            run_id = study.plan["summary"]["mlflow_run_id"]
            uri = store.uri_for_study(study.plan["tracking"]["uri"], path, study.plan["folder"]) if run_id else None
    if run_id is None:
        name = shlex.quote(short(path))
        folder = name if path.is_dir() else "ITS_FOLDER"
        raise UserError(f"{name} is not in MLflow. Log it with `{program()} resume {folder} tracking.enabled=true`.")
    return _NamedStudy(path, run_id, uri)


def _common_store(studies: list[_NamedStudy]) -> str:
    """The store that the studies' plans name, or else the default one."""
    stores = [(study.name, study.uri) for study in studies if study.uri]
    if not stores:
        return store.resolve_uri(None)
    first, uri = stores[0]
    for other, other_uri in stores[1:]:
        if redact(other_uri).rstrip("/") != redact(uri).rstrip("/"):
            raise UserError(
                f"{first} and {other} are in different MLflow stores, {redact(uri)} and {redact(other_uri)}. "
                f"Log both in one with `{program()} resume {other} tracking.uri={shlex.quote(redact(uri))}`, "
                f"or overlay them with `{program()} report {first} {other}`."
            )
    return uri


def _run_of(study: _NamedStudy, client: Client, uri: str) -> Any:
    run = client.find_run(study.run_id)
    log_again = f"`{program()} resume {study.name if study.uri else 'ITS_FOLDER'}` logs it again"
    if run is None:
        raise UserError(
            f"{study.name} is not in MLflow at {redact(uri)}: it was deleted, or logged elsewhere. "
            f"Name its store with --tracking-uri. Otherwise, {log_again}."
        )
    if run.info.lifecycle_stage == "deleted":
        raise UserError(f"{study.name} was deleted in MLflow at {redact(uri)}. Restore it there, or {log_again}.")
    return run


def _links(uri: str, studies: list[_NamedStudy], base: str) -> list[str]:
    results = [load_results(study.path) for study in studies] if len(studies) > 1 else []
    try:
        client = Client(uri)
        runs = [_run_of(study, client, uri) for study in studies] or [client.latest_run(store.STUDY_TAG)]
        if runs[0] is None:
            return [f"The store has no study yet, or all were deleted. MLflow's start page is {base}"]
        printer = links.LinkPrinter(client, base)
        return printer.to_several(runs, results) if results else printer.to_one(runs[0])
    except UserError:
        raise
    except Exception as error:
        cause = explain(error, uri, "--tracking-uri ")
        raise UserError(f"MLflow at {redact(uri)} is not usable ({cause}). Check --tracking-uri.") from None


def _answers(base: str) -> bool:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), without_proxy.open(f"{base}/health", timeout=5):
        return True
    return False


def _serve(uri: str, port: int, base: str, links_to_print: Callable[[], list[str]]) -> None:
    """The links are made while the server starts, since each of the two takes seconds to import MLflow."""
    command = [sys.executable, "-P", "-m", "mlflow", "server"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    variables = QUIET_AND_QUICK | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | dict(os.environ)
    variables["MLFLOW_BACKEND_STORE_URI"] = without_hidden(uri)  # other users could read a password in an argument
    with tempfile.NamedTemporaryFile() as log, process_group(command, stdout=log, stderr=log, env=variables) as server:
        lines = links_to_print()
        console.say(f"Starting MLflow on {base} ...")
        deadline = time.monotonic() + _START_SECONDS
        while server.poll() is None and time.monotonic() < deadline:
            if _answers(base):
                console.say("\n".join([*lines, "Open a link in your browser. Press Ctrl-C here to stop MLflow."]))
                with suppress(KeyboardInterrupt):
                    server.wait()
                if server.returncode is None:
                    return
            time.sleep(0.1)
        raise UserError(redact(f"MLflow's server stopped or did not start:\n{log_tail(Path(log.name), 600)}"))


def main(arguments: list[str]) -> int:
    parser = Parser("ui", __doc__)
    study_help = "a study's folder or its results.json; name several to see them side by side (default: the latest)"
    parser.add_argument("study", nargs="*", type=Path, help=study_help)
    parser.add_argument(
        "--port", type=int, help=f"the port to serve on (default: {_DEFAULT_PORT}, or the next free one)"
    )
    parser.add_tracking_uri()
    args = parser.parse_intermixed_args(arguments)
    studies = list({study.run_id: study for study in map(_named_study, args.study)}.values())
    uri = store.resolve_uri(args.tracking_uri) if args.tracking_uri else _common_store(studies)
    database = store.database_of(uri)
    if database and not database.exists():
        raise UserError(f"There is no MLflow store at {database}. Run a study here first, or give a study's folder.")
    if store.is_server(uri):
        console.say("\n".join(_links(uri, studies, store.server_address(uri))))
        return 0
    port = _free_port(args.port)
    base = f"http://127.0.0.1:{port}"
    links_to_print = cache(partial(_links, uri, studies, base))
    if not (database and database.stat().st_size):
        links_to_print()  # this store may have no tables yet, and two programs must not both make them
    _serve(uri, port, base, links_to_print)
    return 0
