"""Which point of the space to try next. This is the one module that imports Optuna.

Optuna keeps nothing between calls. It is told the history anew for each trial, and seeded by that trial's number,
so a search that was killed goes on exactly as it would have.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from runner.study import axes
from runner.study.schema import Params, Search, SearchTrial, Span

_LEAST_SPREAD, _MOST_SPREAD = 4, 8  # trials before the sampler's model is used
_MODEL_DRAWS, _SPREAD_DRAWS, _LISTED_POINTS = 8, 300, 3000  # that may be passed over for one trial
_DIGITS = 4  # a drawn number is rounded to a ten-thousandth of its range at most, so that it can be read and typed


def _distribution(values: Span | list[object]) -> BaseDistribution:
    """A list's values may be anything, so Optuna gets their places."""
    if isinstance(values, list):
        return CategoricalDistribution(range(len(values)))
    if isinstance(values["low"], int):
        return IntDistribution(values["low"], values["high"], values["log"], values["step"] or 1)
    return FloatDistribution(values["low"], values["high"], values["log"], values["step"])


def _to_optuna(value: object, values: Span | list[object]) -> object:
    return [axes.text(choice) for choice in values].index(axes.text(value)) if isinstance(values, list) else value


def _from_optuna(drawn: Any, values: Span | list[object]) -> object:
    if isinstance(values, list):
        return values[drawn]
    low, high = values["low"], values["high"]
    if isinstance(low, int):
        return int(drawn)
    if values["step"]:  # 0.1 + 2 · 0.1 is to be 0.3
        return min(max(round(float(drawn), 10 - math.floor(math.log10(values["step"]))), low), high)
    width = drawn * min(math.log(high / low), 1) if values["log"] else high - low
    return min(max(round(float(drawn), _DIGITS - math.floor(math.log10(width))), low), high)


def _told(search: Search, trial: SearchTrial, distributions: dict[str, BaseDistribution]) -> optuna.trial.FrozenTrial:
    """A trial without a score counts as the worst. So the sampler avoids what failed, and what is still running."""
    worst = math.inf if search["direction"] == "minimize" else -math.inf
    params = {key: _to_optuna(trial["values"][key], values) for key, values in search["space"].items()}
    value = worst if trial["score"] is None else trial["score"]
    return optuna.trial.create_trial(params=params, distributions=distributions, value=value)


def _drawn(search: Search, sampler: optuna.samplers.BaseSampler, told: Sequence[SearchTrial]) -> Iterator[Params]:
    distributions = {key: _distribution(values) for key, values in search["space"].items()}
    study = optuna.create_study(direction=search["direction"], sampler=sampler)
    study.add_trials([_told(search, trial, distributions) for trial in told])
    while True:
        drawn = study.ask(distributions).params
        yield {key: _from_optuna(drawn[key], values) for key, values in search["space"].items()}


def _listed(search: Search) -> Iterator[Params]:
    """The points of a small space in order, since the samplers may miss the last few. A continuous one has none."""
    columns: list[Sequence[Any]] = []
    for values in search["space"].values():
        if isinstance(values, list):
            columns.append(values)
        elif step := values["step"] or isinstance(values["low"], int):
            count = math.floor((values["high"] - values["low"]) / step + 1e-9) + 1
            columns.append([_from_optuna(values["low"] + i * step, values) for i in range(min(count, _LISTED_POINTS))])
        else:
            return
    yield from (dict(zip(search["space"], point, strict=True)) for point in product(*columns))


def _seed(search: Search, number: int) -> int:
    return int(np.random.SeedSequence([search["seed"], number]).generate_state(1)[0])


def _spread(search: Search) -> Iterator[Params]:
    """A scrambled Sobol sequence, which covers the space more evenly than chance. It is the same for every trial."""
    seed, space = _seed(search, 0), search["space"]
    sampler = optuna.samplers.QMCSampler(
        scramble=True, seed=seed, independent_sampler=optuna.samplers.RandomSampler(seed)
    )
    corner = {key: values[0] if isinstance(values, list) else values["low"] for key, values in space.items()}
    # This sampler learns the space from a finished trial.
    return _drawn(search, sampler, [SearchTrial(number=0, values=corner, cases=[], score=0)])


def _candidates(search: Search) -> Iterator[Params]:
    history = search["history"]
    spread_trials = min(max(search["trials"] // 3, _LEAST_SPREAD), _MOST_SPREAD)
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
