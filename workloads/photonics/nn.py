"""Photonic circuits as PyTorch modules, differentiable in their weights and inputs."""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Self

from backends import Backend
from backends.base import install_line
from workloads.base import parse_shape, require_range
from workloads.photonics.blocks.layout import Layout
from workloads.photonics.circuit import Circuit, Reading, Space, alternate_sources, check_size
from workloads.photonics.image import ImageMap, layer_circuit
from workloads.photonics.simulators import check_memory

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"The photonic modules need PyTorch. Run {install_line('torch')}.") from error

from workloads.photonics.autograd import Request, rows_of
from workloads.photonics.circuit_module import CircuitModule
from workloads.photonics.readout import Grouping, Key, Output, Readout, readout_bytes, with_shots

__all__ = ["InterferometerBank", "PhotonicGenerator", "QuantumLayer"]

_KERNELS = ("tuned", "reference")


class QuantumLayer(CircuitModule):
    """Maps `(..., input_size)` phases to `(..., output_size)` probabilities, or another output.

    The circuit is `U(x) = M_depth ⋯ M₁·diag(exp(i·x), 1, …, 1)·M₀`, where each `M` is a trainable mesh with balanced
    beam splitters; `from_perceval` takes any other. An outcome `s`, with `sⱼ` photons in mode `j`, has
    `p(s) = |perm U[s, sources]|² / Πⱼ sⱼ!`.

    Args:
        input_size: Phases `x`, on the first modes; at most `modes`.
        modes: Optical modes.
        photons: Photons, spread evenly over the modes.
        space: `fock` for all outcomes, or `unbunched` for those with at most one photon in a mode, over their sum.
        depth: Meshes behind the input's phases.
        output: `probabilities`; complex `amplitudes`; `clicks`, the probability of each pattern of threshold
            detectors; or `occupations`, the mean number of photons in each mode.
        output_size: Add the columns up to this many.
        grouping: `blocks` adds consecutive columns, and `modulo` those whose numbers differ by `output_size`.
        kernel: `tuned`, or `reference` for plain array code.
        device, dtype: Of `weights (depth + 1, cells, 2)`, as for any torch module; float32 or float64.

    Example:
        >>> layer = QuantumLayer(input_size=2, modes=4, photons=2)
        >>> probabilities = layer(torch.randn(8, 2))
        >>> probabilities.shape, round(probabilities[0].sum().item(), 4)
        (torch.Size([8, 10]), 1.0)
    """

    _reading: Reading | None = None  # of the user's own circuit
    output: Output = "probabilities"  # a layer that the first release pickled has neither of these
    _is_plain = True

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
        kernel: str = "tuned",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(modes, photons, space, kernel, _KERNELS)
        self.input_size, self.depth = input_size, depth
        check_size(self)
        require_range(self, 0, modes, "input_size")
        require_range(self, 1, math.inf, "depth")
        circuit = layer_circuit(modes, photons, space, depth, input_size, None)
        self._set_up(circuit, Readout(circuit, output, output_size, grouping), device, dtype)

    def _set_up(self, circuit: Circuit, readout: Readout, device: Any, dtype: torch.dtype | None) -> None:
        self._build(replace(circuit, amplitudes=readout.output == "amplitudes"), circuit.angle_shape, device, dtype)
        self.output, self.output_size, self._is_plain = readout.output, readout.size, readout.is_plain
        if not readout.is_plain:
            self._readout = readout.to(self.weights.device, self.weights.dtype)

    @classmethod
    def simple(cls, input_size: int, n_params: int = 100, **options: Any) -> Self:
        """A small layer with at least `n_params` weights: one mode more than inputs, and enough meshes."""
        modes = max(input_size + 1, 3)
        depth = max(math.ceil(n_params / (modes * (modes - 1))) - 1, 1)
        options = {"modes": modes, "photons": min((modes + 1) // 2, 3), "depth": depth, **options}
        return cls(input_size, **options)

    @classmethod
    def from_perceval(
        cls,
        circuit: Any,
        input_state: Iterable[int],
        trainable_parameters: Sequence[str] | None = None,
        input_parameters: Sequence[str] | None = None,
        *,
        space: Space = "fock",
        output: Output = "probabilities",
        output_size: int | None = None,
        grouping: Grouping = "blocks",
        kernel: str = "tuned",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """A layer for a Perceval circuit, which is read once and never changed.

        For the input state `t`, an outcome `s` has the amplitude `perm U[s, t] / √(Πⱼ sⱼ!·Πⱼ tⱼ!)`.

        Args:
            circuit: Made of `BS`, `PS`, `PERM`, `Unitary`, barriers and such circuits.
            input_state: The photons in each mode, as a list or a `BasicState`.
            trainable_parameters, input_parameters: The prefixes of the names of the parameters that become `weights`
                and the input's columns. Those are ordered by prefix, then as `circuit.get_parameters()` lists them.
            space, output, output_size, grouping, kernel, device, dtype: As for the built-in circuit.

        Example:
            >>> import perceval as pcvl
            >>> circuit = pcvl.BS(pcvl.P("t")) // pcvl.PS(pcvl.P("x")) // pcvl.BS()
            >>> layer = QuantumLayer.from_perceval(circuit, [2, 0], ["t"], ["x"])
            >>> layer(torch.randn(8, 1)).shape, layer.output_keys
            (torch.Size([8, 3]), [(2, 0), (1, 1), (0, 2)])
        """
        from workloads.photonics.perceval_reader import read_perceval

        reading = read_perceval(circuit, input_state, trainable_parameters, input_parameters, space)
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
        reading: Reading,
        *,
        output: Output = "probabilities",
        output_size: int | None = None,
        grouping: Grouping = "blocks",
        kernel: str = "tuned",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """A layer for a circuit that has been read already."""
        layer, circuit = cls.__new__(cls), reading.circuit
        CircuitModule.__init__(layer, circuit.modes, circuit.photons, circuit.space, kernel, _KERNELS)
        layer.input_size, layer._reading = circuit.inputs, reading
        layout = Layout(circuit, 1, 1, "float64" if dtype == torch.float64 else "float32")
        check_memory(layout, kernel, Backend(1), besides=readout_bytes(circuit, output))
        layer._set_up(circuit, Readout(circuit, output, output_size, grouping), device, dtype)
        return layer

    def reset_parameters(self) -> None:
        """A parameter from Perceval starts at the value that it held, or else anywhere within its bounds."""
        if self._reading is None:
            return super().reset_parameters()
        low, high = self.weights.new_tensor(self._reading.weight_ranges).reshape(-1, 2).T
        with torch.no_grad():
            self.weights.uniform_().mul_(high - low).add_(low)

    def _meaning(self) -> dict[str, int | str]:
        circuit, meaning = self._pool.circuit, super()._meaning() | {"output": self.output}
        if self._reading is None:
            return meaning
        state = [circuit.sources.count(mode) for mode in range(circuit.modes)]
        return meaning | {"input_state": str(state), "circuit": f"{zlib.crc32(repr(circuit.elements).encode()):08x}"}

    @property
    def weight_names(self) -> list[str]:
        """A name for each entry of `weights.flatten()`."""
        if self._reading is not None:
            return list(self._reading.weight_names)
        return [f"mesh{mesh}_cell{cell}_phi{i + 1}" for mesh, cell, i in product(*map(range, self.weights.shape))]

    @property
    def input_names(self) -> list[str]:
        """A name for each column of the input."""
        return [f"x{i}" for i in range(self.input_size)] if self._reading is None else list(self._reading.input_names)

    @property
    def output_keys(self) -> list[Key]:
        """For each column: the photons or clicks in each mode, `(mode,)` for an occupation, or a group's members."""
        return (Readout(self._pool.circuit) if self._is_plain else self._readout).keys()

    def forward(self, inputs: torch.Tensor | None = None, *, shots: int | None = None) -> torch.Tensor:
        """A layer with no inputs needs no argument, and then gives one row.

        With `shots`, each row is worked out from so many sampled outcomes. Its gradient is the exact output's.
        """
        weights, pool = self.weights, self._pool
        if inputs is None and self.input_size == 0:
            inputs = weights.new_empty((1, 0))
        result = pool.simulate(weights, 1, inputs, Request((*rows_of(inputs, self.input_size), *pool.result_shape)))[0]
        if shots:
            if self.output == "amplitudes":
                raise ValueError("amplitudes cannot be sampled. Leave shots out, or use another output")
            result = with_shots(result, shots)
        return result if self._is_plain else self._readout(result)


class PhotonicGenerator(CircuitModule):
    """Maps `(batch, latent_dim)` to images `(batch, *image_shape)`.

    Each head is the circuit of a `QuantumLayer`, and fills one patch. Its distribution `p` is cut or padded around
    its middle to the patch's size, and the patch is `p / (max p + 10⁻⁸)`.

    Args:
        modes, photons, space, depth: Of each head, as for `QuantumLayer`.
        heads: Circuits, which share the image's pixels equally.
        latent_dim: Values in a latent vector; at most `modes`.
        image_shape: Channels, height and width.
        kernel: `tuned`, `reference`, or `cropped` for only the outcomes that reach the image.
        device, dtype: Of `weights (heads, depth + 1, cells, 2)`.

    Example:
        >>> generator = PhotonicGenerator(modes=6, photons=2, heads=4, image_shape="1x8x8")
        >>> generator(torch.randn(2, 4)).shape
        torch.Size([2, 1, 8, 8])
    """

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
        kernel: str = "tuned",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(modes, photons, space, kernel, (*_KERNELS, "cropped"))
        check_size(self)
        self.heads, self.latent_dim, self.depth = heads, latent_dim, depth
        require_range(self, 1, math.inf, "heads", "depth")
        require_range(self, 0, math.inf, "latent_dim")
        self.image_shape = parse_shape(image_shape, 3)
        self._image_map = ImageMap(self.image_shape, heads)
        crop = self._image_map.patch if kernel == "cropped" else None
        circuit = layer_circuit(modes, photons, space, depth, latent_dim, crop)
        self._build(circuit, (heads, *circuit.angle_shape), device, dtype)

    @property
    def _sets(self) -> int:
        return self.heads

    def probabilities(self, latent: torch.Tensor) -> torch.Tensor:
        """`(heads, batch, outcomes)`; with the `cropped` kernel, only the outcomes that reach the image."""
        shape = (self.heads, math.prod(rows_of(latent, self.latent_dim)), *self._pool.result_shape)
        return self._pool.simulate(self.weights, self.heads, latent, Request(shape))[0]

    def to_image(self, probabilities: torch.Tensor) -> torch.Tensor:
        return Request((probabilities.shape[1], *self.image_shape), self._image_map).finish(probabilities)

    def _paint(self, latent: torch.Tensor) -> tuple[torch.Tensor, Any]:
        request = Request((*rows_of(latent, self.latent_dim), *self.image_shape), self._image_map)
        return self._pool.simulate(self.weights, self.heads, latent, request)

    def with_probabilities(self, latent: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The images, and the probabilities that they came from. Those are for reading, and have no gradient."""
        images, source = self._paint(latent)
        return images, source.detach()

    def forward(self, latent: torch.Tensor) -> torch.Tensor:
        return self._paint(latent)[0]


class InterferometerBank(CircuitModule):
    """`batch` separate meshes, with all four angles of each cell free. It takes no input.

    Row `b` of the result is `p(s) = |perm U_b[s, sources]|² / Πⱼ sⱼ!` for each outcome `s`.

    Args:
        modes: Optical modes.
        photons: Photons, which enter modes 0, 2, 4 and so on.
        space, kernel: As for `QuantumLayer`.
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
        weights, request = self.weights, Request((self.batch, *self._pool.result_shape))
        return self._pool.simulate(weights, self.batch, weights.new_empty((1, 0)), request)[0]

    @staticmethod
    def squared_error(probabilities: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(probabilities, target, reduction="sum")
