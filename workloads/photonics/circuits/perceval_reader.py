"""Reading a Perceval circuit into our own description. The circuit is not changed, and what we make needs no Perceval.

Perceval's beam splitter is `diag(e^(i·φtr), e^(i·φbr))·B(θ/2)·diag(e^(i·φtl), e^(i·φbl))`. Our splitter is the `B`
of its `Rx` convention, and the other two differ from that by phases on the lower mode:

    Ry = diag(1, -i)·Rx·diag(1, i),    H = diag(1, -i)·Rx·diag(1, -i)

Two phases, or two splitters, in a row add their angles. So a sum of parameters becomes one element for each.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from workloads.base import Host, some_of
from workloads.photonics.circuits.description import (
    INPUT,
    MATRIX,
    MAX_MODES,
    PHASE,
    SPLITTER,
    WEIGHT,
    Circuit,
    CircuitReading,
    Element,
    Space,
)
from workloads.photonics.circuits.devices import PercevalDevice, find_device, perceval, response_of
from workloads.photonics.circuits.equipping import equip, refuse_source_noise
from workloads.photonics.circuits.hardware import Device, Heralds, Shifter
from workloads.photonics.circuits.mesh import THETA_SCALE
from workloads.photonics.circuits.noise import read_noise, read_trainable
from workloads.photonics.circuits.parameters import (
    ParameterOrder,
    Prefixes,
    as_list,
    order_by_prefix_alone,
    order_parameters,
)
from workloads.photonics.circuits.states import sources_of
from workloads.photonics.circuits.superposition import superposition_of

Component: TypeAlias = Any  # Perceval's
Parameter: TypeAlias = Any
Places: TypeAlias = dict[str, tuple[int, int]]  # the source and index of each weight and input, by name

_SUPPORTED = "Only BS, PS, PERM, Unitary, Barrier and circuits of those are supported"
# The phases on the lower mode, in front of and behind our splitter, that give each convention.
_LOWER_PHASES = {"Rx": (0.0, 0.0), "Ry": (math.pi / 2, -math.pi / 2), "H": (-math.pi / 2, -math.pi / 2)}


def read_perceval(
    circuit: Component,
    input_state: Iterable[int] | None = None,
    trainable_parameters: Prefixes = (),
    input_parameters: Prefixes = (),
    space: Space = "fock",
    noise: Any = None,
    trainable_noise: Prefixes = (),
) -> CircuitReading:
    """Reads a circuit, an experiment or a processor. It raises `ValueError`, or `TypeError` for any other object."""
    if not isinstance(circuit, perceval.ACircuit) and not hasattr(circuit, "components"):
        raise _no_circuit(circuit)
    device = find_device(circuit)
    return read_device(device, input_state, trainable_parameters, input_parameters, space, noise, trainable_noise)


def read_device(
    device: PercevalDevice,
    input_state: Any,
    trainable_parameters: Prefixes,
    input_parameters: Prefixes,
    space: Space,
    noise: Any = None,
    trainable_noise: Prefixes = (),
) -> CircuitReading:
    """`input_state` replaces the device's own, unless it is None. `noise` changes its own, as `read_noise` says."""
    circuit = device.circuit
    _check_circuit(circuit)
    own = device.surroundings
    state = device.input_state if input_state is None else input_state
    terms = superposition_of(state)
    counts = _occupations(state) if terms is None else list(terms.occupations[0])
    is_experiments_own = input_state is None and isinstance(counts, list) and len(counts) == circuit.m
    has_all_modes = terms is not None or is_experiments_own
    if own.input_heralds and not has_all_modes:
        counts = _with_heralds(counts, own.input_heralds, circuit.m)
    sources = sources_of(counts, circuit.m, space)
    surroundings = replace(own, noise=read_noise(noise, own.noise), trainable=read_trainable(trainable_noise))
    most_photons = 2 * len(sources) if surroundings.emits_pairs else len(sources)
    responses = tuple(response_of(detector, most_photons) for detector in device.detectors)
    surroundings = replace(surroundings, detectors=responses if any(responses) else ())

    names = list(free_parameters(circuit))
    prefixes = (as_list(trainable_parameters), as_list(input_parameters))
    order = order_parameters(names, *prefixes)
    reading = _describe(circuit, sources, space, surroundings, order)
    if terms is not None and not terms.is_basis_state:  # no release took one, so no weights have another order
        refuse_source_noise(reading.circuit)
        return reading._replace(superposition=terms)
    released_order = order_by_prefix_alone(names, *prefixes)
    if released_order is None or released_order == order:
        return reading
    return reading._replace(other_order=_describe(circuit, sources, space, surroundings, released_order))


