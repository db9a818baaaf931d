"""From a config to cases, workers and records, and from the records to MLflow, plots and answers.

From Python: `run`, `load`, `Study` and `UserError`. They are imported when first used, since every worker and
`--help` import this package.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from runner.api.running import run
    from runner.api.study import Study, load
    from runner.support.errors import UserError

__all__ = ["Study", "UserError", "load", "run"]
_HOMES = {"run": "api.running", "load": "api.study", "Study": "api.study", "UserError": "support.errors"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
