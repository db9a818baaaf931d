"""Choosing a simulator for a kernel and a backend, and what it will hold."""

from collections.abc import Callable

from backends import Backend
from backends.machine import available_memory
from workloads.photonics.blocks.layout import Layout
from workloads.photonics.circuit import Simulator
from workloads.photonics.gpu.sizes import replay_bytes
from workloads.photonics.reference import ReferenceSimulator, building_bytes, reference_bytes, table_bytes

_SURELY_FITS = 2**26  # bytes


class TooLarge(MemoryError, ValueError):
    """Raised before anything is allocated."""


def simulator_class(kernel: str, backend: Backend) -> Callable[[Layout, Backend], Simulator]:
    """Imports numba only when it is needed."""
    if kernel == "reference":
        return ReferenceSimulator
    if backend.on_gpu:
        from workloads.photonics.gpu.simulator import CudaSimulator

        return CudaSimulator
    from workloads.photonics.cpu.simulator import TunedSimulator

    return TunedSimulator


def simulator_bytes(layout: Layout, kernel: str, backend: Backend) -> int:
    """The most that a simulator holds on its device, apart from its results."""
    if kernel == "reference":
        return reference_bytes(layout)
    return layout.held_bytes() + (replay_bytes(layout) if backend.on_gpu else 0)


def transient_bytes(layout: Layout, kernel: str, backend: Backend) -> int:
    """The part of `simulator_bytes` that a check can use between steps, on the CPU.

    torch's freed tensors stay in the heap as gaps that the check's arrays may not fill.
    """
    is_freed = kernel == "reference" and backend.library != "torch"
    return reference_bytes(layout) - table_bytes(layout) if is_freed else 0


def staging_bytes(layout: Layout, kernel: str) -> int:
    """The host memory that a simulator on a GPU needs while it builds its tables and sends them over."""
    return building_bytes(layout.circuit) if kernel == "reference" else 2 * layout.table_bytes()


def check_memory(layout: Layout, kernel: str, backend: Backend, besides: int = 0) -> None:
    """Refuse what the host cannot hold, since the system would kill the process without a word."""
    circuit, needed = layout.circuit, simulator_bytes(layout, kernel, backend) + layout.output_bytes + besides
    if needed > _SURELY_FITS and needed > (free := available_memory()):
        cures = ["a smaller batch"] * (layout.batch > 1) + ["fewer photons or modes"]
        cures += ['space="unbunched"'] * (circuit.space == "fock" and circuit.photons <= circuit.modes)
        raise TooLarge(
            f"an input state of {circuit.photons} photons in {circuit.modes} modes has {circuit.states:.3g} outcomes. "
            f"A batch of {layout.batch} needs {needed / 2**30:,.4g} GiB of memory, but {free / 2**30:.3g} GiB is free. "
            f"Use {', or '.join(cures)}"
        )
