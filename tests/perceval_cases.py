"""Random Perceval circuits of every supported component, and Perceval's own answers for them."""

import copy
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np
import perceval as pcvl
from hypothesis import strategies as st
from scipy.stats import unitary_group

KINDS = ["Rx", "Ry", "H", "balanced", "PS", "PS", "MZI", "PERM", "Unitary", "barrier", "nested"]


class Case(NamedTuple):
    circuit: pcvl.Circuit
    input_state: list[int]
    trainable_parameters: list[str]
    input_parameters: list[str]


def _angle(rng, parameters):
    if not parameters or rng.random() < 0.35:
        return float(rng.choice([0, rng.uniform(-7, 7)]))
    return parameters[rng.integers(len(parameters))]


def _component(kind, modes, rng, parameters):
    def angle():
        return _angle(rng, parameters)

    size = int(rng.integers(1, modes + 1))
    if kind == "PERM":
        return pcvl.PERM(rng.permutation(size).tolist())
    if kind == "barrier":
        return pcvl.Barrier(size)
    if kind == "nested":
        return _circuit(size, rng.choice(KINDS, 3), rng, parameters if rng.random() < 0.5 else [])
    if kind == "PS" or modes == 1:
        return pcvl.PS(angle())
    if kind == "Unitary":
        return pcvl.Unitary(unitary_group.rvs(max(size, 2), random_state=rng))
    splitter = getattr(pcvl.BS, kind if kind in ("Rx", "Ry", "H") else rng.choice(["Rx", "Rx", "Ry", "H"]))
    if kind == "MZI":
        arms = rng.integers(2, size=2).tolist()
        return splitter() // (arms[0], pcvl.PS(angle())) // splitter() // (arms[1], pcvl.PS(angle()))
    return splitter() if kind == "balanced" else splitter(*(angle() for _ in range(rng.choice([1, 5]))))


def _circuit(modes, kinds, rng, parameters):
    circuit = pcvl.Circuit(modes)
    for kind in kinds:
        component = _component(kind, modes, rng, parameters)
        circuit.add(int(rng.integers(modes - component.m + 1)), component)
    return circuit


def random_case(modes, photons, kinds, seed):
    """Its few parameters stand in many places, and its photons often share a mode."""
    rng = np.random.default_rng(seed)
    names = [f"{prefix}{i}" for prefix in ("t", "w", "x", "y") for i in range(rng.integers(4))]
    parameters = [pcvl.P(name) for name in names]
    if len(parameters) > 1:
        parameters += [-1.5 * parameters[-1] + 0.25, parameters[0] - parameters[-1] / 3]
    circuit = _circuit(modes, kinds, rng, parameters)
    used = {parameter.name[0] for parameter in circuit.get_parameters()}
    state = np.bincount(rng.integers(modes, size=photons), minlength=modes).tolist()
    return Case(
        circuit, state, [prefix for prefix in "wt" if prefix in used], [prefix for prefix in "xy" if prefix in used]
    )


cases = st.builds(
    random_case,
    modes=st.sampled_from([4, 3, 5, 2, 1]),
    photons=st.sampled_from([3, 2, 4, 1]),
    kinds=st.lists(st.sampled_from(KINDS), min_size=8, max_size=20),
    seed=st.integers(0, 2**32),
)


def outcomes(modes, photons, space):
    rows = (combinations_with_replacement if space == "fock" else combinations)(range(modes), photons)
    return [tuple(row.count(mode) for mode in range(modes)) for row in rows]


def perceval_amplitudes(case, values, keys):
    """Not normalised. Perceval wraps a value into its parameter's bounds, so keep `values` from 0 to 2π."""
    circuit = copy.deepcopy(case.circuit)
    for parameter in circuit.get_parameters():
        parameter.set_value(values[parameter.name])
    backend = pcvl.NaiveBackend()
    backend.set_circuit(pcvl.Unitary(circuit.compute_unitary()))
    backend.set_input_state(pcvl.BasicState(case.input_state))
    return np.array([backend.prob_amplitude(pcvl.BasicState(list(key))) for key in keys])


def _random_noise(rng):
    ranges = {"brightness": (0.5, 1), "transmittance": (0.3, 1), "indistinguishability": (0, 1), "g2": (0, 0.3)}
    fields = {name: float(rng.uniform(*bounds)) for name, bounds in ranges.items() if rng.random() < 0.5}
    return pcvl.NoiseModel(**fields, g2_distinguishable=bool(rng.random() < 0.5))


def random_device(seed):
    """A processor with no free parameter, and any mix of noise, detectors, heralds, post-selection and filter."""
    rng = np.random.default_rng(seed)
    modes = int(rng.integers(3, 6))
    processor = pcvl.Processor("SLOS", pcvl.Unitary(unitary_group.rvs(modes, random_state=rng)), _random_noise(rng))
    heralded = rng.permutation(modes)[: rng.choice([0, 0, 1, modes - 2])].tolist()
    for mode in heralded:
        processor.add_herald(mode, int(rng.random() < 0.5))
    detectors = [
        pcvl.Detector.threshold,
        pcvl.Detector.pnr,
        lambda: pcvl.Detector.ppnr(3, 2),
        lambda: pcvl.Detector.ppnr(4, wire_efficiency=0.8),
        lambda: pcvl.BSLayeredPPNR(1),
    ]
    for mode in range(modes if rng.random() < 0.6 else 0):
        if rng.random() < 0.7:
            processor.add(mode, rng.choice(detectors)())
    free = [mode for mode in range(modes) if mode not in heralded]
    a, b = free[0], free[-1]
    conditions = [
        f"[{a},{b}] >= 1",
        f"! [{a}] == 1 | [{b}] > 0",
        f"!([{a}] != 0 ^ [{b}] < 2) | ([{a}] <= 1 & [{b}] == 1)",
    ]
    if rng.random() < 0.4:
        processor.set_postselection(pcvl.PostSelect(rng.choice(conditions)))
    photons = int(rng.integers(1, 4))
    processor.min_detected_photons_filter(int(rng.integers(min(photons, 2) + 1)))
    processor.with_input(
        pcvl.BasicState(np.bincount(rng.integers(len(free), size=photons), minlength=len(free)).tolist())
    )
    return processor


def perceval_answer(processor):
    """The probability of each key, and the chance of success."""
    answer = processor.probs(precision=0)
    return {tuple(state): chance for state, chance in answer["results"].items()}, answer["global_perf"]
