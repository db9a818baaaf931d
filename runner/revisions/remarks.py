"""What the user should know about how a side was put together."""

from runner.study.schema import Loaded, Revision, Side
from workloads.base import some_of


def benchmark_notes(side: Side, revision: Revision | None) -> list[str]:
    if not (revision and side["benchmark"]):
        return []
    files = some_of(side["benchmark"])
    return [f"The benchmark is newer than the revision, which takes it from the working tree: {files}."]


def side_notes(side: Side, revision: Revision | None, loaded: Loaded) -> list[str]:
    notes = benchmark_notes(side, revision)
    if copied := [name for name in loaded["copied"] if name not in side["benchmark"]]:
        notes.append(f"Git ignores {some_of(copied)}, so the revision used a copy of the working tree's.")
    return notes


def side_warnings(revision: Revision | None, loaded: Loaded) -> list[str]:
    warnings = []
    if loaded["shared"]:
        shared = some_of(loaded["shared"])
        warnings.append(f"With build=false, the sides share {shared}, so compiled code is not compared.")
    if revision and loaded["copied"] and not loaded["built"] and set(loaded["files"]) <= set(loaded["copied"]):
        warnings.append("The benchmark loaded none of the revision's own files, so both sides timed the same code.")
    return warnings
