"""Where the MLflow store is, and keeping a local store sound."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

from backends.files import cache_folder
from runner.support.errors import UserError
from runner.support.redaction import escape_secrets, redact, without_hidden

SQLITE = "sqlite:///"
STUDY_TAG = "lumibench.study"
PARENT_TAG = "lumibench.parent"
CASE_TAG = "lumibench.case"
ATTEMPT_TAG = "lumibench.attempt"
FILES_MISSING_TAG = "lumibench.files_missing"
LABEL_KEY = "study"  # a tag of a study's run, and a param of its cases


def _database_url(database: Path, options: str = "") -> str:
    with suppress(ModuleNotFoundError, UnicodeError):  # the study still runs, and the tracker says what is wrong
        from sqlalchemy import URL

        return URL.create("sqlite", database=str(database)).update_query_string(options).render_as_string()
    return SQLITE + str(database)


def _read_url(uri: str) -> tuple[Path, str]:
    """The database's file and options. A `%` or `?` may belong to a folder's name, if such a folder exists."""
    unescaped = Path(uri.removeprefix(SQLITE)).expanduser()
    with suppress(ModuleNotFoundError):
        from sqlalchemy import make_url

        url = make_url(uri)
        database = Path(url.database or "").expanduser()
        if database.is_file() or database.parent == unescaped.parent or not unescaped.parent.is_dir():
            return database, urlencode(url.query, doseq=True)
    return unescaped, ""


def resolve_uri(uri: str | None) -> str:
    """The given URI, the environment's or the default, with a database's path made absolute."""
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or "mlflow.db"
    if uri.startswith(SQLITE):
        database, options = _read_url(uri)
        return _database_url(database.resolve(), options)
    if "://" not in uri and uri.endswith((".db", ".sqlite")):
        return _database_url(Path(uri).expanduser().resolve())
    if uri.startswith("file:") or ("://" not in uri and not uri.startswith("databricks")):
        raise UserError(
            f"MLflow cannot keep runs in the plain folder {uri}. Set tracking.uri (or MLFLOW_TRACKING_URI) "
            "to a database such as sqlite:///mlflow.db, or to a server such as http://host:5000."
        )
    return escape_secrets(uri)


def database_of(uri: str) -> Path | None:
    return _read_url(uri)[0] if uri.startswith(SQLITE) else None


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def is_database(uri: str) -> bool:
    return uri.startswith(("sqlite", "postgresql", "mysql", "mssql"))


def artifact_home(uri: str) -> Path:
    """Where the files of a database's runs go. Left to itself, MLflow would put them in ./mlruns."""
    if database := database_of(uri):
        return database.parent / "mlartifacts"
    return cache_folder().resolve() / "mlartifacts"


def create_database(database: Path, create: Callable[[str], object]) -> None:
    """Make it under another name first, so that an interruption leaves no half-made store. Call it under a lock."""
    if not database.exists() or database.stat().st_size == 0:
        draft = database.with_name(f".{database.name}.new")
        for leftover in (draft, draft.with_name(f"{draft.name}-journal")):
            leftover.unlink(missing_ok=True)
        create(_database_url(draft))
        draft.replace(database)


def server_address(uri: str) -> str:
    return without_hidden(redact(uri)).split("?")[0]


def uri_for_study(stored: str | None, folder: Path, old_folder: str) -> str:
    """The store that a study used: where it is now, and with its credentials if the environment has them."""
    if stored and stored.startswith(SQLITE):
        database, options = _read_url(stored)
        moved = (folder / os.path.relpath(database, old_folder)).resolve()
        if moved.exists():
            return _database_url(moved, options)
        return resolve_uri(stored if database.parent.exists() else None)
    given = os.environ.get("MLFLOW_TRACKING_URI", "")
    return resolve_uri(given if redact(given) == stored else stored)
