"""Where the MLflow store is, how to link into its UI, and keeping a local store sound."""

import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

from runner.errors import UserError
from runner.redaction import HIDDEN, redact

SQLITE = "sqlite:///"
HOME_TAG = "lumibench.artifact_home"
STUDY_TAG, PARENT_TAG, CASE_TAG, ATTEMPT_TAG = (f"lumibench.{n}" for n in ("study", "parent", "case", "attempt"))
DEFAULT_PORT = 5000
# Sorted by a metric, the UI also lists child runs flat instead of collapsed under their parent.
_FASTEST_FIRST = {
    "orderByKey": "metrics.`time_ms/total`",
    "orderByAsc": "true",
}


def resolve_uri(uri: str | None) -> str:
    """The given URI, the environment's or the default, with a database's path made absolute."""
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"
    if uri.startswith(SQLITE) or ("://" not in uri and uri.endswith((".db", ".sqlite"))):
        return SQLITE + str(Path(uri.removeprefix(SQLITE)).expanduser().resolve())
    if uri.startswith("file:") or ("://" not in uri and not uri.startswith("databricks")):
        raise UserError(
            f"MLflow cannot keep runs in the plain folder {uri}. Set tracking.uri (or MLFLOW_TRACKING_URI) "
            "to a database such as sqlite:///mlflow.db, or to a server such as http://host:5000."
        )
    return uri


def database_of(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else None


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def artifact_home(database: Path) -> Path:
    return database.parent / "mlartifacts"


def create_database(database: Path, create: Callable[[str], object]) -> None:
    """Under another name first, so that an interruption leaves no half-made store. Hold the store's lock."""
    if not database.exists() or database.stat().st_size == 0:
        draft = database.with_name(f".{database.name}.new")
        for leftover in (draft, draft.with_name(f"{draft.name}-journal")):
            leftover.unlink(missing_ok=True)
        create(SQLITE + str(draft))
        draft.replace(database)


def follow_move(database: Path) -> None:
    """MLflow stores artifact paths in full. If the store has moved, point our experiments' paths after it."""
    home = str(artifact_home(database))
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        query = "SELECT experiment_id, value FROM experiment_tags WHERE key = ? AND value != ?"
        for experiment, old in connection.execute(query, (HOME_TAG, home)).fetchall():
            if Path(old).exists() and not Path(home).exists():  # the database moved, and its artifacts did not
                continue
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                connection.execute(
                    f"UPDATE {table} SET {column} = :home || substr({column}, length(:old) + 1) "
                    f"WHERE experiment_id = :id AND substr({column}, 1, length(:old)) = :old",
                    {"home": home, "old": old, "id": experiment},
                )
            update = "UPDATE experiment_tags SET value = ? WHERE key = ? AND experiment_id = ?"
            connection.execute(update, (home, HOME_TAG, experiment))


def links(base: str, experiment: str, parent: str, children: list[str]) -> dict[str, str]:
    """Without `workflowType`, the UI opens on its pages for language models."""

    def link(path: str, **query: str) -> str:
        return f"{base.rstrip('/')}/#/{path}?{urlencode(query | {'workflowType': 'machine_learning'})}"

    found = {
        "Study": link(f"experiments/{experiment}/runs/{parent}"),
        "Cases": link(
            f"experiments/{experiment}/runs", searchFilter=f"tags.`{PARENT_TAG}` = '{parent}'", **_FASTEST_FIRST
        ),
    }
    if len(children) > 1:
        runs, experiments = (json.dumps(ids, separators=(",", ":")) for ids in (children[:10], [experiment]))
        found["Compare"] = link("compare-runs", runs=runs, experiments=experiments)
    return found


def ui_address(uri: str, port: int = DEFAULT_PORT) -> str:
    return redact(uri).replace(f"{HIDDEN}@", "").split("?")[0] if is_server(uri) else f"http://127.0.0.1:{port}"


def uri_for_study(stored: str | None, folder: Path, old_folder: str) -> str:
    """The store that a study used: where it is now, and with the credentials that were not saved."""
    if stored and HIDDEN in stored:
        given = os.environ.get("MLFLOW_TRACKING_URI", "")
        return given if redact(given) == stored else stored.replace(f"{HIDDEN}@", "")
    if stored and (database := database_of(stored)):
        moved = (folder / os.path.relpath(database, old_folder)).resolve()
        return SQLITE + str(moved) if moved.exists() else stored if database.parent.exists() else resolve_uri(None)
    return resolve_uri(stored)
