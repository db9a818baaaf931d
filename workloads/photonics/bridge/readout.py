"""The readout's stages as a torch module. Autograd differentiates their `forward`, to any order."""

from collections.abc import Callable
from typing import Any, Self

import torch

from workloads.photonics.bridge.engines import ANY_DEVICE
from workloads.photonics.readout.chain import StageChain
from workloads.photonics.readout.stage import Key


def _placed_like(table: torch.Tensor | None, like: torch.Tensor) -> torch.Tensor | None:
    """The table on that tensor's device. A table of floats also takes its precision, but one of indices never does."""
    if table is None:
        return None
    follows_precision = table.is_floating_point() and like.is_floating_point()
    return table.to(like.device, like.dtype if follows_precision else table.dtype)


class Readout(torch.nn.Module):
    """Maps `(..., outcomes)` probabilities, or `(..., outcomes, 2)` amplitudes, to the columns of a chain's end."""

    def __init__(self, chain: StageChain) -> None:
        super().__init__()
        self._set_chain(chain)

    def _set_chain(self, chain: StageChain) -> None:
        self._chain = chain
        tables = (stage.table() for stage in chain.stages)
        self._tables = [None if table is None else torch.from_numpy(table) for table in tables]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_chain" not in state:  # release 4d263f4 pickled it, with these attributes
            groups = state["size"] if state["_is_grouped"] else None
            self._set_chain(StageChain(state["_circuit"], state["output"], groups, state["grouping"]))
            self._table = None

    def _apply(self, convert: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """The tables follow `.to()`. As buffers they would lose their values on the `meta` device and in `to_empty`."""
        for number, table in enumerate(self._tables):
            if table is not None:
                like = convert(table[:0])
                if not like.is_meta:
                    self._tables[number] = _placed_like(table, like)
        return super()._apply(convert, recurse)

    def extra_repr(self) -> str:
        stages = ", ".join(type(stage).__name__ for stage in self._chain.stages)
        return f"output={self._chain.output}, size={self._chain.columns.size}, stages=[{stages}]"

    def keys(self) -> list[Key]:
        return self._chain.columns.keys()

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        for stage, table in zip(self._chain.stages, self._tables, strict=True):
            values = stage.forward(values, _placed_like(table, values), ANY_DEVICE)
        return values
