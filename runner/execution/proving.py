"""The proof that each side of a study ran its own code, from what its workers have loaded."""

from collections.abc import Iterable, Sequence

from runner.execution.parents import WorkerContext
from runner.revisions.proof import SideRun, changed_but_not_loaded, merged, reason_not_comparable
from runner.study import axes
from runner.study.folder import StudyFolder
from runner.study.schema import Loaded, Record
from runner.support.errors import UserError


def _series(reports: Iterable[tuple[WorkerContext, Loaded]]) -> list[list[SideRun]]:
    """For each interpreter and way of building, its sides in the study's order."""
    by_side: dict[str, dict[str, list[tuple[WorkerContext, Loaded]]]] = {}
    for context, loaded in reports:
        kind = axes.text([context.python, context.side and context.side["compiled"]])
        by_side.setdefault(kind, {}).setdefault(axes.text(context.revision), []).append((context, loaded))

    def run_of(group: Sequence[tuple[WorkerContext, Loaded]]) -> SideRun:
        context = group[0][0]
        return SideRun(context.revision, context.sources(), merged(loaded for _, loaded in group))

    return [list(map(run_of, sides.values())) for sides in by_side.values()]


def reason_unproven(reports: Iterable[tuple[WorkerContext, Loaded]]) -> str | None:
    return next(filter(None, map(reason_not_comparable, _series(reports))), None)


def _reports(study: StudyFolder) -> list[tuple[WorkerContext, Loaded]]:
    records = [(case, study.records.get(case["id"])) for case in study.plan["cases"]]
    return [(WorkerContext.of(case), record["loaded"]) for case, record in records if record and "loaded" in record]


def refuse_unproven(study: StudyFolder, record: Record) -> None:
    """End the study if its newest record breaks the proof. That case then counts as failed."""
    if "loaded" in record and (reason := reason_unproven(_reports(study))):
        record = {**record, "status": "failed", "reason": reason, "unproven": True, "total": None, "phases": {}}
        del record["loaded"]
        study.save_record(record)
    if record.get("unproven"):
        raise UserError(f"No verdict is possible for {record['name']}. {record['reason']}.")


def files_not_loaded(study: StudyFolder) -> list[str]:
    """Those that differ between the sides and that no worker loaded, so that the study says nothing about them."""
    configs = {name for case in study.plan["cases"] if "side" in case for name in case["side"]["configs"]}
    by_series = [set(changed_but_not_loaded(runs, configs)) for runs in _series(_reports(study)) if runs[1:]]
    return sorted(set.intersection(*by_series)) if by_series else []
