"""The fused image map and Adam give what their array code gives, and that gives what torch gives."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_close, cpu_backend, needs_torch
from hypothesis import given
from hypothesis import strategies as st

from workloads.photonics.adam import Adam, FusedAdam
from workloads.photonics.circuits.mesh import layer_circuit
from workloads.photonics.readout.images import FusedPainter, ImageMap, Painter
from workloads.photonics.simulate.blocks.layout import Layout

DTYPES = pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])


@DTYPES
@given(*(st.integers(1, most) for most in (3, 4, 70, 70)), st.booleans())
def test_the_fused_image_map_equals_the_array_code(dtype, tolerance, heads, batch, patch, outcomes, with_ties):
    circuit = replace(layer_circuit(12, 3, "fock", 1, 0, None), window=range(outcomes))
    layout, image_map = Layout(circuit, heads, batch, dtype), ImageMap((1, heads, patch), heads)
    rng = np.random.default_rng(patch)
    p, grad = rng.random((heads, batch, outcomes)).astype(dtype), rng.normal(size=(batch, heads * patch)).astype(dtype)
    if with_ties:
        p = np.ceil(3 * p) / 3
    plain, fused = (kind(image_map, layout, cpu_backend(threads=1)) for kind in (Painter, FusedPainter))
    for actual, expected in zip(fused.paint_with_loss(p), plain.paint_with_loss(p), strict=True):
        assert actual.dtype == expected.dtype
        assert_close(actual, expected, tolerance)
    fused.adjoint(grad + 1, p[::-1].copy())  # leaves nothing behind
    scale = np.abs(grad).sum(axis=1).max() / p.min()
    assert np.abs(fused.adjoint(grad, p, 0.5) - plain.adjoint(grad, p, 0.5)).max() <= tolerance * scale


@needs_torch
@DTYPES
@pytest.mark.parametrize("kind", [Adam, FusedAdam])
@pytest.mark.parametrize("backend_name", ["numpy", "torch"])
def test_adam_takes_torchs_steps(kind, backend_name, dtype, tolerance):
    import torch

    rng, backend = np.random.default_rng(0), cpu_backend(backend_name, 1)
    start = rng.normal(size=(3, 13)).astype(dtype)
    weights, theirs = backend.asarray(start), torch.tensor(start, requires_grad=True)
    adam, optimiser = kind(weights, 0.1, backend, (0.5, 0.99)), torch.optim.Adam([theirs], 0.1, (0.5, 0.99))
    for grad in (rng.normal(size=(6, 3, 13)) * np.logspace(-9, 1, 13)).astype(dtype):
        adam.step(backend.asarray(grad))
        theirs.grad = torch.tensor(grad)
        optimiser.step()
        assert_close(backend.to_numpy(weights), theirs.detach().numpy(), tolerance)
