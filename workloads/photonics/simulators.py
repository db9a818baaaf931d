"""Choosing a simulator for a kernel and a backend, and what it will hold."""

from collections.abc import Callable
from importlib import import_module

from backends import Backend
from workloads.photonics.circuit import Simulator
from workloads.photonics.layout import Layout
from workloads.photonics.reference import ReferenceSimulator, reference_bytes


def simulator_class(kernel: str, backend: Backend) -> Callable[[Layout, Backend], Simulator]:
    """Imports numba only when it is needed."""
    if kernel == "reference":
        return ReferenceSimulator
    if backend.on_gpu:
        from workloads.photonics.cuda import CudaSimulator

        return CudaSimulator
    from workloads.photonics.tuned import TunedSimulator

    return TunedSimulator


def load_simulator(kernel: str, backend: Backend) -> None:
    simulator_class(kernel, backend)
    if backend.library == "torch":
        import_module("workloads.photonics.nn")


def peak_bytes(layout: Layout, kernel: str, backend: Backend, distributions: int, angle_copies: int) -> int:
    """The estimate for a workload that itself holds so many arrays of probabilities and of angles."""
    circuit = layout.circuit
    angles = layout.sets * circuit.meshes * circuit.cells * circuit.cell_angles
    own = layout.itemsize * (distributions * layout.rows * circuit.outputs + angle_copies * angles)
    if kernel == "reference":
        return own + reference_bytes(layout)
    normalising = backend.on_gpu and circuit.space == "unbunched"  # done by array code, in two temporaries
    return own + layout.held_bytes() + 2 * normalising * layout.itemsize * layout.rows * circuit.outputs
