"""The module `FidelityKernel`, which users import from nn.py."""

import math
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from workloads.photonics.bridge import merlin_keywords
from workloads.photonics.bridge.autograd import rows_of
from workloads.photonics.bridge.constants import Constants
from workloads.photonics.bridge.evolution import UnitaryColumns, in_working_precision
from workloads.photonics.bridge.fidelities import Fidelities
from workloads.photonics.bridge.module import CircuitModule
from workloads.photonics.circuits.description import Circuit, CircuitReading
from workloads.photonics.circuits.detection import device_of
from workloads.photonics.circuits.equipping import for_output
from workloads.photonics.readout.chain import require_count

MOST_PHOTONS = 30  # one pair then takes 10¹⁰ complex products, and each further photon doubles that
_FLOAT32_PHOTONS = 12  # with more, the rounding errors of a permanent's 2ⁿ⁻¹ steps add up too far

_FROM_PERCEVAL = "call FidelityKernel.from_perceval(circuit, input_state, trainable_parameters, input_parameters)"
_MERLIN_KEYWORDS = {
    "feature_map": _FROM_PERCEVAL,
    "n_photons": "give input_state, such as [1, 0, 1]",
    "input_size": "leave it out: it follows from input_parameters",
    "shots": "give it to the call, as kernel(x, shots=1000)",
    "sampling_method": "leave it out: an entry is a binomial draw",
    "computation_space": "leave it out: a kernel is always in the Fock space",
    "force_psd": "leave it out: kernel(x) is always positive semi-definite",
}


def _ideal_circuit(reading: CircuitReading) -> Circuit:
    """The reading's circuit, unless it has something that would change a kernel."""
    circuit = for_output(reading.circuit)
    device = device_of(circuit)
    parts = {
        "a superposition as its input state": reading.superposition is not None,
        **dict.fromkeys(device.source_noise, True),
        "phase noise": device.has_phase_noise,
        "detectors that miscount": device.detectors,
        "heralds": device.heralds or device.input_heralds,
        "post-selection": device.postselection,
    }
    found = [name for name, is_there in parts.items() if is_there]
    if found:
        raise ValueError(
            f"a kernel is for an ideal device, but this one has {' and '.join(found)}. "
            "Give the circuit alone, and the photons in each mode"
        )
    return circuit.ideal()


def _mirrored(matrix: Tensor) -> Tensor:
    """The symmetric matrix with this one's entries above the diagonal, and ones on it."""
    upper = matrix.triu(1)
    return upper + upper.T + torch.diag_embed(torch.ones_like(matrix.diagonal()))


def _sampled(exact: Tensor, shots: int, is_symmetric: bool) -> Tensor:
    """Binomial draws, with the exact matrix's gradient.

    The nearest positive semi-definite matrix has the same eigenvectors, and zeros for the negative eigenvalues.
    """
    chances = exact.detach().double().clamp(0, 1)
    drawn = torch.binomial(torch.full_like(chances, shots), chances) / shots
    if is_symmetric:
        drawn = _mirrored(drawn)
        values, vectors = torch.linalg.eigh(drawn)
        negative_part = (vectors * values.clamp(max=0)) @ vectors.T
        drawn = drawn - (negative_part + negative_part.T) / 2
    return drawn.to(exact.dtype) + (exact - exact.detach())


