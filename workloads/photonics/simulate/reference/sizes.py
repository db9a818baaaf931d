"""The memory of the reference simulator."""

from workloads.photonics.circuits.description import Circuit
from workloads.photonics.simulate.blocks.layout import Layout


def _links(circuit: Circuit) -> list[int]:
    """For each level below the top, the number of ways to add a photon to one of its outcomes."""
    sizes = circuit.level_sizes
    if circuit.space == "fock":
        return [sizes[k] * circuit.modes for k in range(circuit.photons)]
    return [sizes[k] * (circuit.modes - k) for k in range(circuit.photons)]


def table_bytes(layout: Layout) -> int:
    circuit = layout.circuit
    link_bytes = 8 if circuit.space == "fock" else 16  # a child's index, and in the unbunched space a parent's too
    return link_bytes * sum(_links(circuit)) + layout.itemsize * circuit.states


def building_bytes(circuit: Circuit) -> int:
    """The host memory that it takes to work out the tables, besides the tables themselves."""
    sizes = circuit.level_sizes
    return max(28 * count + 3 * (k + 1) * sizes[k + 1] for k, count in enumerate(_links(circuit)))


def reference_bytes(layout: Layout) -> int:
    """The most that the simulator holds, while it builds its tables or while it works."""
    circuit = layout.circuit
    sizes = circuit.level_sizes
    # These count the reals of one row.
    amplitudes = 2 * sum(sizes)
    at_the_top = 3 * sizes[-1]
    within_a_step = 2 * max(sizes[:-1]) + 6 * max(_links(circuit)) // circuit.modes
    light = 2 * circuit.modes * circuit.photons
    in_slos = amplitudes + max(at_the_top, within_a_step) + 3 * light  # the light, a copy of it and its gradient
    in_optics = 8 * light  # those three, and a layer's temporary arrays
    row = max(in_slos, in_optics) + 2 * circuit.inputs
    working = layout.itemsize * layout.rows * row + 2 * layout.angle_bytes
    return table_bytes(layout) + max(building_bytes(circuit), working)
