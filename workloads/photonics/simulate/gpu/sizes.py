"""The arrays that a simulator has only on a GPU. Planning reads this, so it loads no kernels."""

from workloads.photonics.simulate.blocks.layout import Layout

_WORTH_COPYING = 2**22  # bytes; a GPU copies so many in about the time of one launch


def result_shape(layout: Layout) -> tuple[int, ...]:
    return (layout.sets, layout.batch, *layout.circuit.result_shape)


def replay_bytes(layout: Layout) -> int:
    """What the graphs' own arrays take, or 0 for a layout that is too large to gain from graphs."""
    size = layout.output_bytes + layout.angle_bytes
    return 2 * size if size <= _WORTH_COPYING else 0
