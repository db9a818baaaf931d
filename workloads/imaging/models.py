"""The forward models that see the whole object: their default problems, and what they take from a file."""

from dataclasses import dataclass, replace

import numpy as np

from workloads.base import Host, complex_of, require_range
from workloads.imaging.footprint import Footprint
from workloads.imaging.measurements import Measurements
from workloads.imaging.problem import Problem, complex_normal
from workloads.imaging.ptychography import Ptychography as Ptychography
from workloads.imaging.shapes import distance_from_middle
from workloads.imaging.state import Damping
from workloads.imaging.workload import MAX_COUNT, Imaging


def _phase_masks(rng: np.random.Generator, count: int, shape: tuple[int, ...], dtype: str) -> Host:
    masks = np.empty((count, *shape), complex_of(dtype))
    for mask in masks:
        mask[...] = np.exp(2j * np.pi * rng.random(shape))
    return masks


@dataclass
class Holography(Imaging):
    """One hologram of an object on a known support, beside a known reference wave; `F` is the centred FFT.

        y = |F(x + reference)| + noise

    Args:
        input: Holds `amplitudes`, `support` and `reference`. Without it, both fill discs.
        The other fields are those of `Imaging`.

    Example:
        >>> from backends.numpy_backend import NumpyBackend
        >>> from workloads import run_once
        >>> workload = Holography(image_shape="32x48", iterations=5)
        >>> run_once(workload, NumpyBackend().open())["object"].shape
        (32, 48)
    """

    damping: Damping = 0.0

    def _model(self, support: Host, reference: Host) -> Problem:
        clear = np.broadcast_to(np.float32(1), (1, *support.shape))
        return Problem.unscanned(clear, support=support, reference=reference)

    def _generate(self, rng: np.random.Generator) -> Problem:
        reference = complex_normal(rng, self.shape) * (distance_from_middle(self.shape, right=-0.2, up=-0.2) <= 0.2)
        support = distance_from_middle(self.shape, right=0.2, up=0.2) <= 0.2
        return self._model(support, reference.astype(complex_of(self.dtype)))

    def _read(self, file: Measurements) -> Problem:
        file.require_views(1)
        return self._model(file.support(), file.lit("reference", file.shape))

    def _draw_start(self, problem: Problem, rng: np.random.Generator) -> Host:
        return np.zeros(self.shape)

    def _footprint(self) -> Footprint:
        return Footprint(self.dtype, self.shape, self.shape, planes=1, uniform_masks=True)


@dataclass
class RandomCDI(Imaging):
    """Coherent diffraction imaging of an object on a known support, through layers of random phase masks.

        y = |F(mask_L ... F(mask_1 · x))| + noise

    Args:
        layers: `L`, the number of masks.
        input: Holds `amplitudes`, `support` and `masks`. Without it, the support is a disc.
        The other fields are those of `Imaging`.

    Example:
        >>> from backends.numpy_backend import NumpyBackend
        >>> from workloads import run_once
        >>> workload = RandomCDI(image_shape=32, layers=3, iterations=5)
        >>> run_once(workload, NumpyBackend().open())["object"].shape
        (32, 32)
    """

    layers: int = 2

    def __post_init__(self) -> None:
        require_range(self, 1, MAX_COUNT, "layers")
        super().__post_init__()

    def _model(self, masks: Host, support: Host) -> Problem:
        return replace(Problem.unscanned(masks[:1], support), later_masks=list(masks[1:]))

    def _generate(self, rng: np.random.Generator) -> Problem:
        return self._model(
            _phase_masks(rng, self.layers, self.shape, self.dtype), distance_from_middle(self.shape) <= 0.3
        )

    def _read(self, file: Measurements) -> Problem:
        file.require_views(1)
        masks = file.lit("masks", ("layers", *file.shape))
        if not np.allclose(np.abs(masks[1:]), 1, atol=1e-3):
            raise file.fault("'masks' after the first must have modulus 1, since the solver takes them as unitary")
        self.layers = len(masks)
        return self._model(masks, file.support())

    def _footprint(self) -> Footprint:
        return Footprint(self.dtype, self.shape, self.shape, planes=self.layers - 1)


@dataclass
class CodedDiffraction(Imaging):
    """Several diffraction patterns of the whole object, each through a mask of its own.

        y_b = |F(mask_b · x)| + noise

    Args:
        measurements: The number of patterns.
        input: Holds `amplitudes` and `masks`, and perhaps a `support`. Without it, the masks are random phases.
        The other fields are those of `Imaging`.

    Example:
        >>> from backends.numpy_backend import NumpyBackend
        >>> from workloads import run_once
        >>> workload = CodedDiffraction(image_shape=32, measurements=6, iterations=5)
        >>> run_once(workload, NumpyBackend().open())["object"].shape
        (32, 32)
    """

    measurements: int = 4

    def __post_init__(self) -> None:
        require_range(self, 1, MAX_COUNT, "measurements")
        super().__post_init__()

    def _generate(self, rng: np.random.Generator) -> Problem:
        return Problem.unscanned(_phase_masks(rng, self.measurements, self.shape, self.dtype))

    def _read(self, file: Measurements) -> Problem:
        self.measurements = file.views
        support = file.support() if "support" in file else None
        return Problem.unscanned(file.lit("masks", (file.views, *file.shape)), support=support)

    def _footprint(self) -> Footprint:
        return Footprint(self.dtype, self.shape, self.shape, views=self.measurements, masks=self.measurements)
