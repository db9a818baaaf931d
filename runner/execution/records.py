"""A case's record: the answers of its workers, merged. docs/results.md describes the format."""

import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from runner.execution.processes import log_tail
from runner.revisions.proof import merged
from runner.revisions.remarks import side_notes, side_warnings
from runner.study import environment
from runner.study.curves import read_journal, stored
from runner.study.folder import journal_path
from runner.study.messages import Examination, Failure, Measurement
from runner.study.schema import Case, Process, Record, Status, Timing
from runner.support import intervals, units
from runner.support.secrets import conceal

_BUSY_CORES = 0.3
_NOTABLE_COMPILE = 0.5  # seconds


def _summarise(by_process: list[list[float]]) -> Timing:
    samples = [sample for process in by_process for sample in process]
    middle = median(samples)
    bounds = intervals.of_typical([median(process) for process in by_process])
    return {
        "median_s": middle,
        "interval_s": [min(bounds[0], middle), max(bounds[1], middle)] if bounds else None,
        "samples_s": samples,
        "by_process_s": by_process,
    }


def _phase_timings(answers: Sequence[Measurement]) -> dict[str, Timing]:
    by_process = [answer["times"]["phases"] for answer in answers]
    return {name: _summarise([phases.get(name, [0.0]) for phases in by_process]) for name in by_process[0]}


def _conditions(processes: list[Process], threads: int, cores: int) -> list[str]:
    """Notes on what may have spoilt the times."""
    notes = []
    if 2 * sum(process["drift"] for process in processes) > len(processes):
        notes.append("Times drifted by over 10% during sampling; raise measure.warmups.")
    if median(process["other_cores"] for process in processes) > _BUSY_CORES * max(cores - threads, 1):
        notes.append("Other programs kept the CPU busy during the timing.")
    if any(process.get("passive") for process in processes):
        notes.append(
            "While other programs crowded the cores, idle OpenMP threads slept instead of spinning. "
            "Set OMP_WAIT_POLICY to choose yourself."
        )
    if threads > cores:
        notes.append(f"{threads} threads share {units.count(cores, 'usable core')}.")
    if median(process["one_off"].get("compile_s", 0) for process in processes) > _NOTABLE_COMPILE:
        notes.append("Set-up or the first call included compiling kernels, which are now cached.")
    return notes


def _bare_record(case: Case, status: Status, study_folder: Path, started: float) -> Record:
    """The part of a record that is the same whether the case was measured or not."""
    node = environment.describe_node()

    def file(name: str) -> str | None:
        path = Path("cases", case["id"], name)
        return path.as_posix() if (study_folder / path).exists() else None

    record: Record = {
        "id": case["id"],
        "name": case["name"],
        "params": case["params"],
        "overrides": case["overrides"],
        "inputs": case["inputs"],
        "presentation": case["presentation"],
        "measure": case["measure"],
        "status": status,
        "reason": None,
        "verified": False,
        "setup_s": None,
        "first_call_s": None,
        "total": None,
        "phases": {},
        "memory": {
            "setup_bytes": None,
            "peak_bytes": None,
            "peak_delta_bytes": None,
            "estimate_bytes": case["estimate_bytes"],
            "admitted_bytes": case["admitted_bytes"],
        },
        "metrics": {},
        "notes": case["notes"],
        "node": node["hostname"],
        "environment": {**node},
        "contended": not case["measure"]["lock"],
        "attempt": uuid.uuid4().hex,
        "started": started,
        "finished": time.time(),
        "mlflow_run_id": None,
        "outputs": file("outputs.npz"),
        "profile": file("profile.prof"),
        "log": file("worker.log"),
    }
    if "revision" in case:
        record["revision"] = case["revision"]
    if case.get("is_function"):
        record["is_function"] = True
    return record


def failed_record(case: Case, failure: Failure, study_folder: Path, started: float) -> Record:
    record = _bare_record(case, failure["status"], study_folder, started)
    record["reason"] = conceal(failure["reason"])
    if failure.get("unproven"):
        record["unproven"] = True
    if record["log"]:
        record["log_tail"] = conceal(log_tail(study_folder / record["log"]))
    if curves := read_journal(journal_path(study_folder, case)):
        record["curves"], record["logged"] = stored(curves)
    return record


def measured_record(
    case: Case, answers: Sequence[Measurement], examination: Examination, study_folder: Path, started: float
) -> Record:
    record = _bare_record(case, "ok", study_folder, started)
    processes = [answer["process"] for answer in answers]
    one_off = {
        name: median(process["one_off"].get(name, 0.0) for process in processes) for name in processes[0]["one_off"]
    }
    cores = record["environment"]["usable_cores"]
    notes = [*case["notes"], *examination["notes"], *(note for answer in answers for note in answer["notes"])]
    notes += _conditions(processes, case["threads"] or cores, cores)
    record["environment"].update(examination["device"])  # type: ignore[typeddict-item]
    for key in ("threads", "python", "versions"):
        record["environment"][key] = examination[key]
    if logged := examination.get("logged"):  # sets stored by earlier releases lack this key and "warnings"
        record["logged"] = logged
    warnings = list(examination.get("warnings", []))
    reports = [answer["loaded"] for answer in answers if "loaded" in answer]
    if "side" in case and reports:
        loaded = merged(reports)
        record["loaded"] = loaded
        warnings += side_warnings(case.get("revision"), loaded)
        notes += side_notes(case["side"], case.get("revision"), loaded) + warnings
    if "answer" in examination:
        record["answer"] = examination["answer"]
    if warnings:
        record["warnings"] = list(map(conceal, warnings))
    return {
        **record,
        "verified": examination["verified"],
        "setup_s": median(process["setup_s"] for process in processes),
        "first_call_s": median(process["first_call_s"] for process in processes),
        "total": _summarise([answer["times"]["total"] for answer in answers]),
        "phases": _phase_timings(answers),
        "memory": {**record["memory"], **examination["memory"]},
        "metrics": examination["metrics"] | one_off,
        "notes": list(dict.fromkeys(map(conceal, notes))),
        "processes": processes,
        "curves": examination["curves"],
        "pictures": examination["pictures"],
    }
