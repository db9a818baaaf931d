"""Links into MLflow's UI, for one study or for several side by side."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import urlencode

from runner.analysis.stored_figures import PEAK_MEMORY, TOTAL_TIME
from runner.study.schema import Results
from runner.support import units
from runner.tracking.choice import CaseChoice, best_of, partners, whole_groups
from runner.tracking.client import Client
from runner.tracking.content import SLOWDOWN
from runner.tracking.store import CASE_TAG, PARENT_TAG

_MOST_COMPARED = 10  # a column each
_MOST_LISTED = 100  # ids that fit in a view, which is a tag
_VIEW_TAG = "mlflow.sharedViewState."
_TIME = f"metrics.`{TOTAL_TIME.mlflow_name}`"
_NAME = "attributes.`Run Name`"
_WIDEST_NAME = 370  # pixels, which leaves room for the time and the status in a window of 1280
_DATE = {"runDateAndNestInfo": 40}  # it cannot be hidden; this leaves its icon
_COLUMNS = {  # with their widths
    _TIME: 130,
    "tags.`status`": 85,
    "tags.`reason`": 280,
    f"metrics.`{SLOWDOWN}`": 150,
    f"metrics.`{PEAK_MEMORY.mlflow_name}`": 150,
}


def _link(base: str, path: str, **query: str) -> str:
    """Without `workflowType`, the UI opens on its pages for language models."""
    return f"{base.rstrip('/')}/#/{path}?{urlencode(query | {'workflowType': 'machine_learning'})}"


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def run_link(base: str, experiment: str, run: str) -> str:
    return _link(base, f"experiments/{experiment}/runs/{run}")


def _entry(name: str, link: str, cut: str = "") -> Iterator[str]:
    yield f"  {name + ':':<9}{link}"
    if cut:
        yield f"{'':<11}({cut})"


def _timed(cases: Iterable[Any]) -> list[Any]:
    """With a run that has no time among those compared, the UI plots no metric."""
    return [case for case in cases if case.data.tags.get("status") == "ok"]


class LinkPrinter:
    """Makes the lines that `ui` prints. Each `run` here is MLflow's object for a study's own run."""

    def __init__(self, client: Client, base: str) -> None:
        self._client = client
        self._base = base

    def _cases(self, run: Any) -> dict[str, Any]:
        """The runs of its cases by case id, in the study's order."""
        children = self._client.find_runs(run.info.experiment_id, PARENT_TAG, run.info.run_id)
        by_case = {child.data.tags[CASE_TAG]: child for child in children}
        return {case_id: by_case[case_id] for case_id in sorted(by_case)}

    def _list(self, experiment: str, condition: str, order: str, cases: Iterable[Any]) -> str:
        """A link to a sorted list of runs. A link cannot name columns, so it names a view that is stored for it."""
        path = f"experiments/{experiment}/runs"
        search = {"searchFilter": condition, "orderByKey": order}  # unsorted, the runs would be a folded tree
        letters = max((len(case.info.run_name) for case in cases), default=20)
        widths = {_NAME: min(50 + 7 * letters, _WIDEST_NAME), **_DATE, **_COLUMNS}
        columns = {"selectedColumns": list(_COLUMNS), "columnOrder": list(widths), "columnWidths": widths}
        key = f"lumibench-{zlib.crc32(condition.encode()):08x}"
        if self._client.tag_experiment(experiment, _VIEW_TAG + key, _json({**search, "orderByAsc": True, **columns})):
            return _link(self._base, path, viewStateShareKey=key)
        return _link(self._base, path, **search, orderByAsc="true")

    def _comparison(self, runs: Sequence[Any], chosen: CaseChoice) -> Iterator[str]:
        if len(chosen.ids) > 1:
            experiments = list(dict.fromkeys(run.info.experiment_id for run in runs))
            link = _link(self._base, "compare-runs", runs=_json(chosen.ids), experiments=_json(experiments))
            yield from _entry("Compare", link, chosen.cut)

    def _study(self, run: Any, cases: Iterable[Any]) -> Iterator[str]:
        experiment = run.info.experiment_id
        run_id = run.info.run_id
        yield run.info.run_name
        yield from _entry("Study", run_link(self._base, experiment, run_id))
        yield from _entry("Cases", self._list(experiment, f"tags.`{PARENT_TAG}` = '{run_id}'", _TIME, cases))

    def to_one(self, run: Any) -> list[str]:
        cases = self._cases(run).values()
        slowdowns = {child.info.run_id: child.data.metrics.get(SLOWDOWN, 1.0) for child in _timed(cases)}
        return [*self._study(run, cases), *self._comparison([run], best_of(slowdowns, _MOST_COMPARED))]

    def to_several(self, runs: Sequence[Any], studies: Sequence[Results]) -> list[str]:
        cases = [self._cases(run) for run in runs]
        groups = [
            [cases[study][case].info.run_id for study, case in group.items() if case in cases[study]]
            for group in partners(studies)
        ]
        children = [child for by_id in cases for child in by_id.values()]
        lines = [line for run, by_id in zip(runs, cases, strict=True) for line in self._study(run, by_id.values())]

        timed = [child.info.run_id for child in _timed(children)]
        compared = whole_groups(groups, timed, _MOST_COMPARED)
        if untimed := len(children) - len(timed):
            left_out = f"the lists also have {units.count(untimed, 'case')} without a time"
            compared = compared._replace(cut="; ".join(filter(None, [compared.cut, left_out])))
        lines += ["Side by side", *self._comparison(runs, compared)]

        if children and len({run.info.experiment_id for run in runs}) == 1:  # a view belongs to one experiment
            listed = whole_groups(groups, [child.info.run_id for child in children], _MOST_LISTED)
            condition = f"attributes.run_id IN ({','.join(map(repr, listed.ids))})"
            link = self._list(runs[0].info.experiment_id, condition, f"tags.`{CASE_TAG}`", children)
            lines += _entry("List", link, listed.cut)
        return lines
