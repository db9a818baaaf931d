"""Reading a Perceval circuit into our own description. Nothing else needs Perceval, and the circuit is not changed.

Perceval's beam splitter is `diag(e^(i·φtr), e^(i·φbr))·B(θ/2)·diag(e^(i·φtl), e^(i·φbl))`. Our splitter is the `B`
of its `Rx` convention, and the other two differ from that by phases on the lower mode:

    Ry = diag(1, -i)·Rx·diag(1, i),    H = diag(1, -i)·Rx·diag(1, -i)

Two phases, or two splitters, in a row add their angles. So a sum of parameters becomes one element for each.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from backends.base import install_line
from workloads.base import some_of
from workloads.photonics.circuit import (
    INPUT,
    MATRIX,
    MAX_MODES,
    PHASE,
    SPLITTER,
    WEIGHT,
    Circuit,
    Element,
    Reading,
    Space,
    sources_of,
)

try:
    import perceval
    from perceval.components import BS, PS, ACircuit, Barrier, Unitary
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"Reading a Perceval circuit needs Perceval. Run {install_line('perceval')}.") from error

Component: TypeAlias = Any  # Perceval's
Parameter: TypeAlias = Any
Prefixes: TypeAlias = str | Sequence[str] | None
Places: TypeAlias = dict[str, tuple[int, int]]  # the source and index of each weight and input, by name

_SUPPORTED = "Only BS, PS, PERM, Unitary, Barrier and circuits of those are supported"
_LOWER_PHASES = {"Rx": (0.0, 0.0), "Ry": (math.pi / 2, -math.pi / 2), "H": (-math.pi / 2, -math.pi / 2)}


def read_perceval(
    circuit: Component,
    input_state: Iterable[int],
    trainable_parameters: Prefixes = (),
    input_parameters: Prefixes = (),
    space: Space = "fock",
) -> Reading:
    """Raises `ValueError`, or `TypeError` for what is no circuit, with a message for the user."""
    _check_circuit(circuit)
    sources = sources_of(_occupations(input_state), circuit.m, space)
    variables = {parameter.name: parameter for parameter in circuit.get_parameters() if not parameter.fixed}
    weights = _choose(variables, trainable_parameters, "trainable_parameters")
    inputs = _choose(variables, input_parameters, "input_parameters")
    places = _place(variables, weights, inputs)
    elements = tuple(element for modes, part in circuit for element in _elements(part, modes[0], places))
    described = Circuit(circuit.m, sources, space, inputs=len(inputs), elements=elements, weights=len(weights))
    return Reading(described, weights, inputs, tuple(_starting_range(variables[name]) for name in weights))


def _refusal(part: Component) -> str | None:
    """Why a component cannot be simulated. A subclass is supported if it keeps its parent's matrix."""
    name, matrix = type(part).__name__, getattr(type(part), "_compute_unitary", None)
    if getattr(part, "requires_polarization", False):
        return f"{name} acts on polarisation, which is not simulated. {_SUPPORTED}"
    if not any(matrix is supported._compute_unitary for supported in (BS, PS, Unitary, Barrier)):
        return f"{name} cannot be simulated. {_SUPPORTED}"
    if isinstance(part, PS) and "max_error" in part.params and part.param("max_error"):
        return "PS has a max_error, but phase noise is not simulated. Leave max_error out"
    return None


def _check_circuit(circuit: Component) -> None:
    name = type(circuit).__name__
    if not isinstance(circuit, ACircuit):
        if hasattr(circuit, "components"):
            others = sorted({type(part).__name__ for _, part in circuit.components if not isinstance(part, ACircuit)})
            method = "linear_circuit" if hasattr(circuit, "linear_circuit") else "unitary_circuit"
            cure = f"Its {some_of(others)} cannot be simulated" if others else f"To do without, pass its .{method}()"
            raise TypeError(f"{name} is not supported: it may add loss, noise, heralds and detectors. {cure}")
        raise TypeError(f"expected a Perceval circuit; got {name}. {_SUPPORTED}")
    if circuit.m > MAX_MODES:
        raise ValueError(f"the circuit has {circuit.m} modes, but at most {MAX_MODES} are supported")
    for modes, part in circuit:
        if reason := _refusal(part):
            raise ValueError(f"on mode {modes[0]} of the circuit, {reason}")


def _occupations(input_state: Any) -> Any:
    """Perceval's own state as a list. Anything else is left as it is."""
    expected = "input_state must list the photons in each mode, such as [1, 0, 1]"
    if isinstance(input_state, perceval.StateVector | perceval.SVDistribution):
        raise ValueError(f"{expected}; a {type(input_state).__name__} (a superposition or mixture) is not supported")
    if isinstance(input_state, perceval.BasicState):
        if "{" in str(input_state):
            raise ValueError(f"{expected}; the polarised or distinguishable photons of {input_state} are not supported")
        return list(input_state)
    return input_state


