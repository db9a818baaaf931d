"""Finding results by what the user typed: a study's folder, a results file or an MLflow run id."""

import re
import tempfile
from pathlib import Path

from runner.analysis.pairing import with_relative
from runner.study.folder import RESULTS, load_results
from runner.study.schema import Results
from runner.support.errors import UserError
from runner.support.redaction import redact
from runner.tracking.advice import explain
from runner.tracking.client import Client
from runner.tracking.store import CASE_TAG, PARENT_TAG, database_of, resolve_uri


def _from_mlflow(run: str, uri: str) -> Results:
    try:
        database = database_of(uri)
        if database and not database.exists():
            raise FileNotFoundError("there is no such store")
        client = Client(uri)
        tags = client.get_run(run).data.tags
        content = client.fetch(tags.get(PARENT_TAG, run), RESULTS)
    except Exception as error:
        cause = explain(error, uri, "--tracking-uri ")
        raise UserError(
            f"Cannot read run {run} from {redact(uri)} ({cause}). Check the id, or give --tracking-uri."
        ) from None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, RESULTS)
        path.write_bytes(content)
        results = load_results(path)
    if CASE_TAG in tags:  # the id is that of one case's run
        results["cases"] = [case for case in results["cases"] if case["id"] == tags[CASE_TAG]]
        results["planned"] = 1
    return results


def find_results(source: str, tracking_uri: str | None = None) -> Results:
    if re.fullmatch(r"[0-9a-f]{32}", source) and not Path(source).exists():
        return with_relative(_from_mlflow(source, resolve_uri(tracking_uri)))
    return with_relative(load_results(Path(source).expanduser()))
