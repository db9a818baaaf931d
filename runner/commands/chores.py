"""The runner's own slow imports, which it can do on another core while a parent imports the user's libraries."""

from collections.abc import Callable, Sequence
from importlib import import_module

from runner.support.garbage import importing


def _import_mlflow() -> None:
    from runner.tracking.client import import_mlflow

    import_mlflow()


def _import_matplotlib() -> None:
    import_module("runner.report.images.files")


def chores_for(overrides: Sequence[str]) -> list[Callable[[], object]]:
    """The config is not composed yet, so only the command line can tell that one is needless."""
    if "dry_run=true" in overrides:
        return []
    by_switch = {"tracking.enabled=false": _import_mlflow, "plots=false": _import_matplotlib}
    return [importing()(chore) for switch, chore in by_switch.items() if switch not in overrides]
