"""The columns `V = U[:, sources]` of a general circuit's unitary, one element at a time.

Each element multiplies the light in its modes by a small matrix `M(t)`. The light in front of it is kept, so
nothing is undone. If `G` is the gradient behind it, then `∂L/∂t = Re Σ conj(G)·M'(t)·V`, and `Mᴴ·G` is the gradient
in front. Both kinds of `M` are made of `cos t` and `sin t`, so `M'(t) = M(t + π/2)`.
"""

import numpy as np

from workloads.base import Host
from workloads.photonics.circuit import FIXED, INPUT, MATRIX, PHASE, Circuit, Element

_SWAP = np.array([[0, 1j], [1j, 0]])


def _matrix(element: Element, angle: Host) -> Host:
    """One for each row's angle."""
    if element.kind == MATRIX:
        return np.array(element.matrix, complex)
    t = angle[:, None, None]
    return np.exp(1j * t) if element.kind == PHASE else np.cos(t) * np.eye(2) + np.sin(t) * _SWAP


class Path:
    """The way of the light for each row of `weights (rows, weights)` and `inputs (rows, inputs)`."""

    def __init__(self, circuit: Circuit, weights: Host, inputs: Host) -> None:
        self._circuit, self._values = circuit, np.hstack([weights, inputs], dtype=float)
        self.light = np.zeros((len(inputs), circuit.modes, circuit.photons), complex)
        self.light[:, circuit.sources, range(circuit.photons)] = 1
        self._before = []
        for element in circuit.elements or ():
            here = self.light[:, element.modes.start : element.modes.stop]
            self._before.append(here.copy())
            here[...] = _matrix(element, self._angle(element)) @ here

    def _place(self, element: Element) -> int:
        return element.index + self._circuit.weights * (element.source == INPUT)

    def _angle(self, element: Element) -> Host:
        x = np.zeros(1) if element.source == FIXED else self._values[:, self._place(element)]
        return element.offset + element.scale * x

    def gradient(self, grad: Host) -> Host:
        """Each row's gradient for its weights and then its inputs, from that for `V`, which is used up."""
        result = np.zeros_like(self._values)
        for element in reversed(self._circuit.elements or ()):
            here, angle = grad[:, element.modes.start : element.modes.stop], self._angle(element)
            before = self._before.pop()
            if element.source != FIXED:
                slope = here.conj() * (_matrix(element, angle + np.pi / 2) @ before)
                result[:, self._place(element)] += element.scale * slope.real.sum(axis=(1, 2))
            here[...] = _matrix(element, angle).conj().swapaxes(-1, -2) @ here
        return result

    def roundings(self) -> float:
        """On the longest way through, counted in cells of four elements. An angle that is worked out rounds too."""
        largest, so_far = np.abs(self._values).max(axis=0), [0.0] * self._circuit.modes
        for element in self._circuit.elements or ():
            x = 0 if element.source == FIXED else largest[self._place(element)]
            is_exact = element.offset == 0 and element.scale in (0, 0.5, 1)
            angle = 0 if is_exact else abs(element.offset) + abs(element.scale * x)
            # One large angle's error is the same for all photons, and does not average out as many small ones do.
            own = len(element.modes) ** 0.5 + angle + self._circuit.photons * (angle / 8) ** 2
            total = own / 4 + max(so_far[mode] for mode in element.modes)
            so_far[element.modes.start : element.modes.stop] = [total] * len(element.modes)
        return max(*so_far, 1.0)


def path_bytes(circuit: Circuit) -> int:
    """What a `Path` holds for one row."""
    kept = sum(len(element.modes) for element in circuit.elements or ())
    return 16 * (kept * circuit.photons + circuit.weights + circuit.inputs)
