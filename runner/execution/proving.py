"""The proof that each side of a study ran its own code, from what its workers have loaded."""

from collections.abc import Iterable, Sequence

from runner.execution.parents import WorkerContext
from runner.revisions.proof import SideRun, changed_but_not_loaded, merged, reason_not_comparable
from runner.study import axes
from runner.study.folder import StudyFolder
from runner.study.schema import Loaded, Record
from runner.support.errors import UserError


def _series(reports: Iterable[tuple[WorkerContext, Loaded]]) -> list[list[SideRun]]:
    """Sort the sides into series that are compared: one for each interpreter and way of building, in study order."""
    by_side: dict[str, dict[str, list[tuple[WorkerContext, Loaded]]]] = {}
    for context, loaded in reports:
        kind = axes.text([context.python, context.side and context.side["compiled"]])
        sides = by_side.setdefault(kind, {})
        sides.setdefault(axes.text(context.revision), []).append((context, loaded))

    def run_of(group: Sequence[tuple[WorkerContext, Loaded]]) -> SideRun:
        context = group[0][0]
        return SideRun(context.revision, context.sources(), merged(loaded for _, loaded in group))

    return [list(map(run_of, sides.values())) for sides in by_side.values()]


def reason_unproven(reports: Iterable[tuple[WorkerContext, Loaded]]) -> str | None:
    """Why the sides that loaded these files cannot be compared, or None if they can."""
    for runs in _series(reports):
        if reason := reason_not_comparable(runs):
            return reason
    return None


def _reports(study: StudyFolder) -> list[tuple[WorkerContext, Loaded]]:
    records = [(case, study.records.get(case["id"])) for case in study.plan["cases"]]
    return [(WorkerContext.of(case), record["loaded"]) for case, record in records if record and "loaded" in record]


def refuse_unproven(study: StudyFolder, record: Record) -> None:
    """End the study if its newest record breaks the proof. That case then counts as failed."""
    reason = reason_unproven(_reports(study)) if "loaded" in record else None
    if reason:
        record = {**record, "status": "failed", "reason": reason, "unproven": True, "total": None, "phases": {}}
        del record["loaded"]
        study.save_record(record)
    if record.get("unproven"):
        raise UserError(f"No verdict is possible for {record['name']}. {record['reason']}.")


def files_not_loaded(study: StudyFolder) -> list[str]:
    """The files that differ between the sides, but that no worker loaded. The study says nothing about them."""
    configs = {name for case in study.plan["cases"] if "side" in case for name in case["side"]["configs"]}
    by_series = [set(changed_but_not_loaded(runs, configs)) for runs in _series(_reports(study)) if len(runs) > 1]
    return sorted(set.intersection(*by_series)) if by_series else []
