"""A plain function as a workload."""

import copy
import inspect
import numbers
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np

from backends import Backend
from runner.study.schema import Params
from runner.worker.seeding import seed_loaded
from workloads import Trial

OFFERED = ("phase", "rng", "backend")  # the arguments that the runner gives; all others are fields


class WrongAnswer(Exception):
    """A function's `assert` failed, or a check did. Its cause is the `AssertionError`."""


class WasFactory(Exception):
    """The function returned an object with `prepare`, so it makes a workload and is none itself."""


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return {code.co_name, *code.co_names}.union(*inner)


def may_be_factory(function: Callable[..., Any]) -> bool:
    """Whether its code names a class that has `prepare`, as that of a function which makes a workload does."""
    function = inspect.unwrap(getattr(function, "func", function))  # of a partial
    if not inspect.isfunction(function):
        return isinstance(function, type)
    names = _names_in(function.__code__)
    used = [function.__globals__.get(name) for name in names]
    used += [vars(module).get(name) for module in used if inspect.ismodule(module) for name in names]
    used += [item for table in used if isinstance(table, dict) for item in table.values()]
    return "prepare" in names or any(isinstance(item, type) and hasattr(item, "prepare") for item in used)


def refuse_lazy(function: Callable[..., Any]) -> None:
    """Calling one of these runs none of its body, so its time would mean nothing."""
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise ValueError("it is an async function. Name a plain one that calls it with asyncio.run")
    if inspect.isgeneratorfunction(function):
        raise ValueError("it is a generator, which does no work when called. Name a function that runs through it")


def _as_array(value: Any) -> np.ndarray | None:
    """On the host. Nothing for what is no dense array of numbers."""
    with suppress(TypeError, ValueError, RuntimeError):
        if hasattr(value, "detach"):  # torch, whose bfloat16 NumPy lacks
            value = value.detach().cpu().resolve_conj()
            value = value.float() if "bfloat16" in str(value.dtype) else value
            value = value.numpy()
        elif hasattr(value, "__cuda_array_interface__"):
            value = value.get()
        if isinstance(value, numbers.Number) or hasattr(value, "__array__"):
            array = np.asarray(value)
            return array if array.dtype.kind in "biufc" else None
    return None


class FunctionTrial:
    """Each call starts from the same random state, once `rewind` has been called outside the timing."""

    def __init__(self, workload: "FunctionWorkload", backend: Backend, rng: np.random.Generator) -> None:
        self._workload = workload
        self._backend = backend
        self._first_rng = rng
        self.rewind()

    def rewind(self) -> None:
        self.result: object = None
        seed_loaded(self._workload.seed)
        self.rng = copy.deepcopy(self._first_rng)
        self._call = self._workload.bound(rng=self.rng, backend=self._backend)

    def __call__(self, phase: object) -> None:
        try:
            self.result = self._call(phase)
        except AssertionError as error:
            raise WrongAnswer from error
        if self._workload.could_be_factory and hasattr(self.result, "prepare"):
            raise WasFactory

    def metrics_and_outputs(self) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """Of the latest call."""
        metrics: dict[str, float] = {}
        outputs: dict[str, np.ndarray] = {}
        values = self.result if isinstance(self.result, Mapping) else {"result": self.result}
        for name, value in values.items():
            if isinstance(value, numbers.Real):
                metrics[str(name)] = int(value) if isinstance(value, numbers.Integral) else float(value)
            elif (array := _as_array(value)) is not None:
                is_number = array.size == 1 and array.dtype.kind != "c"
                if is_number:
                    metrics[str(name)] = array.item()
                if not is_number or (isinstance(value, np.ndarray) and array.ndim):
                    outputs[str(name)] = array
        return metrics, outputs


def rewind(trial: Trial) -> None:
    """To be called before each further call of a trial, outside the timing. A class's trial sees to its own state."""
    if isinstance(trial, FunctionTrial):
        trial.rewind()


class FunctionWorkload:
    def __init__(self, function: Callable[..., Any], fields: Params, could_be_factory: bool, seed: int) -> None:
        refuse_lazy(function)
        self.function = function
        self.could_be_factory = could_be_factory
        self.seed = seed
        self.presentation = getattr(function, "presentation", {})
        self._fields = fields
        self._parameters = inspect.signature(function).parameters

    def bound(self, **offered: object) -> Callable[[object], object]:
        """The function with all its arguments but `phase`. A list among them is new, since a call may change it."""
        named = copy.deepcopy(self._fields) | {name: offered[name] for name in offered if name in self._parameters}
        function = self.function
        by_position = [p for p in self._parameters.values() if p.kind is p.POSITIONAL_ONLY]
        takes_phase = "phase" in self._parameters

        def call(phase: object) -> object:
            if takes_phase:
                named["phase"] = phase
            if by_position:
                return function(*[named.pop(p.name, p.default) for p in by_position], **named)
            return function(**named)

        return call

    def prepare(self, backend: Backend, rng: np.random.Generator) -> FunctionTrial:
        return FunctionTrial(self, backend, rng)
