"""Ways to spoil an output in place, each of which a check must catch."""

import numpy as np
import pytest


def zeroed(values):
    values[...] = 0


def halved_in_part(values):
    values[len(values) // 2 :] /= 2


def swapped(values):
    """Two entries of middling size: a check that looks only at the extremes, or at a sample, misses them."""
    ranked = np.argsort(np.abs(values))
    first, second = ranked[len(values) * 5 // 8], ranked[len(values) * 7 // 8]
    values[[first, second]] = values[[second, first]]


def one_nan(values):
    values[len(values) // 3] = np.nan


def assert_each_spoilt_output_is_caught(outputs, check):
    for name, sound in outputs.items():
        for spoil in (zeroed, halved_in_part, one_nan, swapped)[: 4 if sound.size > 1 else 3]:
            spoilt = sound.copy()
            spoil(spoilt.reshape(-1))
            with pytest.raises(AssertionError, match=name):
                check(outputs | {name: spoilt})
        with pytest.raises(AssertionError, match=f"{name}: its shape"):
            check(outputs | {name: sound[None]})
