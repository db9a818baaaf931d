"""A simulator as the modules use it: tensors in and out, in any shape, and with an image map behind it if wanted."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

import torch

from backends import Array, Backend
from workloads.photonics.blocks.layout import Layout
from workloads.photonics.image import ImageMap, Painter, painter_class
from workloads.photonics.simulators import simulator_class


@dataclass
class _OnHost(Backend):
    """NumPy, on behalf of a torch backend whose breakdown by operation it fills."""

    owner: Backend | None = None

    def operation(self, name: str) -> AbstractContextManager[None]:
        return self.owner.operation(name) if self.owner else super().operation(name)


class Engine:
    """On the CPU the tuned kernels get NumPy's views of the tensors, since each torch call costs as much as several."""

    def __init__(self, key: object, layout: Layout, kernel: str, backend: Backend) -> None:
        self.key, self._layout, self._kernel = key, layout, kernel
        self.unwrap = self.wrap = torch.Tensor.detach
        if kernel != "reference" and not backend.on_gpu:
            backend = _OnHost(backend.thread_count, backend)
            self.unwrap, self.wrap = partial(torch.Tensor.numpy, force=True), torch.from_numpy
        self._backend, self._simulator = backend, simulator_class(kernel, backend)(layout, backend)
        self._painter: Painter | None = None
        circuit = layout.circuit
        self._angle_shape, self._input_shape = (layout.sets, *circuit.angle_shape), (layout.batch, circuit.inputs)
        self.shape = (layout.sets, layout.batch, *circuit.result_shape)
        self.holds: tuple[torch.Tensor, ...] = ()  # copies of the last forward pass's arguments, if a caller left them

    def forward(self, weights: torch.Tensor, inputs: torch.Tensor) -> Array:
        """The simulator's own result. All tensors given to an engine are contiguous."""
        self.holds = ()
        angles, rows = self.unwrap(weights).reshape(self._angle_shape), self.unwrap(inputs).reshape(self._input_shape)
        return self._simulator.forward(angles, rows)

    def backward(self, grad: Array, result: Array) -> tuple[Array, Array]:
        self.holds = ()
        return self._simulator.backward(grad.reshape(self.shape), result.reshape(self.shape))

    def painter(self, image_map: ImageMap) -> Painter:
        """An engine serves one module, and so one image map."""
        if self._painter is None:
            self._painter = painter_class(self._kernel, self._backend)(image_map, self._layout, self._backend)
        return self._painter