def _choose(variables: dict[str, Parameter], prefixes: Prefixes, argument: str) -> tuple[str, ...]:
    """The names that the prefixes cover: by prefix, and then in the circuit's order."""
    chosen: list[str] = []
    for prefix in [prefixes] if isinstance(prefixes, str) else prefixes or ():
        if not isinstance(prefix, str):
            raise ValueError(f"{argument} lists the beginnings of parameters' names; got {prefix!r}")
        covered = [name for name in variables if name.startswith(prefix)]
        if not covered:
            has = f"Its free parameters are {some_of(variables)}" if variables else "All its parameters are fixed"
            raise ValueError(f"{argument} has {prefix!r}, but no free parameter of the circuit starts with that. {has}")
        chosen += covered
    return tuple(dict.fromkeys(chosen))


def _place(variables: dict[str, Parameter], weights: Sequence[str], inputs: Sequence[str]) -> Places:
    places = {name: (WEIGHT, index) for index, name in enumerate(weights)}
    if both := [name for name in inputs if name in places]:
        raise ValueError(f"both trainable_parameters and input_parameters cover {some_of(both)}. Use longer prefixes")
    places |= {name: (INPUT, index) for index, name in enumerate(inputs)}
    if loose := [name for name, parameter in variables.items() if name not in places and not parameter.defined]:
        raise ValueError(
            f"no prefix covers the circuit's parameter{'s' * (len(loose) > 1)} {some_of(loose)}. "
            "Add one to trainable_parameters or input_parameters, or set a value"
        )
    return places


def _starting_range(parameter: Parameter) -> tuple[float, float]:
    if parameter.defined:
        return float(parameter), float(parameter)
    low, high = parameter.bounds
    if low is None or not math.isfinite(low):
        low = 0.0 if high is None or not math.isfinite(high) else high - math.tau
    return low, low + math.tau if high is None else min(high, low + 2 * math.tau)


def _linear_form(angle: Parameter, places: Places) -> tuple[float, dict[str, float]]:
    """The angle as a constant, and a factor for each weight or input in it."""
    if not isinstance(angle, perceval.Expression):
        return (0.0, {angle.name: 1.0}) if angle.name in places and not angle.fixed else (float(angle), {})
    values = {part.name: float(part) for part in angle.parameters if part.fixed or part.name not in places}
    formula = angle.spv.subs(
        {symbol: values[symbol.name] for symbol in angle.spv.free_symbols if symbol.name in values}
    )
    slopes = {symbol.name: formula.diff(symbol).expand() for symbol in formula.free_symbols}
    constant = formula.subs(dict.fromkeys(formula.free_symbols, 0))
    if not all(term.is_number and term.is_real for term in (constant, *slopes.values())):
        raise ValueError(
            f"the expression {angle.spv} is not supported: only sums of multiples of parameters are, such as "
            "2*a + b - 1. Give the angle a parameter of its own, and work it out in torch as an input"
        )
    return float(constant), {name: float(slopes[name]) for name in sorted(slopes)}


def _turns(kind: int, mode: int, angle: Parameter, places: Places, shift: float = 0.0) -> Iterator[Element]:
    """A phase or a splitter, as one element for each weight or input in its angle."""
    constant, factors = _linear_form(angle, places)
    share = 0.5 if kind == SPLITTER else 1.0
    offset = share * constant + shift
    if not math.isfinite(offset):
        raise ValueError(f"on mode {mode} of the circuit, {angle.name} is {constant}")
    if offset and not factors:
        yield Element(kind, mode, offset=offset)
    for name, factor in factors.items():
        yield Element(kind, mode, *places[name], scale=share * factor, offset=offset)
        offset = 0.0


def _elements(part: Component, mode: int, places: Places) -> Iterator[Element]:
    """The angles are read where Perceval's own matrices read them: after `inverse`, `param` may give others."""
    if isinstance(part, PS):
        yield from _turns(PHASE, mode, part._phi, places)
    elif isinstance(part, BS):
        before, after = _LOWER_PHASES[part.convention.name]
        yield from _turns(PHASE, mode, part._phi_tl, places)
        yield from _turns(PHASE, mode + 1, part._phi_bl, places, before)
        yield from _turns(SPLITTER, mode, part._theta, places)
        yield from _turns(PHASE, mode, part._phi_tr, places)
        yield from _turns(PHASE, mode + 1, part._phi_br, places, after)
    elif isinstance(part, Unitary):
        yield Element(MATRIX, mode, matrix=tuple(map(tuple, np.asarray(part.compute_unitary(), complex).tolist())))
