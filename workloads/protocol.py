"""The plug-in protocol: all that the runner asks of a workload, in the order in which it asks.

A workload needs no base class. It is built from its YAML file's values, which are checked against its annotations.
It then raises `ValueError` for a bad value, and `Conflict` for values that clash with each other.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, SupportsFloat, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from backends import Array, Backend

Host: TypeAlias = NDArray[Any]
Outputs: TypeAlias = Mapping[str, Host]
Metrics: TypeAlias = Mapping[str, float | Sequence[float] | str | None]
Direction: TypeAlias = Literal["maximize", "minimize"]


class Phase(Protocol):
    """The argument of a trial."""

    def __call__(self, name: str, /) -> AbstractContextManager[Any]:
        """`with phase("name"):` times a part of a trial. If it names any, only those count."""

    def log(self, name: str, value: SupportsFloat, step: int | None = None) -> None:
        """Add a point to a curve, whose last value is a metric unless `metrics` gives one of that name.

        `value` is a number, or an array or tensor of one element. `step` is the point's place, such as the
        iteration; by default it follows the curve's last one, from 0. The point also gets the trial's time so far.
        """

    def save(self, state: object) -> None:
        """Keep any state that can be pickled, outside the timing. Only `measure=once` saves."""

    def restore(self) -> Any:
        """The last saved state if the case has started again, and else None.

        The case's `rng`, the global generators, the times and the curves go back to that save too.
        """


# One timed call, which returns its outputs by name. Each call must start from the same state.
Trial: TypeAlias = Callable[[Phase], Mapping[str, Array] | None]


class Conflict(ValueError):
    """Values that are valid alone but not together. A study that has other cases skips this one."""


class Scaled(NamedTuple):
    """A picture with a scale bar, for `images` to return in place of its array."""

    array: Array
    pixel_size: float | tuple[float, float]  # metres a pixel; or a pixel's height and width


class Captioned(NamedTuple):
    """A picture of shape `(n,)` that says what it shows, for `images` to return in place of its array."""

    array: Array
    caption: str
    x_label: str = "index"  # what its places count


class Arrows(NamedTuple):
    """A picture of how points moved, for `images` to return. Short arrows are drawn longer, by a stated factor.

    Both arrays have the shape `(n, 2)`, and hold rows and columns, in pixels. Rows run downwards, as in an image.
    """

    before: Array
    after: Array
    pixel_size: float | tuple[float, float] | None = None  # as in `Scaled`


class Drawing(NamedTuple):
    """A vector drawing, for `images` to return."""

    svg: str  # a whole document, with its own size


class Presentation(TypedDict, total=False):
    """How a workload's results are compared and drawn."""

    settings: list[str]  # fields that change how, not what, is computed
    one_off_phases: list[str]  # phases that a program pays for once, however often it calls
    error_metrics: list[str]  # metrics whose growth is a regression
    precision_field: str  # the field that holds "float32" or "float64", which says how small an error is mere rounding
    plots: dict[str, str]  # metrics that get a plot, each with its unit
    pivot: str  # the metric that gets a table of its own
    size_metric: str  # the metric that says how large a case is
    step: str  # what a curve's steps count
    # The metrics that say how good an answer is, the most telling first. None shows one without ranking by it.
    headline: dict[str, Direction | None]
    curves_against_time: list[str]  # curves that are also drawn against seconds, for all cases in one plot
    measure: str  # the measure to use where the user names none, such as "once"
    backends: list[str]  # the order in which a backend is picked where the user names none
    # The runner adds the last two when it stores a case.
    resolved: dict[str, object]  # what the method `resolved` returned
    planner_field: str  # the backend's attribute of that name


# What holds for a workload or a backend that does not declare these keys, as in studies of earlier releases.
UNDECLARED: Presentation = {
    "error_metrics": ["nmse", "residual", "error"],
    "precision_field": "dtype",
    "planner_field": "planner",
}


class Workload(Protocol):
    """The one method that is required."""

    def prepare(self, backend: Backend, rng: np.random.Generator) -> Trial:
        """Make the problem from `rng`, and return the call that solves it. This is timed as the set-up."""


class Hooks(Protocol):
    """The optional methods. Each may leave out the arguments that it does not want; they are passed by name.

    `check`, `metrics` and `images` run after the timing, in that order and in one process, and share their arguments:

    - `outputs`: what the last timed call returned, as NumPy arrays
    - `trial`: what `prepare` returned
    - `backend`: the opened backend
    - `rng`: a generator in the state in which `prepare` got it
    - `timings`: the case's median seconds, by phase
    """

    presentation: ClassVar[Presentation]

    def memory_estimate(self, backend: Backend) -> int | None:
        """The peak bytes of the set-up and one trial, on the backend's device. The backend is not open yet."""

    def worker_memory(self, backend: Backend) -> int | None:
        """The most bytes of host memory that a worker holds, the last three hooks included.

        A case that needs more than is available is skipped. On a CPU, the default is `memory_estimate`.
        """

    def notes(self) -> Sequence[str]:
        """Remarks for the record, such as what was assumed about a file."""

    def resolved(self, backend: Backend) -> Mapping[str, object]:
        """The values that fields really take, by name, where those may differ from the given ones.

        For example, `solver="auto"` resolves to the solver that was picked. Cases that are equal once resolved do
        the same work, so the answer says that, and names none of them as the winner over the others.
        The backend is not open yet.
        """

    def unsupported(self, backend: Backend) -> str | None:
        """A reason to skip this pair of workload and backend. The backend is not open yet."""

    def load_kernels(self, backend: Backend) -> None:
        """Make slow imports, which then stay out of the set-up time. It runs in each worker, before `prepare`."""

    def check(
        self, outputs: Outputs, trial: Trial, backend: Backend, rng: np.random.Generator, timings: Mapping[str, float]
    ) -> Metrics | bool | None:
        """`True`, nothing, or errors to record. `False` or an `AssertionError` makes the case `incorrect`.

        Without this method, a case is not `verified`, and enters no ranking.
        """

    def metrics(
        self, outputs: Outputs, trial: Trial, backend: Backend, rng: np.random.Generator, timings: Mapping[str, float]
    ) -> Metrics | None:
        """A number is a metric, a list is a curve, and text is a note: a warning, if its name starts with `warning`."""

    def images(
        self, outputs: Outputs, trial: Trial, backend: Backend, rng: np.random.Generator, timings: Mapping[str, float]
    ) -> Mapping[str, Array | Scaled | Captioned | Arrows | Drawing] | None:
        """Arrays of shape `(n,)`, `(h, w)` or `(h, w, 3)`. Complex ones show as amplitude and phase."""
