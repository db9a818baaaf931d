"""What a layer does with `state=`, with a superposition as its own input state, and for `unitary`."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from workloads.photonics.bridge import constants, private
from workloads.photonics.bridge.autograd import rows_of
from workloads.photonics.bridge.evolution import Evolution, UnitaryColumns, in_working_precision
from workloads.photonics.circuits.description import Circuit, Space
from workloads.photonics.circuits.superposition import InputBasis, Superposition, superposition_of

_SAFE_SQUARE = 1e12  # float32 holds the powers of such a norm that two derivatives need


def _can_be_read(tensor: Tensor) -> bool:
    """Whether Python may branch on the tensor's values."""
    if torch.compiler.is_compiling() or private.inside_torch_func() or private.is_traced():
        return False
    return not (tensor.is_meta or constants.is_recording(tensor))


def _normalised(pairs: Tensor) -> Tensor:
    """A row whose squares may overflow or vanish is first divided by its largest entry."""
    reals = pairs.flatten(-2)
    if _can_be_read(reals):
        squares = (reals * reals).sum(dim=-1, keepdim=True)
        if ((squares > 1 / _SAFE_SQUARE) & (squares < _SAFE_SQUARE)).all():
            return pairs * squares.rsqrt()[..., None]
    largest = reals.detach().abs().amax(dim=-1, keepdim=True)
    if _can_be_read(largest) and not largest.all():
        place = (largest[..., 0] == 0).nonzero()[0].tolist()
        row = f"state{place}" if place else "state"
        raise ValueError(f"{row} is all zeros, so it cannot be divided by its norm. Give it an amplitude that is not 0")
    scaled = reals / largest
    return (scaled * (scaled * scaled).sum(dim=-1, keepdim=True).rsqrt()).unflatten(-1, (-1, 2))


def _common_rows(inputs: Tensor, pairs: Tensor) -> tuple[int, ...]:
    input_rows = inputs.shape[:-1]
    state_rows = pairs.shape[:-2]
    try:
        return torch.broadcast_tensors(inputs.new_empty(input_rows), inputs.new_empty(state_rows))[0].shape
    except RuntimeError:
        raise ValueError(
            f"the input has the rows {tuple(input_rows)} and state has {tuple(state_rows)}, which do not broadcast. "
            "Give one state, or one for each row"
        ) from None


class InputStates:
    """Runs a circuit on any input state of its number of photons. Making one builds no table.

    Args:
        circuit: With its heralded modes and their photons.
        kernel: `tuned` or `reference`.
        space: That of `keys`, if it is not the circuit's.
        heralds: The photons that enter each heralded mode.
        own_state: The state of a call that gives none.
    """

    def __init__(
        self,
        circuit: Circuit,
        kernel: str,
        space: Space | None = None,
        heralds: Mapping[int, int] | None = None,
        own_state: Superposition | None = None,
    ) -> None:
        self.own_state = own_state
        self._circuit = circuit
        self._basis = InputBasis(circuit.modes, circuit.photons, space or circuit.space, tuple((heralds or {}).items()))
        self._size = self._basis.size()
        self._from_basis = Evolution(circuit, kernel, self._basis.outcomes)
        self._columns = UnitaryColumns(circuit, kernel)
        if own_state is not None:
            self._from_own_state = Evolution(circuit, kernel, own_state.outcomes)
            self._constants = constants.Constants()
            self._own_pairs = [(amplitude.real, amplitude.imag) for amplitude in own_state.amplitudes]

    def keys(self) -> list[tuple[int, ...]]:
        return self._basis.keys()

    def _as_pairs(self, state: Any, weights: Tensor) -> Tensor:
        if not isinstance(state, Tensor):
            terms = superposition_of(state)
            if terms is None:
                raise TypeError(
                    f"state must be a tensor of shape (..., {self._size}), or a Perceval StateVector; "
                    f"got {type(state).__name__}"
                )
            state = torch.as_tensor(self._basis.amplitudes_of(terms), device=weights.device)
        if state.ndim == 0 or state.shape[-1] != self._size:
            raise ValueError(
                f"state's last axis must have length {self._size}, with an amplitude for each of input_keys; "
                f"got shape {tuple(state.shape)}"
            )
        if state.device != weights.device:
            raise ValueError(f"state is on {state.device} but the layer is on {weights.device}; use .to()")
        if state.is_complex():
            pairs = torch.view_as_real(state.resolve_conj())
        else:
            pairs = torch.stack([state, torch.zeros_like(state)], dim=-1)
        # A state that is more precise than the layer may be out of its range until it is normalised.
        return _normalised(pairs.to(torch.promote_types(pairs.dtype, weights.dtype))).to(weights.dtype)

    def simulate(self, weights: Tensor, inputs: Tensor, state: Any = None) -> Tensor:
        """`(..., *circuit.result_shape)`, in at least float32, and not divided by its sum in any space."""
        circuit = self._circuit
        rows_of(inputs, circuit.inputs)
        weights, inputs = in_working_precision(weights, inputs)
        if state is None:
            evolution = self._from_own_state
            pairs = self._constants.get("own state", self._own_pairs, weights, weights.dtype)
        else:
            evolution = self._from_basis
            pairs = self._as_pairs(state, weights)
        rows = _common_rows(inputs, pairs)
        count = math.prod(rows)
        inputs = inputs.expand(*rows, -1).reshape(count, circuit.inputs)
        pairs = pairs.expand(*rows, -1, -1).reshape(count, pairs.shape[-2], 2)
        return evolution(weights.flatten(), inputs, pairs).reshape(*rows, *circuit.result_shape)

    def unitary(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """`(..., modes, modes)`. Column `j` is where the light of mode `j` goes."""
        circuit = self._circuit
        rows = rows_of(inputs, circuit.inputs)
        weights, inputs = in_working_precision(weights, inputs)
        columns = self._columns(weights, inputs.reshape(math.prod(rows), circuit.inputs), list(range(circuit.modes)))
        unitaries = torch.view_as_complex(columns.transpose(1, 2).contiguous())
        return unitaries.reshape(*rows, circuit.modes, circuit.modes)
