"""The generator's stage: from its heads' distributions to an image, and back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backends import Array, Backend
from backends.clock import kernel_loading
from workloads.base import Conflict, shape_text
from workloads.photonics.circuits.mesh import middle
from workloads.photonics.readout.operations import zero_columns
from workloads.photonics.simulate.blocks.layout import Layout

FLOOR = 1e-8  # added to a patch's maximum before dividing by it


@dataclass(frozen=True)
class ImageMap:
    """Each head's patch is `x = p / (max p + FLOOR)`, with `p` cut or padded around its middle.

    If `g` is the gradient for `x`, that for `p` is `(g - t·Σ g·x) / (max p + FLOOR)`, where `t` marks the maximum.
    """

    shape: tuple[int, ...]
    heads: int

    def __post_init__(self) -> None:
        if self.pixels % self.heads:
            fitting = [str(n) for n in range(1, min(self.pixels, 64) + 1) if self.pixels % n == 0]
            raise Conflict(
                f"heads={self.heads} cannot share the {self.pixels} pixels of image_shape="
                f"{shape_text(self.shape)} equally. Use heads={', '.join(fitting[:8])}, or another image_shape"
            )

    @property
    def pixels(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    @property
    def patch(self) -> int:
        return self.pixels // self.heads

    def forward(self, probabilities: Array, backend: Backend) -> Array:
        """Maps `(heads, batch, outcomes)` to `(batch, *shape)`."""
        xp = backend.xp
        _, batch, outcomes = probabilities.shape
        kept = probabilities[..., middle(outcomes, self.patch)]
        patches = kept / (xp.max(kept, axis=-1, keepdims=True) + FLOOR)
        if outcomes < self.patch:
            pixels = middle(self.patch, outcomes)
            before = zero_columns(patches, pixels.start, backend)
            after = zero_columns(patches, self.patch - pixels.stop, backend)
            patches = xp.concatenate([before, patches, after], axis=-1)
        return patches.swapaxes(0, 1).reshape(batch, *self.shape)

    def backward(self, grad: Array, probabilities: Array, out: Array, backend: Backend | None = None) -> None:
        """Fill `out` with the gradient for every probability. Equal maxima share theirs, as in torch."""
        heads, batch, outcomes = probabilities.shape
        window = middle(outcomes, self.patch)
        kept = probabilities[..., window]
        top = (backend.xp if backend else np).max(kept, axis=-1, keepdims=True)
        at_top = kept == top
        scale = 1 / (top + FLOOR)
        patches = grad.reshape(batch, heads, -1).swapaxes(0, 1)
        direct = patches[..., middle(self.patch, outcomes)] * scale
        ties = at_top.sum(axis=-1, keepdims=True, dtype=kept.dtype)
        through_top = (direct * kept).sum(axis=-1, keepdims=True) * scale / ties
        out[...] = 0
        out[..., window] = direct - at_top * through_top


class Painter:
    """Runs an `ImageMap` and its adjoint for one layout, without autograd. This one is array code, for any backend."""

    def __init__(self, image_map: ImageMap, layout: Layout, backend: Backend) -> None:
        self._map = image_map
        self._backend = backend
        self._layout = layout

    @cached_property
    def _grad(self) -> Array:
        layout = self._layout
        return self._backend.zeros((layout.sets, layout.batch, layout.circuit.outputs), layout.dtype)

    def paint(self, probabilities: Array) -> Array:
        """New images `(batch, *shape)`."""
        return self._map.forward(probabilities, self._backend)

    def paint_with_loss(self, probabilities: Array) -> tuple[Array, Array]:
        """New images, and the mean of their squares."""
        images = self.paint(probabilities)
        return images, (images * images).sum() / (len(images) * self._map.pixels)

    def adjoint(self, grad: Array, probabilities: Array, factor: float = 1.0) -> Array:
        """The gradient for every probability, if `factor · grad` is the images'. The next call overwrites it."""
        self._map.backward(grad * factor, probabilities, self._grad, self._backend)
        return self._grad


class FusedPainter(Painter):
    """The same on a CPU, with one kernel for each call."""

    def __init__(self, image_map: ImageMap, layout: Layout, backend: Backend) -> None:
        with kernel_loading:
            from workloads.photonics.readout import image_kernels as kernels  # starts numba

        super().__init__(image_map, layout, backend)
        outcomes = layout.circuit.outputs
        patch = image_map.patch
        first_outcome = middle(outcomes, patch).start
        first_pixel = middle(patch, outcomes).start
        self._window = (first_outcome, first_pixel, min(outcomes, patch), patch)
        self._kernels = kernels
        self._spare = np.empty(layout.line, layout.dtype)
        self._shape = (layout.batch, *image_map.shape)
        self._real = np.dtype(layout.dtype).type
        self._new_images = backend.zeros if outcomes < patch else backend.empty
        self._pixels = layout.batch * image_map.pixels
        self._out = backend.native(self._grad)
        # Untouched memory is one shared page of zeros, which would be quicker to read than a real gradient is.
        self._out.fill(0)

    def paint(self, probabilities: Array) -> Array:
        return self.paint_with_loss(probabilities)[0]

    def paint_with_loss(self, probabilities: Array) -> tuple[Array, Array]:
        images = self._new_images(self._shape, self._real)
        native = self._backend.native
        squares = self._kernels.forward(self._window, FLOOR, native(probabilities), native(images), self._spare)
        return images, self._real(squares / self._pixels)

    def adjoint(self, grad: Array, probabilities: Array, factor: float = 1.0) -> Array:
        native = self._backend.native
        pixels = native(grad).ravel()
        self._kernels.backward(self._window, FLOOR, native(probabilities), pixels, factor, self._out, self._spare)
        return self._grad


def painter_class(kernel: str, backend: Backend) -> type[Painter]:
    return Painter if kernel == "reference" or backend.on_gpu else FusedPainter
