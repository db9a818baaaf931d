"""A simulator as the modules use it: tensors in and out, in any shape, and with an image map behind it if wanted."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

import array_api_compat.torch
import torch

from backends import Array, Backend
from backends.torch_backend import TorchBackend
from workloads.photonics.readout.images import ImageMap, Painter, painter_class
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.simulators import new_simulator

ANY_DEVICE = TorchBackend(1)  # for array code on tensors, wherever they are
ANY_DEVICE.xp = array_api_compat.torch  # set now, since torch.compile cannot follow an import


@dataclass
class _OnHost(Backend):
    """A NumPy backend that reports the times of its operations to a torch backend, its `owner`."""

    owner: Backend | None = None

    def operation(self, name: str) -> AbstractContextManager[None]:
        return self.owner.operation(name) if self.owner else super().operation(name)


class Engine:
    """One simulator. `unwrap` turns a tensor into an array that it takes, and `wrap` turns its arrays into tensors.

    On the CPU, the tuned kernels get NumPy's views of the tensors, since torch's calls cost several times as much.
    """

    def __init__(self, key: object, layout: Layout, kernel: str, backend: Backend) -> None:
        self.key = key
        self._layout = layout
        self._kernel = kernel
        self.unwrap = torch.Tensor.detach
        self.wrap = torch.Tensor.detach
        if kernel != "reference" and not backend.on_gpu:
            backend = _OnHost(backend.thread_count, backend)
            self.unwrap = partial(torch.Tensor.numpy, force=True)
            self.wrap = torch.from_numpy
        self._backend = backend
        self._simulator = new_simulator(layout, kernel, backend)
        self._painter: Painter | None = None
        circuit = layout.circuit
        self._angle_shape = (layout.sets, *circuit.angle_shape)
        self._input_shape = (layout.batch, circuit.input_width)
        self.sets = layout.sets
        self.batch = layout.batch
        self._result_shape = (layout.sets, layout.batch, *circuit.result_shape)
        # A caller may leave copies of the last forward pass's arguments here, to recognise that pass later.
        self.last_arguments: tuple[torch.Tensor, ...] = ()

    def forward(self, weights: torch.Tensor, inputs: torch.Tensor) -> Array:
        """The simulator's own result. All tensors given to an engine are contiguous."""
        self.last_arguments = ()
        angles = self.unwrap(weights).reshape(self._angle_shape)
        rows = self.unwrap(inputs).reshape(self._input_shape)
        return self._simulator.forward(angles, rows)

    def backward(self, grad: Array, result: Array) -> tuple[Array, Array]:
        self.last_arguments = ()
        return self._simulator.backward(grad.reshape(self._result_shape), result.reshape(self._result_shape))

    def painter(self, image_map: ImageMap) -> Painter:
        """An engine serves one module, and so one image map."""
        if self._painter is None:
            self._painter = painter_class(self._kernel, self._backend)(image_map, self._layout, self._backend)
        return self._painter
