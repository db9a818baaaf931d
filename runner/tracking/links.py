"""Links into MLflow's UI, for one study or for several side by side."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple
from urllib.parse import urlencode

from runner.analysis.stored_figures import PEAK_MEMORY, TOTAL_TIME
from runner.study.schema import Results
from runner.support import units
from runner.tracking.choice import MOST_COMPARED, CaseChoice, best_of, partners, whole_groups
from runner.tracking.client import LONGEST_TAG, Client
from runner.tracking.content import PLACE, SLOWDOWN
from runner.tracking.listing import CaseListing, listing_of
from runner.tracking.store import CASE_TAG, PARENT_TAG

_MOST_LISTED = 100  # ids that fit in a view, which is a tag
_VIEW_TAG = "mlflow.sharedViewState."
_TIME = f"metrics.`{TOTAL_TIME.mlflow_name}`"
_NAME = "attributes.`Run Name`"
_WIDEST_NAME = 370  # pixels, which leaves room for the time and the status in a window of 1280
_DATE = {"runDateAndNestInfo": 40}  # it cannot be hidden; this leaves its icon
_STATUS = {"tags.`status`": 85, "tags.`reason`": 280}
_MEMORY = {f"metrics.`{PEAK_MEMORY.mlflow_name}`": 150}
_NAME_BESIDE_KEYS = 250  # pixels; the columns of the keys say the rest


class _View(NamedTuple):
    """How a list of runs is laid out."""

    order: str  # the column that it is sorted by
    ascending: bool
    columns: dict[str, int]  # with their widths, in pixels
    widest_name: int = _WIDEST_NAME


class _Study(NamedTuple):
    run: Any  # MLflow's object for its own run
    cases: dict[str, Any]  # their runs by the cases' ids, in the study's order
    listing: CaseListing | None

    @property
    def has_places(self) -> bool:
        """The cases get their places when the study ends. Those of an earlier end may be out of date."""
        has_ended = self.run.info.status in ("FINISHED", "FAILED")
        return has_ended and any(PLACE in case.data.metrics for case in self.cases.values())

    def leaders(self) -> list[str]:
        """The ids of the runs to compare, from the best on."""
        case_ids = self.listing.leaders if self.listing else []
        return [self.cases[case_id].info.run_id for case_id in case_ids if case_id in self.cases]


_BY_TIME = _View(_TIME, True, {_TIME: 130, **_STATUS, f"metrics.`{SLOWDOWN}`": 150, **_MEMORY})


def _column(kind: str, key: str) -> dict[str, int]:
    """A column that is wide enough for its header."""
    return {f"{kind}.`{key}`": 45 + 7 * len(key)}


def _by_score(listing: CaseListing, has_places: bool) -> _View:
    """Places keep the seeds of a setting together, so that one lucky seed does not stand above the winner."""
    own_score = _column("metrics", listing.metric)
    columns = _column("metrics", listing.mean) if has_places and listing.has_replicates else dict(own_score)
    for key in listing.keys:
        columns |= _column("params", key)
    columns |= own_score | {_TIME: 130} | _STATUS
    if has_places:
        return _View(f"metrics.`{PLACE}`", True, columns | _column("metrics", PLACE), _NAME_BESIDE_KEYS)
    return _View(f"metrics.`{listing.metric}`", listing.lowest_first, columns, _NAME_BESIDE_KEYS)


def _by_shared_score(studies: Sequence[_Study]) -> _View | None:
    """The view of several studies, if all are ranked by one metric. Their places would say nothing across them."""
    listings = [study.listing for study in studies if study.listing]
    if len(listings) < len(studies) or len({(listing.metric, listing.lowest_first) for listing in listings}) > 1:
        return None
    keys = dict.fromkeys(key for listing in listings for key in listing.keys)
    has_replicates = any(listing.has_replicates for listing in listings)
    listing = listings[0]._replace(keys=list(keys), has_replicates=has_replicates)
    has_means = has_replicates and all(study.has_places for study in studies)
    order = listing.mean if has_means else listing.metric
    return _by_score(listing, has_means)._replace(order=f"metrics.`{order}`", ascending=listing.lowest_first)


def _best_of_each(studies: Sequence[_Study], among: list[str], most: int) -> CaseChoice:
    """The studies take turns to give their best cases, so that each winner is there. The others follow, if all fit."""
    turns = zip_longest(*(study.leaders() for study in studies))
    leaders = [run_id for turn in turns for run_id in turn if run_id]
    ids = list(dict.fromkeys([*leaders, *among]))
    if len(ids) <= most:
        return CaseChoice(ids, "")
    ids = leaders[:most] or ids[:most]
    return CaseChoice(ids, f"it shows {len(ids)} of {len(among):,} cases: the winner's, then those of the next best")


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


def _run_ids(runs: Iterable[Any]) -> list[str]:
    return [run.info.run_id for run in runs]


class LinkPrinter:
    """Makes the lines that `ui` prints. Each `run` here is MLflow's object for a study's own run."""

    def __init__(self, client: Client, base: str) -> None:
        self._client = client
        self._base = base

    def _read(self, run: Any) -> _Study:
        children = self._client.find_runs(run.info.experiment_id, PARENT_TAG, run.info.run_id)
        by_case = {child.data.tags[CASE_TAG]: child for child in children}
        return _Study(run, dict(sorted(by_case.items())), listing_of(run, self._client))

    def _list(self, experiment: str, condition: str, view: _View, cases: Iterable[Any]) -> str:
        """A link to a sorted list of runs. A link cannot name columns, so it names a view that is stored for it."""
        path = f"experiments/{experiment}/runs"
        search = {"searchFilter": condition, "orderByKey": view.order}  # unsorted, the runs would be a folded tree
        letters = max((len(case.info.run_name) for case in cases), default=20)
        widths = {_NAME: min(50 + 7 * letters, view.widest_name), **_DATE, **view.columns}
        columns = {"selectedColumns": list(view.columns), "columnOrder": list(widths), "columnWidths": widths}
        state = _json({**search, "orderByAsc": view.ascending, **columns})
        key = f"lumibench-{zlib.crc32(condition.encode()):08x}"
        if len(state) <= LONGEST_TAG and self._client.tag_experiment(experiment, _VIEW_TAG + key, state):
            return _link(self._base, path, viewStateShareKey=key)
        return _link(self._base, path, **search, orderByAsc=_json(view.ascending))

    def _comparison(self, runs: Sequence[Any], chosen: CaseChoice) -> Iterator[str]:
        if len(chosen.ids) > 1:
            experiments = list(dict.fromkeys(run.info.experiment_id for run in runs))
            link = _link(self._base, "compare-runs", runs=_json(chosen.ids), experiments=_json(experiments))
            yield from _entry("Compare", link, chosen.cut)

    def _study(self, study: _Study) -> Iterator[str]:
        experiment = study.run.info.experiment_id
        run_id = study.run.info.run_id
        yield study.run.info.run_name
        yield from _entry("Study", run_link(self._base, experiment, run_id))
        view = _BY_TIME
        remark = ""
        if study.listing:
            view = _by_score(study.listing, study.has_places)
            if study.listing.has_replicates and not study.has_places:
                remark = "sorted by each case's own score; the means over seeds come when the study or `resume` ends"
        link = self._list(experiment, f"tags.`{PARENT_TAG}` = '{run_id}'", view, study.cases.values())
        yield from _entry("Cases", link, remark)

    def to_one(self, run: Any) -> list[str]:
        study = self._read(run)
        timed = _timed(study.cases.values())
        if study.listing:
            compared = _best_of_each([study], _run_ids(timed), MOST_COMPARED)
        else:
            slowdowns = {child.info.run_id: child.data.metrics.get(SLOWDOWN, 1.0) for child in timed}
            compared = best_of(slowdowns, MOST_COMPARED)
        return [*self._study(study), *self._comparison([run], compared)]

    def to_several(self, runs: Sequence[Any], results: Sequence[Results]) -> list[str]:
        studies = [self._read(run) for run in runs]
        children = [child for study in studies for child in study.cases.values()]
        timed = _run_ids(_timed(children))
        if view := _by_shared_score(studies):
            compared = _best_of_each(studies, timed, MOST_COMPARED)
            listed = _best_of_each(studies, _run_ids(children), _MOST_LISTED)
        else:
            view = _BY_TIME._replace(order=f"tags.`{CASE_TAG}`")
            groups = []
            for group in partners(results):
                found = (studies[index].cases.get(case_id) for index, case_id in group.items())
                groups.append(_run_ids(filter(None, found)))
            compared = whole_groups(groups, timed, MOST_COMPARED)
            listed = whole_groups(groups, _run_ids(children), _MOST_LISTED)
        if untimed := len(children) - len(timed):
            left_out = f"it leaves out {units.count(untimed, 'case')} without a time; see Cases"
            compared = compared._replace(cut="; ".join(filter(None, [compared.cut, left_out])))

        lines = [line for study in studies for line in self._study(study)]
        lines += ["Side by side", *self._comparison(runs, compared)]
        if children and len({run.info.experiment_id for run in runs}) == 1:  # a view belongs to one experiment
            condition = f"attributes.run_id IN ({','.join(map(repr, listed.ids))})"
            lines += _entry("List", self._list(runs[0].info.experiment_id, condition, view, children), listed.cut)
        return lines
