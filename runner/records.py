"""A case's record: the answers of its workers, merged. docs/results.md describes the format."""

import time
import uuid
from pathlib import Path
from statistics import median

from runner import environment, stats, units
from runner.processes import log_tail
from runner.redaction import redact
from runner.storage import Json

GOOD = ("ok", "skipped")
_FROM_PLAN = ("id", "name", "params", "overrides", "inputs", "presentation", "measure")
_OF_A_PROCESS = (
    *("setup_s", "first_call_s", "one_off", "warmups", "calls_per_sample"),
    *("drift", "pace_s", "own_cores", "other_cores"),
)
_FILES = {"outputs": "outputs.npz", "profile": "profile.prof", "log": "worker.log"}
_BUSY_CORES = 0.3
_NOTABLE_COMPILE = 0.5  # seconds


def _summarise(by_process: list[list[float]]) -> Json:
    samples = [sample for process in by_process for sample in process]
    middle, bounds = median(samples), stats.interval([median(process) for process in by_process])
    return {
        "median_s": middle,
        "interval_s": bounds and [min(bounds[0], middle), max(bounds[1], middle)],
        "samples_s": samples,
        "by_process_s": by_process,
    }


def _notes(answers: list[Json], threads: int, cores: int) -> list[str]:
    notes = [note for answer in answers for note in answer["notes"]]
    if 2 * sum(answer["drift"] for answer in answers) > len(answers):
        notes.append("Times drifted by over 10% during sampling; raise measure.warmups.")
    if median(answer["other_cores"] for answer in answers) > _BUSY_CORES * max(cores - threads, 1):
        notes.append("Other programs kept the CPU busy during the timing.")
    if threads > cores:
        notes.append(f"{threads} threads share {units.count(cores, 'usable core')}.")
    if median(answer["one_off"].get("compile_s", 0) for answer in answers) > _NOTABLE_COMPILE:
        notes.append("Set-up or the first call included compiling kernels, which are now cached.")
    return notes


def _measurements(answers: list[Json]) -> Json:
    first = answers[0]
    one_off = {name: median(a["one_off"].get(name, 0.0) for a in answers) for name in first["one_off"]}
    operations = {f"operation_s/{name}": seconds for name, seconds in first.get("operations", {}).items()}
    return {
        "verified": first.get("verified", False),
        "setup_s": median(answer["setup_s"] for answer in answers),
        "first_call_s": median(answer["first_call_s"] for answer in answers),
        "total": _summarise([answer["total"] for answer in answers]),
        "phases": {name: _summarise([a["phases"].get(name, [0.0]) for a in answers]) for name in first["phases"]},
        "processes": [{key: answer[key] for key in _OF_A_PROCESS} for answer in answers],
        "metrics": first["metrics"] | one_off | operations,
        "curves": first["curves"],
        "pictures": first.get("pictures", []),
    }


def make_record(case: Json, answers: list[Json], study_folder: Path, started: float) -> Json:
    """The last answer decides the status: a case stops at its first worker that is not `ok`."""
    last, node, folder = answers[-1], environment.describe_node(), Path("cases", case["id"])
    record: Json = {key: case[key] for key in _FROM_PLAN} | {
        "status": last["status"],
        "reason": redact(last.get("reason")),
        "verified": False,
        "setup_s": None,
        "first_call_s": None,
        "total": None,
        "phases": {},
        "memory": dict.fromkeys(("setup_bytes", "peak_bytes", "peak_delta_bytes"))
        | {"estimate_bytes": case["estimate_bytes"]},
        "metrics": {},
        "notes": case["notes"],
        "node": node["hostname"],
        "environment": node | answers[0].get("device", {}),
        "contended": not case["measure"]["lock"],
        "attempt": uuid.uuid4().hex,
        "started": started,
        "finished": time.time(),
        "mlflow_run_id": None,
    }
    for key, name in _FILES.items():
        record[key] = (folder / name).as_posix() if (study_folder / folder / name).exists() else None
    if last["status"] == "ok":
        record |= _measurements(answers)
        record["memory"] |= answers[0]["memory"]
        record["notes"] = list(dict.fromkeys(case["notes"] + _notes(answers, case["threads"], node["usable_cores"])))
    elif record["log"]:
        record["log_tail"] = redact(log_tail(study_folder / record["log"]))
    return record


def process_medians(timing: Json) -> list[float]:
    return [median(samples) for samples in timing["by_process_s"]]


def succeeded(records: list[Json]) -> bool:
    statuses = {record["status"] for record in records}
    return "ok" in statuses and statuses <= set(GOOD)
