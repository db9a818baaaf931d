"""Each public class has an example in its docstring, and it runs."""

import doctest
from pkgutil import resolve_name

import pytest
from helpers import WORKLOADS, needs_torch

PLAIN = [
    *(f"{kind.__module__}.{kind.__name__}" for kind in WORKLOADS.values()),
    "workloads.photonics.UserCircuit",
    "workloads.imaging.refining.RefiningTrial",
    "backends.Backend",
    "backends.numpy_backend.NumpyBackend",
    "backends.fftw_backend.FFTWBackend",
]
WITH_TORCH = [
    "backends.torch_backend.TorchBackend",
    "workloads.photonics.training.QGANTraining",
    *(f"workloads.photonics.nn.{name}" for name in ("InterferometerBank", "PhotonicGenerator", "QuantumLayer")),
]


@pytest.mark.parametrize("name", [*PLAIN, *(pytest.param(name, marks=needs_torch) for name in WITH_TORCH)])
def test_the_example_in_the_docstring(name):
    own, *of_methods = doctest.DocTestFinder().find(resolve_name(name))
    assert own.examples
    assert not any(doctest.DocTestRunner().run(test).failed for test in (own, *of_methods))
