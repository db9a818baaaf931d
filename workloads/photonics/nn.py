"""Photonic circuits as PyTorch modules, differentiable in their weights and inputs."""

import math
import warnings
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, Self

from backends import Backend
from backends.base import install_line
from workloads.base import parse_shape, require_choice, require_range, some_of
from workloads.photonics.circuits.description import Circuit, CircuitReading, Space, check_size
from workloads.photonics.circuits.equipping import equip_head, equip_own, for_output, for_success, loss_notes
from workloads.photonics.circuits.mesh import layer_circuit
from workloads.photonics.circuits.noise import read_trainable
from workloads.photonics.circuits.states import alternate_sources
from workloads.photonics.readout.chain import StageChain
from workloads.photonics.readout.groups import Grouping
from workloads.photonics.readout.images import ImageMap
from workloads.photonics.readout.outputs import Output
from workloads.photonics.readout.stage import Key, OutcomeColumns
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.memory import check_memory

try:
    import torch
    from torch.fx import Proxy
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"The photonic modules need PyTorch. Run {install_line('torch')}.") from error

from workloads.photonics.bridge import merlin_keywords
from workloads.photonics.bridge.autograd import ResultForm, SimulatorPool, rows_of
from workloads.photonics.bridge.fidelity_kernel import FidelityKernel
from workloads.photonics.bridge.module import CircuitModule
from workloads.photonics.bridge.readout import Readout
from workloads.photonics.bridge.selection import SelectedStates
from workloads.photonics.bridge.shots import with_shots

__all__ = ["FidelityKernel", "InterferometerBank", "PhotonicGenerator", "QuantumLayer"]

_KERNELS = ("tuned", "reference")


def _fingerprint(circuit: Circuit) -> str:
    """Saved weights carry this, so it must stay the same from release to release."""
    return f"{zlib.crc32(repr(circuit.elements).encode()):08x}"


