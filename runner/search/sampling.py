"""Which point of the space to try next. This is the one module that imports Optuna.

Optuna keeps nothing between calls. It is told the history anew for each trial, and seeded by that trial's number,
so a search that was killed goes on exactly as it would have.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from runner.study import axes
from runner.study.schema import Params, Search, SearchTrial, Span

# The first trials are spread over the space, and the sampler's model proposes the later ones.
_LEAST_SPREAD_TRIALS = 4
_MOST_SPREAD_TRIALS = 8
# For one trial, so many points of each source may be passed over because they were tried or are not allowed.
_MODEL_DRAWS = 8
_SPREAD_DRAWS = 300
_LISTED_POINTS = 3000
_DIGITS = 4  # a drawn number is rounded to a ten-thousandth of its range at most, so that it can be read and typed
_SLACK = Decimal("1e-9")  # the share of a step by which the last one may miss `high`


class _Steps(NamedTuple):
    """The values `low + index · step` of a range. In decimal arithmetic, 0.1 + 2 · 0.1 is 0.3 as the user expects."""

    low: Decimal
    high: Decimal
    step: Decimal

    @classmethod
    def of(cls, span: Span) -> "_Steps":
        return cls(Decimal(str(span["low"])), Decimal(str(span["high"])), Decimal(str(span["step"])))

    @property
    def last_index(self) -> int:
        return int((self.high - self.low) / self.step + _SLACK)

    def value(self, index: int) -> float:
        """Three steps of 0.3333333333333333 reach a `high` of 1."""
        value = self.low + index * self.step
        return float(self.high if self.high - value < _SLACK * self.step else value)

    def index_of(self, value: object) -> int:
        return round((Decimal(str(value)) - self.low) / self.step)


def _is_whole(span: Span) -> bool:
    return isinstance(span["low"], int)


def _distribution(values: Span | list[object]) -> BaseDistribution:
    """Optuna gets the index in a list, whose values may be anything, and in a real range with steps."""
    if isinstance(values, list):
        return CategoricalDistribution(range(len(values)))
    if _is_whole(values):
        return IntDistribution(values["low"], values["high"], values["log"], values["step"] or 1)
    if values["step"]:
        return IntDistribution(0, _Steps.of(values).last_index)
    return FloatDistribution(values["low"], values["high"], values["log"])


def _to_optuna(value: object, values: Span | list[object]) -> object:
    if isinstance(values, list):
        return [axes.text(choice) for choice in values].index(axes.text(value))
    if values["step"] and not _is_whole(values):
        return _Steps.of(values).index_of(value)
    return value


def _from_optuna(drawn: Any, values: Span | list[object]) -> object:
    if isinstance(values, list):
        return values[drawn]
    if _is_whole(values):
        return int(drawn)
    if values["step"]:
        return _Steps.of(values).value(int(drawn))
    low, high = values["low"], values["high"]
    width = drawn * min(math.log(high / low), 1) if values["log"] else high - low
    rounded = round(float(drawn), _DIGITS - math.floor(math.log10(width)))
    return min(max(rounded, low), high)


def _as_optuna_trial(
    search: Search, trial: SearchTrial, distributions: dict[str, BaseDistribution]
) -> optuna.trial.FrozenTrial:
    """A trial without a score counts as the worst. So the sampler avoids what failed, and what is still running."""
    worst = math.inf if search["direction"] == "minimize" else -math.inf
    params = {key: _to_optuna(trial["values"][key], values) for key, values in search["space"].items()}
    value = worst if trial["score"] is None else trial["score"]
    return optuna.trial.create_trial(params=params, distributions=distributions, value=value)


def _drawn(search: Search, sampler: optuna.samplers.BaseSampler, told: Sequence[SearchTrial]) -> Iterator[Params]:
    distributions = {key: _distribution(values) for key, values in search["space"].items()}
    study = optuna.create_study(direction=search["direction"], sampler=sampler)
    study.add_trials([_as_optuna_trial(search, trial, distributions) for trial in told])
    while True:
        drawn = study.ask(distributions).params
        yield {key: _from_optuna(drawn[key], values) for key, values in search["space"].items()}


def _listed(search: Search) -> Iterator[Params]:
    """The points of a small space in order, since the samplers may miss the last few. A continuous one has none."""
    columns: list[Sequence[Any]] = []
    for values in search["space"].values():
        if isinstance(values, list):
            columns.append(values)
        elif _is_whole(values):
            columns.append(
                range(int(values["low"]), int(values["high"]) + 1, int(values["step"] or 1))[:_LISTED_POINTS]
            )
        elif values["step"]:
            steps = _Steps.of(values)
            columns.append([steps.value(index) for index in range(min(steps.last_index + 1, _LISTED_POINTS))])
        else:
            return
    yield from (dict(zip(search["space"], point, strict=True)) for point in product(*columns))


def _seed(search: Search, number: int) -> int:
    return int(np.random.SeedSequence([search["seed"], number]).generate_state(1)[0])


def _spread(search: Search) -> Iterator[Params]:
    """A scrambled Sobol sequence, which covers the space more evenly than chance. It is the same for every trial."""
    seed = _seed(search, 0)
    space = search["space"]
    sampler = optuna.samplers.QMCSampler(
        scramble=True, seed=seed, independent_sampler=optuna.samplers.RandomSampler(seed)
    )
    corner = {key: values[0] if isinstance(values, list) else values["low"] for key, values in space.items()}
    # This sampler learns the space from a finished trial.
    return _drawn(search, sampler, [SearchTrial(number=0, values=corner, cases=[], score=0)])


def _candidates(search: Search) -> Iterator[Params]:
    history = search["history"]
    spread_trials = min(max(search["trials"] // 3, _LEAST_SPREAD_TRIALS), _MOST_SPREAD_TRIALS)
    if len(history) >= spread_trials and any(trial["score"] is not None for trial in history):
        model = optuna.samplers.TPESampler(seed=_seed(search, len(history)), n_startup_trials=0, multivariate=True)
        yield from islice(_drawn(search, model, history), _MODEL_DRAWS)
    yield from islice(_spread(search), len(history) + _SPREAD_DRAWS)
    yield from islice(_listed(search), len(history) + _LISTED_POINTS)


def next_point(search: Search, allowed: Callable[[Params], bool]) -> Params | None:
    """A point that is `allowed` and has not been tried, or nothing if none can be found."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    passed = {axes.text(trial["values"]) for trial in search["history"]}
    with warnings.catch_warnings(action="ignore"):  # of experimental options, and of a step that does not reach `high`
        for point in _candidates(search):
            if axes.text(point) not in passed and allowed(point):
                return point
            passed.add(axes.text(point))
    return None
