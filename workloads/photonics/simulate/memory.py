"""What a simulator will hold, worked out without building it, and the refusal of one that cannot fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from backends import Backend
from backends.machine import available_memory
from workloads.base import Conflict
from workloads.photonics.circuits.description import CircuitTooLarge
from workloads.photonics.circuits.phases import angle_map
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.device.plan import plan_for
from workloads.photonics.simulate.device.simulator import runs_on_kernels
from workloads.photonics.simulate.device.sizes import DeviceSizes
from workloads.photonics.simulate.reference.sizes import building_bytes, reference_bytes, table_bytes

_SURELY_FITS = 2**26  # bytes
_ELEMENT_BYTES = 500  # as Python's objects, while a circuit with phase noise is rewritten


def _phase_noise_bytes(layout: Layout, kernel: str, backend: Backend) -> int:
    """Each row's angles and their terms in float64, several times over, and the simulator that takes them."""
    tables = angle_map(layout.circuit)
    exact = Layout(tables.exact, 1, layout.rows, layout.dtype)
    row = 4 * tables.values.size + 6 * len(tables.offset) + 2 * layout.circuit.weight_count
    return (
        8 * layout.rows * row
        + _ELEMENT_BYTES * len(tables.exact.elements or ())
        + simulator_bytes(exact, kernel, backend)
    )


def simulator_bytes(layout: Layout, kernel: str, backend: Backend) -> int:
    """The most that a simulator holds on its device, apart from its results."""
    device = layout.circuit.device
    if device is not None and device.has_phase_noise:
        return _phase_noise_bytes(layout, kernel, backend)
    if device is not None:
        return DeviceSizes(layout, backend.thread_count).held_bytes(runs_on_kernels(kernel, backend))
    if kernel == "reference":
        return reference_bytes(layout)
    return layout.held_bytes(backend.on_gpu)


def transient_bytes(layout: Layout, kernel: str, backend: Backend) -> int:
    """The part of `simulator_bytes` that is free between steps on the CPU, so that a check can use it.

    What torch frees does not count: it stays in the heap as gaps that the check's arrays may not fit into.
    """
    is_freed = kernel == "reference" and backend.library != "torch" and layout.circuit.device is None
    return reference_bytes(layout) - table_bytes(layout) if is_freed else 0


def staging_bytes(layout: Layout, kernel: str) -> int:
    """The host memory that a simulator on a GPU needs while it builds its tables and sends them over."""
    if layout.circuit.device is not None:
        return DeviceSizes(layout, 1).building_bytes()
    return building_bytes(layout.circuit) if kernel == "reference" else 2 * layout.table_bytes(on_gpu=True)


def require_plan(layout: Layout) -> None:
    """Refuse a device that has too many steps even to estimate its memory."""
    if layout.circuit.device is not None:
        plan_for(layout.circuit)


@contextmanager
def as_conflict() -> Iterator[None]:
    """For a workload's fields: a sweep skips a case that is too large."""
    try:
        yield
    except CircuitTooLarge as error:
        raise Conflict(str(error)) from None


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
    if (
        circuit.space == "fock"
        and circuit.photons <= circuit.modes
        and circuit.window is None
        and circuit.device is None
    ):
        unbunched = replace(layout, circuit=replace(circuit, space="unbunched"))
        if needs(unbunched) <= free:
            cures.append('space="unbunched"')
    raise CircuitTooLarge(
        f"an input state of {circuit.photons} photons in {circuit.modes} modes has {circuit.states:.3g} outcomes. "
        f"A batch of {layout.batch} needs {needed / 2**30:,.4g} GiB of memory, but {free / 2**30:.3g} GiB is free. "
        f"Use {', or '.join(cures)}"
    )
