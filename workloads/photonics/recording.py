"""The built-in workloads' steps on torch-cuda, recorded whole: the public module, its loss and autograd."""

from collections.abc import Callable
from typing import Any, cast

from backends import Array, Backend
from backends.clock import one_off_costs
from backends.gpu import GPUBackend
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.memory import simulator_bytes

# A graph keeps its memory, beside that of any call outside it. A larger step also hides the time of its launches.
_MOST_BYTES = 2**30


def is_recorded_by_torch(layout: Layout, kernel: str, backend: Backend) -> bool:
    if not backend.on_gpu or backend.library != "torch" or kernel == "reference":
        return False
    return simulator_bytes(layout, kernel, backend) <= _MOST_BYTES


class RecordedPhases:
    """A graph for each phase. Each call returns the same tensors, which the next one overwrites.

    Args:
        backend: A GPU's.
        forward: Gives tensors, of which the last is the loss.
        backward: Gives the gradients of that loss.
    """

    def __init__(
        self, backend: Backend, forward: Callable[[], tuple[Array, ...]], backward: Callable[[Array], Any]
    ) -> None:
        self._outputs_of_step = forward
        self._gradients_of = backward
        self._loss: Array = None
        self._has_run = False
        replays = cast(GPUBackend, backend).replayable_together(self._run_forward, self._run_backward)
        self._replay_forward, self.backward = replays

    def _run_forward(self) -> tuple[Array, ...]:
        """What the caller keeps is detached. An older autograd graph would tie the recording to that graph's stream."""
        outputs = self._outputs_of_step()
        self._loss = outputs[-1]
        return tuple(output.detach() for output in outputs)

    def _run_backward(self) -> Any:
        loss = self._loss
        self._loss = None
        return self._gradients_of(loss)

    def forward(self) -> Any:
        if not self._has_run:  # a GPU can record only what has run before
            with one_off_costs("planning_s"):
                self._run_forward()
                self._run_backward()
            self._has_run = True
        return self._replay_forward()
