"""The generator without autograd: the circuit, weights and image map of `PhotonicGenerator`."""

import numpy as np

from backends import Array, Backend
from workloads.base import Host
from workloads.photonics.readout.images import ImageMap, painter_class
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.simulators import new_simulator


class Generator:
    probabilities: Array  # of the last `forward`

    def __init__(self, layout: Layout, image_map: ImageMap, kernel: str, backend: Backend) -> None:
        self.layout = layout
        self.image_map = image_map
        self._backend = backend
        self.weights = backend.zeros((layout.sets, *layout.circuit.angle_shape), layout.dtype)
        self._simulator = new_simulator(layout, kernel, backend)
        self._painter = painter_class(kernel, backend)(image_map, layout, backend)

    def forward(self, latent: Array) -> Array:
        """From `(batch, latent_dim)`, and any phase errors behind those, to images `(batch, pixels)`."""
        self.probabilities = self._simulator.forward(self.weights, latent)
        with self._backend.operation("image"):
            return self._painter.paint(self.probabilities).reshape(len(latent), -1)

    def backward(self, grad_images: Array) -> Array:
        """The gradient for the weights, from that for the images of the last `forward`."""
        with self._backend.operation("image adjoint"):
            grad = self._painter.adjoint(grad_images, self.probabilities)
        return self._simulator.backward(grad, self.probabilities)[0]

    def sample(self, latent: Host) -> Host:
        """An image for each of any number of latent vectors. They go a batch at a time, which needs no more memory."""
        backend = self._backend
        batch = self.layout.batch
        missing = -len(latent) % batch  # in the last batch
        padded = np.pad(latent, [(0, missing), (0, 0)])
        batches = backend.asarray(padded.reshape(-1, batch, latent.shape[1]), self.layout.dtype)
        images = np.concatenate([backend.to_numpy(self.forward(batches[i])) for i in range(len(batches))])
        return images[: len(latent)].reshape(-1, *self.image_map.shape)
