"""The tuned simulator on a GPU. Each pass takes new arrays from its library's pool, on the current stream."""

from copy import copy
from typing import Self

from backends import Array, Backend
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.gpu.kernels import CudaKernels, PassArrays


class CudaSimulator:
    """A `Simulator` on a GPU. It launches its kernels one by one, and records no graph."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        self._kernels = CudaKernels(layout, backend)
        self._held: PassArrays = {}  # from a forward pass to its backward pass

    def twin(self) -> Self:
        return copy(self)

    def forward(self, angles: Array, inputs: Array) -> Array:
        self._held = {}  # so that this pass can have the memory of one that had no backward pass
        self._held = self._kernels.forward_room() | {"angles": angles, "inputs": inputs}
        result = self._kernels.new_result()
        self._kernels.forward(self._held | {"result": result})
        return result

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        arrays = self._held | self._kernels.backward_room() | {"result": probabilities, "grad": grad}
        self._held = {}
        self._kernels.backward(arrays)
        return arrays["grad_angles"], arrays["grad_inputs"]
