"""Finding the libraries that a parent may import once, for all the workers that it forks."""

import os
import sys
from contextlib import suppress

from runner.support.paths import OWN_PACKAGES

# Importing one of these starts no thread and opens no device, so a parent may do it before it forks.
_HARMLESS_LIBRARIES = (
    "torch",
    "array_api_compat.torch",
    "numba",
    "perceval",
    "scipy.fft",
    "threadpoolctl",
    "backends.numba_internals",
    "backends.simd",
)
_READ_AT_IMPORT = ("NUMBA_", "OMP_", "GOMP_", "MKL_", "TORCH_", "PYTORCH_", "ATEN_")  # the starts of variables' names


def _numba_has_threads() -> bool:
    if numba := sys.modules.get("numba"):
        with suppress(ValueError):  # it has chosen no threading layer yet
            return bool(numba.threading_layer())
    return False


class Preloadable:
    """Watches a worker's imports for the libraries that a parent could have imported for it."""

    def __init__(self) -> None:
        self._variables = dict(os.environ)
        self._own: list[str] = []

    def note_own_modules(self) -> None:
        """The built-in modules that are loaded so far, unless they have started threads, as earlier kernels did."""
        if not _numba_has_threads():
            self._own = [name for name in sys.modules if name.partition(".")[0] in OWN_PACKAGES]

    def found(self) -> list[str]:
        """None, if the user's code has set a variable that a library may read when it is imported."""
        changed = {name for name, value in os.environ.items() if self._variables.get(name) != value}
        if any(name.startswith(_READ_AT_IMPORT) for name in changed):
            return []
        return [name for name in _HARMLESS_LIBRARIES if sys.modules.get(name)] + self._own