class QuantumLayer(CircuitModule):
    """Maps `(..., input_size)` phases to `(..., output_size)` probabilities, or another output.

    The circuit is `U(x) = M_depth ⋯ M₁·diag(exp(i·x), 1, …, 1)·M₀`, where each `M` is a trainable mesh with balanced
    beam splitters; `from_perceval` takes any other. An outcome `s`, with `sⱼ` photons in mode `j`, has
    `p(s) = |perm U[s, sources]|² / Πⱼ sⱼ!`.

    Args:
        input_size: Phases `x`, on the first modes; at most `modes`.
        modes: Optical modes.
        photons: Photons, spread evenly over the modes.
        space: `fock` for all outcomes. `unbunched` keeps those with at most one photon in a mode, and `dual_rail` those
            with one in each pair of modes; both divide by their sum.
        depth: Meshes behind the input's phases.
        output: `probabilities`; complex `amplitudes`; `clicks`, the probability of each pattern of threshold
            detectors; or `occupations`, the mean number of photons in each mode.
        output_size: Add the columns up to this many.
        grouping: `blocks` adds consecutive columns, and `modulo` those whose numbers differ by `output_size`.
        noise: A Perceval `NoiseModel`, or a dict of its fields. docs/devices.md says what each does.
        trainable_noise: Those of `brightness`, `transmittance`, `indistinguishability` and `g2` that are trained, as
            `noise_weights`. They start at the values of `noise`, and stay in their ranges.
        kernel: `tuned`, or `reference` for plain array code.
        device, dtype: Of `weights (depth + 1, cells, 2)`, as for any torch module.

    Example:
        >>> layer = QuantumLayer(input_size=2, modes=4, photons=2)
        >>> probabilities = layer(torch.randn(8, 2))
        >>> probabilities.shape, round(probabilities[0].sum().item(), 4)
        (torch.Size([8, 10]), 1.0)
    """

    _reading: CircuitReading | None = None  # of the user's own circuit
    output: Output = "probabilities"
    _is_plain = True  # whether the simulator's result is the layer's, with no readout

    @merlin_keywords.explains(merlin_keywords.FOR_THE_MESH)
    def __init__(
        self,
        input_size: int,
        modes: int,
        photons: int,
        *,
        space: Space = "fock",
        depth: int = 1,
        output: Output = "probabilities",
        output_size: int | None = None,
        grouping: Grouping = "blocks",
        noise: Any = None,
        trainable_noise: Sequence[str] | None = None,
        kernel: str = "tuned",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(modes, photons, space, kernel, _KERNELS)
        self.input_size = input_size
        self.depth = depth
        check_size(self)
        require_range(self, 0, modes, "input_size")
        require_range(self, 1, math.inf, "depth")
        circuit = layer_circuit(modes, photons, space, depth, input_size, None)
        circuit = equip_own(circuit, noise, read_trainable(trainable_noise))
        self._hardware = circuit.device
        self._set_up(StageChain(circuit, output, output_size, grouping), device, dtype)

    def _set_up(self, chain: StageChain, device: Any, dtype: torch.dtype | None) -> None:
        self._build(chain.circuit, chain.circuit.angle_shape, device, dtype)
        self._set_up_states()
        self.output = chain.output
        self.output_size = chain.columns.size
        self._is_plain = not chain.stages
        if chain.stages:
            self._readout = Readout(chain).to(self.weights.device, self.weights.dtype)

    def _set_up_states(self) -> None:
        """It is done at once, since `torch.compile` could not follow it."""
        own_state = None if self._reading is None else self._reading.superposition
        self._states = SelectedStates(replace(self._pool.circuit, device=self._hardware), self.kernel, own_state)
        self._has_own_state = own_state is not None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_states" not in state:  # an earlier release pickled it
            self._set_up_states()

    @classmethod
    def simple(cls, input_size: int, n_params: int = 100, **options: Any) -> Self:
        """A small layer with at least `n_params` weights: one mode more than inputs, and enough meshes."""
        modes = max(input_size + 1, 3)
        depth = max(math.ceil(n_params / (modes * (modes - 1))) - 1, 1)
        options = {"modes": modes, "photons": min((modes + 1) // 2, 3), "depth": depth, **options}
        return cls(input_size, **options)

    @classmethod
    @merlin_keywords.explains(merlin_keywords.FOR_FROM_PERCEVAL)
    def from_perceval(
        cls,
        circuit: Any,
        input_state: Iterable[int] | None = None,
        trainable_parameters: Sequence[str] | None = None,
        input_parameters: Sequence[str] | None = None,
        *,
        space: Space = "fock",
        output: Output = "probabilities",
        output_size: int | None = None,
        grouping: Grouping = "blocks",
        noise: Any = None,
        trainable_noise: Sequence[str] | None = None,
        kernel: str = "tuned",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """A layer for a Perceval circuit, which is read once and never changed.

        For the input state `t`, an outcome `s` has the amplitude `perm U[s, t] / √(Πⱼ sⱼ!·Πⱼ tⱼ!)`.

        Args:
            circuit: Made of `BS`, `PS`, `PERM`, `Unitary`, barriers and such circuits. An `Experiment` or a
                `Processor` also brings its noise, detectors, heralds, post-selection and photon filter.
            input_state: The photons in each mode without a herald, as a list or a `BasicState`; or a `StateVector`
                over all modes. None is the experiment's own.
            trainable_parameters, input_parameters: The names, or prefixes of the names, of the parameters that become
                `weights` and the input's columns. They are in the order of the list, and those of one prefix are as
                `circuit.get_parameters()` lists them.
            noise: A `NoiseModel` replaces the experiment's own. A dict changes only the fields that it names.
            space, output, output_size, grouping, trainable_noise, kernel, device, dtype: As for the built-in circuit.

        Example:
            >>> import perceval as pcvl
            >>> circuit = pcvl.BS(pcvl.P("t")) // pcvl.PS(pcvl.P("x")) // pcvl.BS()
            >>> layer = QuantumLayer.from_perceval(circuit, [2, 0], ["t"], ["x"])
            >>> layer(torch.randn(8, 1)).shape, layer.output_keys
            (torch.Size([8, 3]), [(2, 0), (1, 1), (0, 2)])
        """
        from workloads.photonics.circuits.perceval_reader import read_perceval

        reading = read_perceval(
            circuit, input_state, trainable_parameters, input_parameters, space, noise, trainable_noise
        )
        return cls.from_reading(
            reading,
            output=output,
            output_size=output_size,
            grouping=grouping,
            kernel=kernel,
            device=device,
            dtype=dtype,
        )

    @classmethod
    def from_reading(
        cls,
        reading: CircuitReading,
        *,
        output: Output = "probabilities",
        output_size: int | None = None,
        grouping: Grouping = "blocks",
        kernel: str = "tuned",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """A layer for a circuit that has been read already."""
        layer = cls.__new__(cls)
        circuit = reading.circuit
        CircuitModule.__init__(layer, circuit.modes, circuit.photons, circuit.space, kernel, _KERNELS)
        layer.input_size = circuit.inputs
        layer._reading = reading
        layer._hardware = circuit.device
        chain = StageChain(circuit, output, output_size, grouping)
        layout = Layout(chain.circuit, 1, 1, "float64" if dtype == torch.float64 else "float32")
        check_memory(layout, kernel, Backend(1), besides=chain.building_bytes())
        layer._set_up(chain, device, dtype)
        return layer

    def reset_parameters(self) -> None:
        """A parameter from Perceval starts at the value that it held, or else anywhere within its bounds."""
        if self._reading is None:
            return super().reset_parameters()
        low, high = self.weights.new_tensor(self._reading.weight_ranges).reshape(-1, 2).T
        with torch.no_grad():
            self.weights.uniform_().mul_(high - low).add_(low)
        self._reset_noise()

    def _meaning(self) -> dict[str, int | str]:
        circuit = self._pool.circuit
        meaning = super()._meaning() | {"output": self.output}
        if self._reading is None:
            return meaning
        state = str([circuit.sources.count(mode) for mode in range(circuit.modes)])
        if self._has_own_state:
            state = f"the superposition {zlib.crc32(repr(self._reading.superposition).encode()):08x}"
        return meaning | {"input_state": state, "circuit": _fingerprint(circuit)}

    def _load_from_state_dict(self, state_dict: Any, prefix: str, metadata: Any, *rest: Any, **options: Any) -> None:
        if f"{prefix}weights" in state_dict:
            self._follow_saved_order(metadata.get("circuit", {}).get("circuit"), prefix)
        super()._load_from_state_dict(state_dict, prefix, metadata, *rest, **options)

    def _follow_saved_order(self, saved_fingerprint: str | None, prefix: str) -> None:
        """Release 4d263f4 may have saved the weights for another order of parameters. The layer then takes that one."""
        own = self._reading
        if own is None or own.other_order is None:
            return
        other = own.other_order
        if saved_fingerprint is None:
            warnings.warn(
                f"'{prefix}weights' come without their state dict's metadata, so they are taken to be for this layer's "
                "weight_names and input_names. If they were saved with x10 before x2, list the names in that order",
                stacklevel=2,
            )
        elif saved_fingerprint == _fingerprint(other.circuit):
            self._reading = other._replace(other_order=own._replace(other_order=None))
            self._pool = SimulatorPool(replace(self._pool.circuit, elements=other.circuit.elements), self.kernel)
            self.__dict__.pop("_success_pool", None)
            self._set_up_states()
            if other.input_names != own.input_names:
                warnings.warn(
                    f"'{prefix}weights' were saved with the inputs in the order {some_of(other.input_names)}. "
                    "The layer now takes its columns in that order, so that it gives the same outputs",
                    stacklevel=2,
                )

    @property
    def weight_names(self) -> list[str]:
        """A name for each entry of `weights.flatten()`."""
        if self._reading is not None:
            return list(self._reading.weight_names)
        places = product(*map(range, self.weights.shape))
        return [f"mesh{mesh}_cell{cell}_phi{angle + 1}" for mesh, cell, angle in places]

    @property
    def input_names(self) -> list[str]:
        """A name for each column of the input."""
        return [f"x{i}" for i in range(self.input_size)] if self._reading is None else list(self._reading.input_names)

    @property
    def output_keys(self) -> list[Key]:
        """For each column: the photons or clicks in each mode, `(mode,)` for an occupation, or a group's members."""
        return OutcomeColumns(self._pool.circuit).keys() if self._is_plain else self._readout.keys()

    @property
    def input_keys(self) -> list[Key]:
        """For each column of a `state`: the photons in each mode without a herald."""
        return self._states.ideal.keys()

    def _given(self, inputs: torch.Tensor | None) -> Any:
        """A layer with no inputs needs no argument, and then has one row."""
        return self.weights.new_empty((1, 0)) if inputs is None and self.input_size == 0 else inputs

    def forward(
        self, inputs: torch.Tensor | None = None, *, shots: int | None = None, state: Any = None
    ) -> torch.Tensor:
        """A layer with no inputs needs no argument, and then gives one row.

        With `shots`, each row is worked out from so many sampled outcomes. Its gradient is the exact output's.
        `state (..., len(input_keys))` holds amplitudes that replace the input state; its rows broadcast against the
        input's.
        """
        weights = self.weights
        if isinstance(weights, Proxy):
            return self._record_call(weights, inputs, shots=shots, state=state)
        inputs = self._given(inputs)
        rows = rows_of(inputs, self.input_size)
        if state is not None or self._has_own_state:
            result = self._states.result(weights, inputs, state)
        else:
            pool = self._pool
            form = ResultForm((*rows, *pool.result_shape))
            result, _ = pool.simulate(weights, 1, self._widened(inputs, weights), form)
        if shots:
            if self.output == "amplitudes":
                raise ValueError("amplitudes cannot be sampled. Leave shots out, or use another output")
            result = with_shots(result, shots)
        return result if self._is_plain else self._readout(result)

    @cached_property
    def _success_pool(self) -> SimulatorPool:
        return SimulatorPool(for_success(replace(self._pool.circuit, device=self._hardware)), self.kernel)

    def success(self, inputs: torch.Tensor | None = None, *, state: Any = None) -> torch.Tensor:
        """`(...)`: the chance that the heralds, the post-selection, the photon filter and the space all pass.

        It is what the output's probabilities were divided by, and Perceval's `global_perf`.
        """
        weights = self.weights
        inputs = self._given(inputs)
        rows = rows_of(inputs, self.input_size)
        if state is not None or self._has_own_state:
            return self._states.success(weights, inputs, state)
        if self.space == "fock" and not (self._hardware and self._hardware.selects):
            return 1 + 0 * (weights.sum() + inputs.sum(dim=-1).to(weights.dtype))  # it has gradients, which are 0
        return self._success_pool.simulate(weights, 1, self._widened(inputs, weights), ResultForm(rows))[0]

    def unitary(self, inputs: torch.Tensor | None = None) -> torch.Tensor:
        """`(..., modes, modes)`, with the heralded modes, and without phase noise."""
        return self._states.ideal.unitary(self.weights, self._given(inputs))


class PhotonicGenerator(CircuitModule):
    """Maps `(batch, latent_dim)` to images `(batch, *image_shape)`.

    Each head is the circuit of a `QuantumLayer`, and fills one patch. Its distribution `p` is cut or padded around
    its middle to the patch's size, and the patch is `p / (max p + 10⁻⁸)`.

    Args:
        modes, photons, space, depth: Of each head, as for `QuantumLayer`.
        heads: Circuits, which share the image's pixels equally.
        latent_dim: Values in a latent vector; at most `modes`.
        image_shape: Channels, height and width.
        noise, trainable_noise: As for `QuantumLayer`. A head reads the outcomes with all its photons, over their sum.
        kernel: `tuned`, `reference`, or `cropped` for only the outcomes that reach the image.
        device, dtype: Of `weights (heads, depth + 1, cells, 2)`.

    Example:
        >>> generator = PhotonicGenerator(modes=6, photons=2, heads=4, image_shape="1x8x8")
        >>> generator(torch.randn(2, 4)).shape
        torch.Size([2, 1, 8, 8])
    """

    @merlin_keywords.explains(merlin_keywords.FOR_THE_GENERATOR)
    def __init__(
        self,
        modes: int = 20,
        photons: int = 4,
        *,
        space: Space = "fock",
        heads: int = 1,
        latent_dim: int = 4,
        depth: int = 1,
        image_shape: str | int | Sequence[int] = "1x4x4",
        noise: Any = None,
        trainable_noise: Sequence[str] | None = None,
        kernel: str = "tuned",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(modes, photons, space, kernel, (*_KERNELS, "cropped"))
        check_size(self)
        self.heads = heads
        self.latent_dim = latent_dim
        self.depth = depth
        require_range(self, 1, math.inf, "heads", "depth")
        require_range(self, 0, math.inf, "latent_dim")
        self.image_shape = parse_shape(image_shape, 3)
        self._image_map = ImageMap(self.image_shape, heads)
        crop = self._image_map.patch if kernel == "cropped" else None
        circuit = layer_circuit(modes, photons, space, depth, latent_dim, crop)
        circuit = equip_head(circuit, noise, heads, read_trainable(trainable_noise))
        self._hardware = circuit.device
        for note in loss_notes(circuit):
            warnings.warn(note, stacklevel=3)
        self._build(for_output(circuit), (heads, *circuit.angle_shape), device, dtype)

    @property
    def _sets(self) -> int:
        return self.heads

    def probabilities(self, latent: torch.Tensor) -> torch.Tensor:
        """`(heads, batch, outcomes)`; with the `cropped` kernel, only the outcomes that reach the image."""
        shape = (self.heads, math.prod(rows_of(latent, self.latent_dim)), *self._pool.result_shape)
        weights = self.weights
        return self._pool.simulate(weights, self.heads, self._widened(latent, weights), ResultForm(shape))[0]

    def to_image(self, probabilities: torch.Tensor) -> torch.Tensor:
        return ResultForm((probabilities.shape[1], *self.image_shape), self._image_map).finish(probabilities)

    def _paint(self, weights: torch.Tensor, latent: torch.Tensor) -> tuple[torch.Tensor, Any]:
        form = ResultForm((*rows_of(latent, self.latent_dim), *self.image_shape), self._image_map)
        return self._pool.simulate(weights, self.heads, self._widened(latent, weights), form)

    def with_probabilities(self, latent: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The images, and the probabilities that they came from. Those are for reading, and have no gradient."""
        images, source = self._paint(self.weights, latent)
        return images, source.detach()

    def forward(self, latent: torch.Tensor) -> torch.Tensor:
        weights = self.weights
        if isinstance(weights, Proxy):
            return self._record_call(weights, latent)
        return self._paint(weights, latent)[0]


class InterferometerBank(CircuitModule):
    """`batch` separate meshes, with all four angles of each cell free. It takes no input.

    Row `b` of the result is `p(s) = |perm U_b[s, sources]|² / Πⱼ sⱼ!` for each outcome `s`.

    Args:
        modes: Optical modes.
        photons: Photons, which enter modes 0, 2, 4 and so on.
        space: `fock` or `unbunched`.
        kernel: As for `QuantumLayer`.
        batch: Meshes.
        device, dtype: Of `weights (batch, cells, 4)`, which holds `(θ1, φ1, θ2, φ2)` for each cell.

    Example:
        >>> bank = InterferometerBank(modes=4, photons=2, batch=8)
        >>> bank.squared_error(bank(), torch.full((8, 6), 1 / 6)).backward()
        >>> bank.weights.grad.shape
        torch.Size([8, 6, 4])
    """

    def __init__(
        self,
        modes: int = 8,
        photons: int = 4,
        *,
        space: Space = "unbunched",
        batch: int = 1,
        kernel: str = "tuned",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(modes, photons, space, kernel, _KERNELS)
        check_size(self)
        require_choice("space", space, ("fock", "unbunched"))
        self.batch = batch
        require_range(self, 1, math.inf, "batch")
        circuit = Circuit(modes, alternate_sources(modes, photons), space)
        self._build(circuit, (batch, circuit.cells, 4), device, dtype)

    def reset_parameters(self) -> None:
        torch.nn.init.uniform_(self.weights, 0, 2 * math.pi)

    @property
    def _sets(self) -> int:
        return self.batch

    def forward(self) -> torch.Tensor:
        weights = self.weights
        if isinstance(weights, Proxy):
            return self._record_call(weights)
        form = ResultForm((self.batch, *self._pool.result_shape))
        return self._pool.simulate(weights, self.batch, weights.new_empty((1, 0)), form)[0]

    @staticmethod
    def squared_error(probabilities: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(probabilities, target, reduction="sum")