def free_parameters(circuit: Component) -> dict[str, Parameter]:
    return {parameter.name: parameter for parameter in circuit.get_parameters() if not parameter.fixed}


def _with_heralds(counts: Any, heralds: Heralds, modes: int) -> Any:
    """An input state leaves the heralded modes out. This puts them in."""
    if not isinstance(counts, Iterable):
        return counts
    full = counts.tolist() if hasattr(counts, "tolist") else list(counts)
    if len(full) + len(heralds) != modes:
        raise ValueError(
            f"input_state has length {len(full)}, but {modes - len(heralds)} of the circuit's {modes} modes have no "
            "herald. Give the number of photons in each of those"
        )
    for mode, photons in heralds:
        full.insert(mode, photons)
    return full


def _max_error(shifter: Component, places: Places) -> float:
    constant, factors = _linear_form(shifter._max_error, places)
    if factors:
        raise ValueError(f"the max_error of a PS cannot be a weight or an input. Give {some_of(factors)} a fixed value")
    return constant


def _describe(
    circuit: Component, sources: tuple[int, ...], space: Space, surroundings: Device, order: ParameterOrder
) -> CircuitReading:
    parameters = free_parameters(circuit)
    places = _places(parameters, order)
    elements: list[Element] = []
    shifters = []
    for modes, part in circuit:
        first = len(elements)
        elements.extend(_elements(part, modes[0], places))
        if isinstance(part, perceval.PS):
            shifters.append(Shifter(modes[0], first, len(elements), _max_error(part, places)))
    with_shifters = replace(surroundings, shifters=tuple(shifters))
    device = with_shifters if with_shifters.has_phase_noise else surroundings
    ours = Circuit(
        circuit.m, sources, space, inputs=len(order.inputs), elements=tuple(elements), weights=len(order.weights)
    )
    return CircuitReading(
        ours if device == Device() and space != "dual_rail" else equip(ours, device),
        weight_names=order.weights,
        input_names=order.inputs,
        weight_ranges=tuple(_starting_range(parameters[name]) for name in order.weights),
    )


def _no_circuit(found: object) -> TypeError:
    return TypeError(f"expected a Perceval circuit; got {type(found).__name__}. {_SUPPORTED}")


def _refusal(part: Component) -> str | None:
    """Why a component cannot be simulated. A subclass is supported if it keeps its parent's matrix."""
    name = type(part).__name__
    matrix_method = getattr(type(part), "_compute_unitary", None)
    supported = (perceval.BS, perceval.PS, perceval.Unitary, perceval.Barrier)
    if getattr(part, "requires_polarization", False):
        return f"{name} acts on polarisation, which is not simulated. {_SUPPORTED}"
    if not any(matrix_method is kind._compute_unitary for kind in supported):
        return f"{name} cannot be simulated. {_SUPPORTED}"
    return None


def _check_circuit(circuit: Component) -> None:
    if not isinstance(circuit, perceval.ACircuit):
        raise _no_circuit(circuit)
    if circuit.m > MAX_MODES:
        raise ValueError(f"the circuit has {circuit.m} modes, but at most {MAX_MODES} are supported")
    for modes, part in circuit:
        reason = _refusal(part)
        if reason:
            raise ValueError(f"on mode {modes[0]} of the circuit, {reason}")


