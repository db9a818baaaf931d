"""Finding the libraries that a parent may import once, for all the workers that it forks."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType

from runner.support.paths import OWN_PACKAGES
from runner.worker.imports.watching import before_import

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
_HEAVY_LIBRARIES = ("torch", "perceval", "numba")  # those of them that are worth a new fork
TORCH_COMPILER = "torch._dynamo"
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
_READ_AT_IMPORT = ("NUMBA_", "OMP_", "GOMP_", "MKL_", "TORCH_", "PYTORCH_", "ATEN_")  # the starts of variables' names


def _numba_has_threads() -> bool:
    if numba := sys.modules.get("numba"):
        with suppress(ValueError):  # it has chosen no threading layer yet
            return bool(numba.threading_layer())
    return False


def before_heavy_imports(action: Callable[[str], None], tried: Collection[str]) -> None:
    """Call the action with a heavy library's name, when it is about to be imported just as a parent would import it.

    Those that the parent has `tried` already are left out, so that asking again comes to an end.
    """
    variables = dict(os.environ)
    folders = list(sys.path)
    worker = os.getpid()

    def offer(module: ModuleType) -> None:
        usual = PathFinder.find_spec(module.__name__, folders)
        is_installed = usual and usual.origin == module.__file__ and "-packages/" in str(usual.origin)
        if is_installed and os.getpid() == worker and os.environ == variables:
            action(module.__name__)

    for name in _HEAVY_LIBRARIES:
        if name not in tried:
            before_import(name, offer)


def names_optimisers(target: str) -> bool:
    """Whether the target is the user's, and its module's text speaks of `torch.optim`."""
    if target.partition(".")[0] in OWN_PACKAGES or not sys.modules.get("torch"):
        return False
    with suppress(KeyError, OSError, TypeError):  # a notebook has no source
        return re.search(r"\boptim\b", inspect.getsource(sys.modules[target.rpartition(".")[0]])) is not None
    return False


class Preloadable:
    """Watches a worker's imports for the libraries that a parent could have imported for it."""

    def __init__(self) -> None:
        self._variables = dict(os.environ)
        self._harmless = list(_HARMLESS_LIBRARIES)
        self._own: list[str] = []

    def _has_set(self, starts: tuple[str, ...]) -> bool:
        """Whether the worker has set a variable whose name has one of these starts."""
        return any(name.startswith(starts) and self._variables.get(name) != value for name, value in os.environ.items())

    def may_preload_compiler(self) -> bool:
        """It reads variables of its own. It might also look for GPUs, which would keep forks from using them."""
        return not self._has_set(("TORCH", *_READ_AT_IMPORT)) and not any(map(os.path.exists, _GPU_DRIVERS))

    def import_for_optimisers(self, target: str) -> None:
        """torch's first optimiser imports torch's compiler, which would otherwise happen within a timed call."""
        if not names_optimisers(target):
            return
        if self.may_preload_compiler():
            self._harmless.append(TORCH_COMPILER)
        with suppress(ImportError):
            import_module(TORCH_COMPILER)

    def note_own_modules(self) -> None:
        """The built-in modules that are loaded so far, unless they have started threads, as earlier kernels did."""
        if not _numba_has_threads():
            self._own = [name for name in sys.modules if name.partition(".")[0] in OWN_PACKAGES]

    def found(self) -> list[str]:
        """None, if the user's code has set a variable that a library may read when it is imported."""
        if self._has_set(_READ_AT_IMPORT):
            return []
        return [name for name in self._harmless if sys.modules.get(name)] + self._own
