"""From the heads' distributions to an image, and back."""

from dataclasses import dataclass

import numpy as np

from backends import Array, Backend
from workloads.base import Conflict, Host, shape_text
from workloads.photonics.blocks.layout import Layout
from workloads.photonics.circuit import Circuit, Space, count_outcomes, spread_sources

FLOOR = 1e-8  # added to a patch's maximum before dividing by it


def middle(length: int, kept: int) -> slice:
    """The middle `kept` of `length` places, or all of them."""
    start = max(length - kept, 0) // 2
    return slice(start, start + min(kept, length))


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
        """`(heads, batch, outcomes)` to `(batch, *shape)`."""
        xp, (_, batch, outcomes) = backend.xp, probabilities.shape
        kept = probabilities[..., middle(outcomes, self.patch)]
        patches = kept / (xp.max(kept, axis=-1, keepdims=True) + FLOOR)
        if outcomes < self.patch:
            padded = xp.tile(xp.zeros_like(patches[..., :1]), (1, 1, self.patch))
            padded[..., middle(self.patch, outcomes)] = patches
            patches = padded
        return patches.swapaxes(0, 1).reshape(batch, *self.shape)

    def backward(self, grad: Array, probabilities: Array, out: Array, backend: Backend | None = None) -> None:
        """Fill `out` with the gradient for every probability. Equal maxima share theirs, as in torch."""
        heads, batch, outcomes = probabilities.shape
        window = middle(outcomes, self.patch)
        kept = probabilities[..., window]
        top = (backend.xp if backend else np).max(kept, axis=-1, keepdims=True)
        at_top, scale = kept == top, 1 / (top + FLOOR)
        grad = grad.reshape(batch, heads, -1).swapaxes(0, 1)[..., middle(self.patch, outcomes)] * scale
        ties = at_top.sum(axis=-1, keepdims=True, dtype=kept.dtype)
        out[...] = 0
        out[..., window] = grad - at_top * ((grad * kept).sum(axis=-1, keepdims=True) * scale / ties)


class Painter:
    """An `ImageMap` for one layout, without autograd. This one is array code, for any backend."""

    def __init__(self, image_map: ImageMap, layout: Layout, backend: Backend) -> None:
        self._map, self._backend = image_map, backend
        self._grad = backend.zeros((layout.sets, layout.batch, layout.circuit.outputs), layout.dtype)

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
        from workloads.photonics.cpu import image as kernels  # starts numba

        super().__init__(image_map, layout, backend)
        outcomes, patch = layout.circuit.outputs, image_map.patch
        self._window = (middle(outcomes, patch).start, middle(patch, outcomes).start, min(outcomes, patch), patch)
        self._kernels, self._spare = kernels, np.empty(layout.line, layout.dtype)
        self._shape, self._real = (layout.batch, *image_map.shape), np.dtype(layout.dtype).type
        self._new = backend.zeros if outcomes < patch else backend.empty
        self._size, self._out = layout.batch * image_map.pixels, backend.native(self._grad)
        self._out.fill(0)  # real pages: the simulator must read all of it, as it would any dense gradient

    def paint(self, probabilities: Array) -> Array:
        return self.paint_with_loss(probabilities)[0]

    def paint_with_loss(self, probabilities: Array) -> tuple[Array, Array]:
        images, native = self._new(self._shape, self._real), self._backend.native
        squares = self._kernels.forward(self._window, FLOOR, native(probabilities), native(images), self._spare)
        return images, self._real(squares / self._size)

    def adjoint(self, grad: Array, probabilities: Array, factor: float = 1.0) -> Array:
        native = self._backend.native
        pixels = native(grad).ravel()
        self._kernels.backward(self._window, FLOOR, native(probabilities), pixels, factor, self._out, self._spare)
        return self._grad


def painter_class(kernel: str, backend: Backend) -> type[Painter]:
    return Painter if kernel == "reference" or backend.on_gpu else FusedPainter


def sheet(images: Host, columns: int) -> Host:
    """`(count, channels, height, width)` as one picture, with blank gaps. Three channels are drawn as colours."""

    def picture(channels: Host) -> Host:
        return np.moveaxis(channels, 0, -1) if len(channels) == 3 else np.hstack(list(channels))

    pictures = np.array([picture(image) for image in images])
    gap, columns = max(pictures.shape[1] // 8, 1), min(len(pictures), columns)
    margins = [(0, -len(pictures) % columns), (0, gap), (0, gap), (0, 0)][: pictures.ndim]
    framed = np.pad(pictures, margins, constant_values=np.nan)  # NaN is drawn blank
    rows = [np.hstack(list(framed[i : i + columns])) for i in range(0, len(framed), columns)]
    return np.vstack(rows)[:-gap, :-gap]


def layer_circuit(modes: int, photons: int, space: Space, depth: int, inputs: int, crop: int | None) -> Circuit:
    """The circuit of one head. With `crop`, it computes only the outcomes that reach such a patch."""
    if inputs > modes:
        raise Conflict(f"latent_dim={inputs} needs a mode for each value, but modes={modes}. Lower it or raise modes")
    sources, window = spread_sources(modes, photons), None
    if crop is not None:
        states = count_outcomes(modes, photons, space)
        if space != "fock":
            raise Conflict("kernel=cropped needs space=fock: unbunched probabilities are divided by the sum of all")
        if states >= 2**62:
            raise Conflict("kernel=cropped numbers its outcomes with 62 bits. Lower photons or modes")
        window = range(states)[middle(states, crop)]
    return Circuit(modes, sources, space, depth + 1, inputs, cell_angles=2, window=window)
