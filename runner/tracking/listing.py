"""How `ui` lists and compares the cases of a study that is about a metric.

The study's run keeps this in a tag, so `ui` needs nothing but the store, even while the study runs.
"""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Self

from runner.study.folder import RESULTS, load_results
from runner.study.schema import Results
from runner.tracking.choice import MOST_COMPARED, leading_cases
from runner.tracking.client import Client
from runner.tracking.content import mean_key, objective_key
from runner.tracking.keys import clean_key
from runner.tracking.leaderboard import Leaderboard, leaderboard

TAG = "mlflow.lumibench.listing"  # the UI hides the tags that start with `mlflow.`
_MOST_KEYS = 12  # columns of params


class CaseListing(NamedTuple):
    metric: str  # MLflow's name for a case's own score
    mean: str  # and for the mean of its setting or trial
    lowest_first: bool
    has_replicates: bool  # whether those two may differ
    keys: list[str]  # MLflow's names for the params that vary
    leaders: list[str]  # the ids of the cases to compare, from the best on

    @classmethod
    def of(cls, results: Results, board: Leaderboard) -> Self:
        groups = [[case["id"] for case in contender.cases] for contender in board.contenders]
        keys = sorted(results["axes"], key=lambda key: key == "seed")
        return cls(
            metric=objective_key(board.objective, results["cases"]),
            mean=clean_key(mean_key(board.objective)),
            lowest_first=board.objective.direction == "minimize",
            has_replicates=any(len(group) > 1 for group in groups),
            keys=[clean_key(key) for key in keys[:_MOST_KEYS]],
            leaders=leading_cases(groups, MOST_COMPARED),
        )


def as_tag(results: Results, board: Leaderboard | None) -> str:
    """`null` stands for a study of speed."""
    return json.dumps(CaseListing.of(results, board)._asdict() if board else None)


def _from_stored_results(run: Any, client: Client) -> CaseListing | None:
    """For a study that was logged before studies had the tag."""
    try:
        content = client.fetch(run.info.run_id, RESULTS)
    except Exception:  # it never ended, or its files are out of reach; then its cases are listed by time
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, RESULTS)
        path.write_bytes(content)
        results = load_results(path)
    board = leaderboard(results)
    return CaseListing.of(results, board) if board else None


def listing_of(run: Any, client: Client) -> CaseListing | None:
    """`run` is MLflow's object for a study's own run."""
    if TAG not in run.data.tags:
        return _from_stored_results(run, client)
    fields = json.loads(run.data.tags[TAG])
    return CaseListing(**fields) if fields else None