class FidelityKernel(CircuitModule):
    """Maps two sets of inputs to the fidelities of their states: `K(x, y) = |⟨s|U(y)†·U(x)|s⟩|²`.

    Each entry is one permanent, `|perm(U(y)[:, s]†·U(x)[:, s])|² / (Πⱼ sⱼ!)²`, so no outcome is ever listed.
    `from_perceval` builds one.

    Example:
        >>> import perceval as pcvl
        >>> circuit = pcvl.BS(pcvl.P("t")) // pcvl.PS(pcvl.P("x"))
        >>> kernel = FidelityKernel.from_perceval(circuit, [1, 1], ["t"], ["x"])
        >>> kernel(torch.randn(8, 1)).shape, kernel(torch.randn(8, 1), torch.randn(5, 1), shots=1000).shape
        (torch.Size([8, 8]), torch.Size([8, 5]))
    """

    @merlin_keywords.explains(_MERLIN_KEYWORDS | {"input_state": _FROM_PERCEVAL})
    def __init__(
        self, reading: CircuitReading, *, kernel: str = "tuned", device: Any = None, dtype: torch.dtype | None = None
    ) -> None:
        if not isinstance(reading, CircuitReading):
            raise TypeError(f"to build a kernel, {_FROM_PERCEVAL}; got {type(reading).__name__}")
        circuit = _ideal_circuit(reading)
        if circuit.inputs == 0:
            raise ValueError("a kernel compares inputs, but the circuit has none. Name them in input_parameters")
        if circuit.photons > MOST_PHOTONS:
            raise ValueError(
                f"a kernel takes at most {MOST_PHOTONS} photons, since each one doubles its time; "
                f"input_state has {circuit.photons}"
            )
        super().__init__(circuit.modes, circuit.photons, "fock", kernel, ("tuned", "reference"))
        self.input_size = circuit.inputs
        self._reading = reading
        self._sources = list(circuit.sources)
        self._entrance = circuit.entrance
        self._constants = Constants()
        self._columns = UnitaryColumns(circuit, kernel)
        self._all_pairs = Fidelities(circuit.photons, kernel, upper_only=False)
        self._upper_pairs = Fidelities(circuit.photons, kernel, upper_only=True)
        self._build(circuit, circuit.angle_shape, device, dtype)

    @classmethod
    @merlin_keywords.explains(_MERLIN_KEYWORDS)
    def from_perceval(
        cls,
        circuit: Any,
        input_state: Iterable[int] | None = None,
        trainable_parameters: Sequence[str] | None = None,
        input_parameters: Sequence[str] | None = None,
        *,
        kernel: str = "tuned",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """The arguments are those of `QuantumLayer.from_perceval`. The device must be ideal."""
        from workloads.photonics.circuits.perceval_reader import read_perceval

        reading = read_perceval(circuit, input_state, trainable_parameters, input_parameters)
        return cls(reading, kernel=kernel, device=device, dtype=dtype)

    def reset_parameters(self) -> None:
        """A parameter starts at the value that it held in Perceval, or else anywhere within its bounds."""
        low, high = self.weights.new_tensor(self._reading.weight_ranges).reshape(-1, 2).T
        with torch.no_grad():
            self.weights.uniform_().mul_(high - low).add_(low)

    def _meaning(self) -> dict[str, int | str]:
        state = [self._sources.count(mode) for mode in range(self.modes)]
        fingerprint = f"{zlib.crc32(repr(self._reading.circuit.elements).encode()):08x}"
        return super()._meaning() | {"input_state": str(state), "circuit": fingerprint}

    @property
    def weight_names(self) -> list[str]:
        """A name for each entry of `weights`."""
        return list(self._reading.weight_names)

    @property
    def input_names(self) -> list[str]:
        """A name for each column of the inputs."""
        return list(self._reading.input_names)

    def _light(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """`U[:, s]` for each row, as `(rows, photons, modes, 2)`. Its scale takes care of the factorials."""
        rows = math.prod(rows_of(inputs, self.input_size))
        weights, inputs = in_working_precision(weights, inputs)
        if self.photons > _FLOAT32_PHOTONS:
            weights = weights.double()
            inputs = inputs.double()
        columns = self._columns(weights, inputs.reshape(rows, self.input_size), self._sources)
        entrance = self._constants.get("entrance", self._entrance, weights, weights.dtype)
        # The norms are 1 but for rounding, which a fidelity would raise to the power of 4·photons.
        norms = torch.linalg.vector_norm(columns.detach().flatten(2), dim=2)
        return columns * (entrance / norms)[:, :, None, None]

    def _on_arrays(self, x: np.ndarray, y: np.ndarray | None, shots: int | None) -> np.ndarray:
        def as_tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(np.ascontiguousarray(array), device=self.weights.device)

        with torch.no_grad():
            matrix = self.forward(as_tensor(x), None if y is None or y is x else as_tensor(y), shots=shots)
        return matrix.to(torch.promote_types(matrix.dtype, torch.float32)).numpy(force=True)

    def forward(self, x: Any, y: Any = None, *, shots: int | None = None) -> Any:
        """`(len(x), len(y))`. Without `y`, or if it is `x` itself, the matrix is symmetric and takes half the time.

        With `shots`, each entry is a binomial draw, and a symmetric matrix is then moved to the nearest positive
        semi-definite one. The gradient is the exact matrix's. NumPy arrays give a NumPy array, for scikit-learn.
        """
        weights = self.weights
        if isinstance(weights, torch.fx.Proxy):
            return self._record_call(weights, x, y, shots=shots)
        if isinstance(x, np.ndarray) and (y is None or isinstance(y, np.ndarray)):
            return self._on_arrays(x, y, shots)
        is_symmetric = y is None or y is x
        xs = self._light(weights, x)
        if is_symmetric:
            y = x
            matrix = _mirrored(self._upper_pairs(xs, xs))
        else:
            matrix = self._all_pairs(xs, self._light(weights, y))
        if shots:
            matrix = _sampled(matrix, require_count("shots", shots), is_symmetric)
        return matrix.to(weights.dtype).reshape((*x.shape[:-1], *y.shape[:-1]))
