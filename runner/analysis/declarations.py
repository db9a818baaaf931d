"""What a case's workload and backend have declared about themselves, or else what holds where they have not."""

from runner.study.schema import Record
from workloads.protocol import UNDECLARED, Presentation

# Errors below these differ by the order of additions alone.
_ROUNDING = {"float64": 1e-12, "float32": 1e-6}


def _declared(record: Record) -> Presentation:
    return UNDECLARED | record["presentation"]


def error_metrics(record: Record) -> list[str]:
    """The metrics whose growth is a regression."""
    return _declared(record)["error_metrics"]


def rounding_error(record: Record) -> float:
    """The largest change of an error metric that the case's precision explains."""
    precision = record["params"].get(f"workload.{_declared(record)['precision_field']}")
    return _ROUNDING.get(str(precision), _ROUNDING["float64"])


def planner_key(record: Record) -> str:
    """The parameter that trades planning time for quicker calls. Most cases do not have it."""
    return f"backend.{_declared(record)['planner_field']}"
