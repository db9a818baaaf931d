"""What a simulator will hold, worked out without building it, and the refusal of one that cannot fit."""

from dataclasses import replace

from backends import Backend
from backends.machine import available_memory
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.gpu.sizes import replay_bytes
from workloads.photonics.simulate.reference.sizes import building_bytes, reference_bytes, table_bytes

_SURELY_FITS = 2**26  # bytes


class CircuitTooLarge(MemoryError, ValueError):
    """Raised before anything is allocated."""


def simulator_bytes(layout: Layout, kernel: str, backend: Backend) -> int:
    """The most that a simulator holds on its device, apart from its results."""
    if kernel == "reference":
        return reference_bytes(layout)
    return layout.held_bytes() + (replay_bytes(layout) if backend.on_gpu else 0)


def transient_bytes(layout: Layout, kernel: str, backend: Backend) -> int:
    """The part of `simulator_bytes` that is free between steps on the CPU, so that a check can use it.

    What torch frees does not count: it stays in the heap as gaps that the check's arrays may not fit into.
    """
    is_freed = kernel == "reference" and backend.library != "torch"
    return reference_bytes(layout) - table_bytes(layout) if is_freed else 0


def staging_bytes(layout: Layout, kernel: str) -> int:
    """The host memory that a simulator on a GPU needs while it builds its tables and sends them over."""
    return building_bytes(layout.circuit) if kernel == "reference" else 2 * layout.table_bytes()


def check_memory(layout: Layout, kernel: str, backend: Backend, besides: int = 0) -> None:
    """Refuse what the host cannot hold, since the system would kill the process without a word."""

    def needs(candidate: Layout) -> int:
        return simulator_bytes(candidate, kernel, backend) + candidate.output_bytes

    needed = needs(layout) + besides
    if needed <= _SURELY_FITS:
        return
    free = available_memory()
    if needed <= free:
        return
    circuit = layout.circuit
    cures = ["fewer photons or modes"]
    if layout.batch > 1 and needs(replace(layout, batch=1)) <= free:
        cures.insert(0, "a smaller batch")
    if circuit.space == "fock" and circuit.photons <= circuit.modes and circuit.window is None:
        unbunched = replace(layout, circuit=replace(circuit, space="unbunched"))
        if needs(unbunched) <= free:
            cures.append('space="unbunched"')
    raise CircuitTooLarge(
        f"an input state of {circuit.photons} photons in {circuit.modes} modes has {circuit.states:.3g} outcomes. "
        f"A batch of {layout.batch} needs {needed / 2**30:,.4g} GiB of memory, but {free / 2**30:.3g} GiB is free. "
        f"Use {', or '.join(cures)}"
    )
