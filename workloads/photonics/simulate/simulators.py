"""The interface of the simulators, and the choice of one for a kernel and a backend."""

from collections.abc import Callable
from functools import partial
from typing import Protocol, Self

from backends import Array, Backend
from backends.clock import kernel_loading
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.device.phase_noise import PhaseNoiseSimulator
from workloads.photonics.simulate.device.simulator import DeviceSimulator, load_device_kernels, runs_on_kernels
from workloads.photonics.simulate.reference.simulator import ReferenceSimulator


class Simulator(Protocol):
    """Runs `sets` sets of angles on each of `batch` inputs, and holds what one backward pass needs.

    With `Circuit.amplitudes`, the result and its gradient are `(sets, batch, outputs, 2)`: the real and imaginary
    parts of `cₙ(s)·√(Πⱼ sⱼ!)`. Those are not divided by anything, even in the unbunched space.
    """

    def forward(self, angles: Array, inputs: Array) -> Array:
        """From `(sets, *angle_shape)` and `(batch, input_width)` to new probabilities `(sets, batch, outputs)`."""

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        """The gradients for the angles and inputs of the last `forward`. It uses up that call's state."""


class ShareableSimulator(Simulator, Protocol):
    """Every simulator on a GPU is one. Until it runs, it holds only tables from `backend.asarray`."""

    def twin(self) -> Self:
        """Of one that has never run: another that shares its tables, and nothing that a pass writes to."""


def simulator_class(kernel: str, backend: Backend) -> Callable[[Layout, Backend], Simulator]:
    """The tuned simulators are imported only when they are chosen, since that starts numba."""
    if kernel == "reference":
        return ReferenceSimulator
    if backend.on_gpu:
        with kernel_loading:
            from workloads.photonics.simulate.gpu.simulator import CudaSimulator

        return CudaSimulator
    with kernel_loading:
        from workloads.photonics.simulate.cpu.simulator import TunedSimulator

    return TunedSimulator


def load_simulator(circuit: Circuit, kernel: str, backend: Backend) -> None:
    """Import the kernels that `new_simulator` will need."""
    simulator_class(kernel, backend)
    if circuit.device is not None and runs_on_kernels(kernel, backend):
        load_device_kernels()


def new_simulator(layout: Layout, kernel: str, backend: Backend) -> Simulator:
    """For a circuit on any device."""
    device = layout.circuit.device
    if device is None:
        return simulator_class(kernel, backend)(layout, backend)
    if device.has_phase_noise:
        return PhaseNoiseSimulator(layout, backend, partial(new_simulator, kernel=kernel, backend=backend))
    return DeviceSimulator(layout, kernel, backend)
