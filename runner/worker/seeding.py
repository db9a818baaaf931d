"""Giving a case's `seed` to the global generators of Python, NumPy, torch and CuPy."""

import random
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from runner.worker.imports.watching import after_import


def _seed_torch(seed: int, torch: Any) -> None:
    torch.manual_seed(seed % 2**64)


def _seed_cupy(seed: int, cupy: Any) -> None:
    with suppress(Exception):  # without a usable GPU it fails in many ways, and then draws nothing either
        cupy.random.seed(seed % 2**64)


_LIBRARIES: dict[str, Callable[[int, Any], None]] = {"torch": _seed_torch, "cupy": _seed_cupy}


def seed_loaded(seed: int) -> None:
    """Seed the generators of the libraries that are loaded."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for name, seed_library in _LIBRARIES.items():
        if library := sys.modules.get(name):
            seed_library(seed, library)


def seed_all(seed: int) -> None:
    """The same, and each of the others as soon as something imports it."""
    seed_loaded(seed)
    for name, seed_library in _LIBRARIES.items():
        if name not in sys.modules:
            after_import(name, partial(seed_library, seed))
