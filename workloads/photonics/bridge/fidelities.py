"""The squared permanents of all pairs of two lists of columns. simulate/cpu/permanents.py has the equations."""

from typing import Any

import torch
from torch import Tensor

from workloads.photonics.bridge.operation import Operation


class Fidelities(Operation):
    """Maps two tensors `(rows, photons, modes, 2)` to `|perm(Y†·X)|²`, as `(len(xs), len(ys))`.

    With `upper_only`, the caller must not use the entries below the diagonal.
    """

    by_row = (True, False)

    def __init__(self, photons: int, kernel: str, upper_only: bool) -> None:
        super().__init__(kernel)
        self._photons = photons
        self._upper_only = upper_only

    def __reduce__(self) -> tuple[Any, ...]:
        return Fidelities, (self._photons, self.kernel, self._upper_only)

    def result_shape(self, *arguments: Tensor) -> list[int]:
        return [argument.shape[0] for argument in arguments]

    def too_large(self, *arguments: Tensor) -> tuple[str, str]:
        rows, columns = self.result_shape(*arguments)
        return f"a {rows} × {columns} kernel of {self._photons} photons", "fewer rows at a time, or fewer photons"

    def load_kernels(self) -> Any:
        from workloads.photonics.simulate.cpu.permanents import TunedFidelities

        return TunedFidelities(self._upper_only)

    def plain_row_bytes(self, *arguments: Tensor) -> int:
        _, ys = arguments
        n = self._photons
        return 2 * ys.element_size() * ys.shape[0] * n * (2 * n + 2 ** (n + 1))

    def plain(self, *arguments: Tensor) -> Tensor:
        xs, ys = (torch.complex(pairs[..., 0], pairs[..., 1]) for pairs in arguments)
        overlaps = torch.einsum("yim,xjm->xyij", ys.conj(), xs)
        n = self._photons
        steps = torch.arange(2 ** (n - 1), device=xs.device)
        signs = 1 - 2 * ((steps >> torch.arange(n, device=xs.device)[:, None]) % 2)  # the last row is all ones
        terms = signs.prod(dim=0)
        for row_sums in (overlaps @ signs.to(overlaps.dtype)).unbind(2):
            terms = terms * row_sums
        permanents = terms.mean(dim=-1)
        return permanents.real**2 + permanents.imag**2
