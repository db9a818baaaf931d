"""A device's simulator: the optics, then the plan's steps, and then the division by the chance of success."""

from copy import copy
from functools import cached_property
from importlib import import_module
from typing import Any, Self

import numpy as np

from backends import Array, Backend
from backends.clock import kernel_loading
from workloads.photonics.circuits.detection import device_of
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.device.arrays import ArrayColumns, ArraySteps
from workloads.photonics.simulate.device.sizes import DeviceSizes
from workloads.photonics.simulate.device.source import SourceModel, SourceValues


def runs_on_kernels(kernel: str, backend: Backend) -> bool:
    """A GPU runs the array code, whatever the `kernel`."""
    return kernel != "reference" and not backend.on_gpu


def load_device_kernels() -> Any:
    """Importing them starts numba."""
    with kernel_loading:
        from workloads.photonics.simulate.device import lanes

    return lanes


class DeviceSimulator:
    """A `Simulator` for a device without phase noise. With trainable noise, the last inputs are the plan's chances.

    If the selection rejects outcomes, the columns `q` are divided by their sum `Z`:

        p = q / Z,    gq = (g - Σ g·p) / Z
    """

    def __init__(self, layout: Layout, kernel: str, backend: Backend) -> None:
        circuit = layout.circuit
        device = device_of(circuit)
        self._layout = layout
        self._operation = backend.operation
        self._wrap: Any = _unchanged
        self._unwrap: Any = _unchanged
        if runs_on_kernels(kernel, backend):
            lanes = load_device_kernels()
            from backends.threads import use_threads

            sizes = DeviceSizes(layout, use_threads(backend.thread_count))
            self._columns = lanes.TunedColumns(sizes)
            self._steps = lanes.LaneSteps(sizes)
            self._unwrap = backend.native
            if backend.library == "torch":
                self._wrap = import_module("torch").from_numpy
            backend = Backend(backend.thread_count)  # the kernels work in NumPy's arrays
        else:
            sizes = DeviceSizes(layout, 1)
            self._columns = ArrayColumns(sizes, backend)
            self._steps = ArraySteps(sizes, backend)
        self._backend = backend
        self._xp = backend.xp
        self._is_trained = bool(device.trainable)
        self._divides = circuit.is_selected and not circuit.amplitudes and not device.gives_success
        self._light_shape = (layout.sets, layout.batch, len(circuit.lit_modes), circuit.modes, 2)
        self._factor_shape = (layout.sets, layout.batch, sizes.factors)
        chances = SourceModel(circuit).chances(SourceValues.of(device.noise))
        self._chances = backend.asarray(np.array(chances), layout.dtype)

    def twin(self) -> Self:
        twin = copy(self)
        twin._columns = self._columns.twin()
        twin._steps = copy(self._steps)
        return twin

    @cached_property
    def _factors(self) -> Array:
        """Each row's chances, and then its light. The first pass makes it, so that twins do not share it."""
        factors = self._backend.zeros(self._factor_shape, self._layout.dtype)
        factors[..., : self._layout.circuit.chances] = self._chances
        return factors

    def forward(self, angles: Array, inputs: Array) -> Array:
        layout = self._layout
        circuit = layout.circuit
        inputs = self._unwrap(inputs)
        with self._operation("mesh"):
            light = self._columns.forward(self._unwrap(angles), inputs[:, : circuit.inputs])
        with self._operation("device"):
            self._factors[..., circuit.chances :] = light.reshape(layout.sets, layout.batch, -1)
            if self._is_trained:
                self._factors[..., : circuit.chances] = inputs[:, circuit.inputs :]
            result = self._steps.forward(self._factors.reshape(layout.rows, -1))
            if self._divides:
                tiny = float(np.finfo(layout.dtype).tiny)
                self._totals = self._xp.sum(result, axis=-1, keepdims=True).clip(min=tiny)
                result /= self._totals
        return self._wrap(result.reshape(layout.sets, layout.batch, *circuit.result_shape))

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        layout = self._layout
        chances = layout.circuit.chances
        xp = self._xp
        with self._operation("device adjoint"):
            grad = self._unwrap(grad).reshape(layout.rows, -1)
            if self._divides:
                grad = grad - xp.sum(grad * self._unwrap(probabilities).reshape(grad.shape), axis=-1, keepdims=True)
                grad /= self._totals
            grad_factors = self._steps.backward(grad)
        with self._operation("mesh adjoint"):
            grad_angles, grad_inputs = self._columns.backward(grad_factors[:, chances:].reshape(self._light_shape))
        if self._is_trained:
            grad_chances = grad_factors[:, :chances].reshape(layout.sets, layout.batch, chances).sum(0)
            grad_inputs = xp.concatenate([grad_inputs, grad_chances], axis=1)
        return self._wrap(grad_angles), self._wrap(grad_inputs)


def _unchanged(array: Array) -> Array:
    return array
