"""Start MLflow's UI on this machine alone, and print links to the latest study, or to those named."""

import os
import shlex
import socket
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

from runner.commands.arguments import Parser
from runner.execution.processes import log_tail, process_group
from runner.report import console
from runner.study.folder import Study, load_results
from runner.support.errors import UserError
from runner.support.paths import program, short
from runner.support.redaction import redact, without_hidden
from runner.tracking import links, store
from runner.tracking.advice import explain
from runner.tracking.client import QUIET_AND_QUICK, Client

_DEFAULT_PORT = 5000
_START_SECONDS = 120


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted is not None else [*range(_DEFAULT_PORT, _DEFAULT_PORT + 20), 0]:
        with suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", port)) as probe:
            return probe.getsockname()[1]
    raise UserError(f"Port {wanted} is in use or not allowed. Choose another with --port.")


def _run_id(study: Study) -> str:
    if (run_id := study.plan["summary"]["mlflow_run_id"]) is None:
        folder = shlex.quote(short(study.folder))
        raise UserError(f"{folder} is not in MLflow. Log it with `{program()} resume {folder} tracking.enabled=true`.")
    return run_id


def _common_store(studies: list[Study]) -> str:
    uris = [store.uri_for_study(s.plan["tracking"]["uri"], s.folder, s.plan["folder"]) for s in studies]
    for study, uri in zip(studies, uris, strict=True):
        if redact(uri).rstrip("/") != redact(uris[0]).rstrip("/"):
            first, other = (shlex.quote(short(each.folder)) for each in (studies[0], study))
            raise UserError(
                f"{first} and {other} are in different MLflow stores, {redact(uris[0])} and {redact(uri)}. "
                f"Log both in one with `{program()} resume {other} tracking.uri={shlex.quote(redact(uris[0]))}`, "
                f"or overlay them with `{program()} report {first} {other}`."
            )
    return uris[0]


def _links(uri: str, studies: dict[str, Study], base: str) -> list[str]:
    """`studies` are by run id."""
    results = [load_results(study.folder) for study in studies.values()] if len(studies) > 1 else []
    try:
        client = Client(uri)
        runs = [client.get_run(run_id) for run_id in studies] or [client.latest_run(store.STUDY_TAG)]
        if runs[0] is None:
            return [f"No study has been logged yet: {base}"]
        guide = links.Guide(client, base)
        return guide.to_several(runs, results) if results else guide.to_one(runs[0])
    except Exception as error:
        cause = explain(error, uri, "--tracking-uri ")
        raise UserError(f"MLflow at {redact(uri)} is not usable ({cause}). Check --tracking-uri.") from None


def _answers(base: str) -> bool:
    with (
        suppress(OSError),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{base}/health", timeout=5),
    ):
        return True
    return False


def _serve(uri: str, port: int, base: str, lines: list[str]) -> None:
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    variables = QUIET_AND_QUICK | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | dict(os.environ)
    variables["MLFLOW_BACKEND_STORE_URI"] = without_hidden(uri)  # other users could read a password in an argument
    with tempfile.NamedTemporaryFile() as log, process_group(command, stdout=log, stderr=log, env=variables) as server:
        deadline = time.monotonic() + _START_SECONDS
        while server.poll() is None and time.monotonic() < deadline:
            if _answers(base):
                console.say("\n".join([*lines, "Press Ctrl-C to stop."]))
                with suppress(KeyboardInterrupt):
                    server.wait()
                if server.returncode is None:
                    return
            time.sleep(0.3)
        raise UserError(redact(f"MLflow's server stopped or did not start:\n{log_tail(Path(log.name), 600)}"))


def main(arguments: list[str]) -> int:
    parser = Parser("ui", __doc__)
    parser.add_argument("study", nargs="*", type=Path, help="a study's folder, or several to compare with the first")
    parser.add_argument("--port", type=int, help=f"default: {_DEFAULT_PORT}, or the next free one")
    parser.add_tracking_uri()
    args = parser.parse_intermixed_args(arguments)
    studies = {_run_id(study): study for study in (Study.open(folder, records=False) for folder in args.study)}
    named_only = studies and not args.tracking_uri
    uri = _common_store(list(studies.values())) if named_only else store.resolve_uri(args.tracking_uri)
    if (database := store.database_of(uri)) and not database.exists():
        raise UserError(f"There is no MLflow store at {database}. Run a study here first, or give a study's folder.")
    if store.is_server(uri):
        console.say("\n".join(_links(uri, studies, store.server_address(uri))))
        return 0
    port = _free_port(args.port)
    base = f"http://127.0.0.1:{port}"
    console.say(f"Starting MLflow on {base} ...")
    _serve(uri, port, base, _links(uri, studies, base))
    return 0