def _occupations(input_state: Any) -> Any:
    """Perceval's own state as a list. Anything else is left as it is."""
    expected = "input_state must list the photons in each mode, such as [1, 0, 1]"
    if isinstance(input_state, perceval.LogicalState):  # it is a list, but of qubits
        raise ValueError(f"{expected}; a LogicalState lists qubits. Pass it to the experiment's with_input")
    if isinstance(input_state, perceval.BasicState):
        if "{" in str(input_state):
            raise ValueError(f"{expected}; the polarised or distinguishable photons of {input_state} are not supported")
        return list(input_state)
    return input_state


def _places(parameters: dict[str, Parameter], order: ParameterOrder) -> Places:
    places = {name: (WEIGHT, index) for index, name in enumerate(order.weights)}
    places |= {name: (INPUT, index) for index, name in enumerate(order.inputs)}
    without_value = [name for name, parameter in parameters.items() if name not in places and not parameter.defined]
    if without_value:
        noun = "parameter" if len(without_value) == 1 else "parameters"
        raise ValueError(
            f"no prefix covers the circuit's {noun} {some_of(without_value)}. "
            "Add one to trainable_parameters or input_parameters, or set a value"
        )
    return places


def _starting_range(parameter: Parameter) -> tuple[float, float]:
    """The value that the parameter holds, or else its bounds, cut to two turns. An open range is one turn long."""
    if parameter.defined:
        return float(parameter), float(parameter)
    low, high = parameter.bounds
    if low is None or not math.isfinite(low):
        low = 0.0 if high is None or not math.isfinite(high) else high - math.tau
    if high is None:
        return low, low + math.tau
    return low, min(high, low + 2 * math.tau)


def _linear_form(angle: Parameter, places: Places) -> tuple[float, dict[str, float]]:
    """The angle as a constant, and a factor for each weight or input in it."""
    if not isinstance(angle, perceval.Expression):
        is_variable = angle.name in places and not angle.fixed
        return (0.0, {angle.name: 1.0}) if is_variable else (float(angle), {})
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


def _angle_elements(kind: int, mode: int, angle: Parameter, places: Places, shift: float = 0.0) -> Iterator[Element]:
    """A phase or a splitter, as one element for each weight or input in its angle."""
    constant, factors = _linear_form(angle, places)
    share = THETA_SCALE if kind == SPLITTER else 1.0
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
    if isinstance(part, perceval.PS):
        yield from _angle_elements(PHASE, mode, part._phi, places)
    elif isinstance(part, perceval.BS):
        before, after = _LOWER_PHASES[part.convention.name]
        yield from _angle_elements(PHASE, mode, part._phi_tl, places)
        yield from _angle_elements(PHASE, mode + 1, part._phi_bl, places, before)
        yield from _angle_elements(SPLITTER, mode, part._theta, places)
        yield from _angle_elements(PHASE, mode, part._phi_tr, places)
        yield from _angle_elements(PHASE, mode + 1, part._phi_br, places, after)
    elif isinstance(part, perceval.Unitary):
        rows = np.asarray(part.compute_unitary(), complex).tolist()
        yield Element(MATRIX, mode, matrix=tuple(map(tuple, rows)))


def _random_value(parameter: Parameter, rng: np.random.Generator) -> float:
    """A value within the parameter's bounds, from a range that is at most 2 long."""
    low, high = parameter.bounds
    if low is None:
        low = -1 if high is None else high - 1
    return rng.uniform(low, low + 2 if high is None else min(high, low + 2))


def own_unitary(circuit: Component, reading: CircuitReading, rng: np.random.Generator) -> tuple[Host, Host, Host]:
    """Random weights and inputs, and the unitary that Perceval works out for them. The circuit is left as it was."""
    by_name = free_parameters(circuit)
    parameters = [by_name[name] for name in (*reading.weight_names, *reading.input_names)]
    held = [float(parameter) if parameter.defined else None for parameter in parameters]
    try:
        for parameter in parameters:
            parameter.set_value(_random_value(parameter, rng))
        values = np.array([float(parameter) for parameter in parameters])
        weights, inputs = np.split(values, [reading.circuit.weights])
        return weights, inputs, np.array(circuit.compute_unitary(), complex)
    finally:
        for parameter, value in zip(parameters, held, strict=True):
            if value is None:
                parameter.reset()
            else:
                parameter.set_value(value)
