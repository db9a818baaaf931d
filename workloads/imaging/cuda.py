"""The solver's steps on a GPU."""

from pathlib import Path

from backends import Array
from backends.cuda import KernelLaunch, blocks_for
from workloads.imaging.state import State

SOURCE = Path(__file__).with_name("solver.cu")
THREADS = 128
PIXELS_A_THREAD = 4


class CudaSteps:
    """Each iteration begins and ends with its waves in the same array, so that it can be replayed."""

    def __init__(self, state: State) -> None:
        backend = state.backend
        views, height, width = state.amplitudes.shape
        rows, columns = state.x.shape
        self._plan = state.plan
        self._home = state.plan.buffer
        self._module = backend.cuda_module(SOURCE, state.dtype)
        sums = backend.zeros((views + 1,), "float64")  # the last is the misfit
        factors = backend.zeros((views, 3), state.dtype)
        variance = backend.zeros((rows, columns), state.dtype)
        precisions = state.precisions
        schedule = state.schedule
        settings = state.settings

        # The parameter lists that solver.cu calls VIEWS, DETECTOR, OPTICS and OBJECT.
        parts = blocks_for(height * width, THREADS * PIXELS_A_THREAD)
        view_sizes = (views, height, width, parts)
        detector = (precisions, sums, state.plan.gain, float(state.noise_variance))
        optics = (state.masks, len(state.masks), state.reference, state.has_reference, state.positions)
        the_object = (state.x, variance, rows, columns)
        both_sides = (*optics, *the_object, state.messages, precisions)

        def prepare(name: str, blocks: int, *arguments: Array) -> KernelLaunch:
            return self._module.prepare(name, blocks, THREADS, *view_sizes, *arguments)

        over_waves = views * parts
        over_views = blocks_for(views, THREADS)
        self._modulate = [prepare("modulate", over_waves, mask) for mask in state.later_masks]
        self._measure = prepare("measure", over_waves, *detector, state.amplitudes, settings.cap, settings.adapts)
        self._reduce = [prepare("plan_messages", over_views, *detector, schedule, factors)]
        if settings.adapts:
            self._reduce.append(prepare("adapt_step", 1, sums, schedule))
        self._gather = prepare("gather", blocks_for(rows * columns, THREADS), *both_sides, state.prior, factors)
        self._spread = prepare("spread", over_waves, *optics, *the_object, sums)
        self._finish = prepare("finish_views", over_views, precisions, sums)
        self._illuminate, self._predict = (
            prepare("scatter", over_waves, *both_sides, predicts, self._home) for predicts in (False, True)
        )

    def _run_into_home(self, *launches: KernelLaunch) -> None:
        self._plan.buffer = self._home
        self._module.run(launches)

    def illuminate(self) -> None:
        self._run_into_home(self._illuminate)

    def predict(self) -> None:
        self._run_into_home(self._predict)

    def modulate(self, layer: int, conjugate: bool) -> None:
        self._module.run([self._modulate[layer]], conjugate, self._plan.buffer)

    def measure(self) -> None:
        self._module.run([self._measure], self._plan.buffer)

    def reduce(self) -> None:
        self._module.run(self._reduce)

    def combine(self) -> None:
        self._module.run([self._gather], self._plan.buffer)
        self._run_into_home(self._spread, self._finish, self._predict)
