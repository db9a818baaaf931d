"""All that a Perceval experiment or processor holds gives Perceval's own probabilities, or is refused by name."""

import json
import sys

import numpy as np
import pytest
from helpers import cpu_backend

from workloads import run_once
from workloads.photonics import UserCircuit
from workloads.photonics.circuits.outcomes import list_occupations

pcvl = pytest.importorskip("perceval")
serialization = pytest.importorskip("perceval.serialization")

Noise = pcvl.NoiseModel


def processor(state=(1, 1), phases=True):
    circuit = pcvl.BS() // pcvl.PS(0.4) // pcvl.BS(1.0) if phases else pcvl.BS(1.0)
    made = pcvl.Processor("SLOS", circuit)
    made.with_input(pcvl.BasicState(state))
    return made


def changed(noise=None, least=None, then=None, **options):
    def make():
        made = processor(**options)
        if noise:
            made.noise = Noise(**noise)
        if least is not None:
            made.min_detected_photons_filter(least)
        if then:
            then(made)
        return made

    return make


def logical():
    made = pcvl.Processor("SLOS", pcvl.BS(1.0)).add_port(0, pcvl.Port(pcvl.Encoding.DUAL_RAIL, "qubit"))
    made.with_input(pcvl.LogicalState([1]))
    return made


def composed():
    made = pcvl.Processor("Naive", 3).add([2, 0], processor()).add(1, pcvl.BS.H())
    made.with_input(pcvl.BasicState([1, 0, 2]))
    return made


HARMLESS = {
    "nothing": changed(),
    "a filter that all pass": changed(least=1),
    "loss that the filter discards": changed({"transmittance": 0.5, "brightness": 0.7}, least=2),
    "one distinguishable photon": changed({"indistinguishability": 0.5}, least=1, state=(1, 0)),
    "phase noise without phases": changed({"phase_error": 0.3, "phase_imprecision": 0.7}, least=2, phases=False),
    "g2_distinguishable without g2": changed({"g2_distinguishable": False}, least=2),
    "number-resolving detectors": changed(then=lambda made: made.add(0, pcvl.Detector.pnr())),
    "ports and a logical state": logical,
    "a processor inside another": composed,
}
REFUSED = {
    "indistinguishability=0.5": changed({"indistinguishability": 0.5}, least=2),
    "transmittance=0.5": changed({"transmittance": 0.5}, least=1),
    "brightness=0.5": changed({"brightness": 0.5}),
    "g2=0.01": changed({"g2": 0.01}, least=2),
    "phase_error=0.1": changed({"phase_error": 0.1}, least=2),
    "phase_imprecision=0.3": changed({"phase_imprecision": 0.3}, least=2),
    "g2=0.02": lambda: pcvl.Processor("SLOS", processor().experiment, noise=Noise(g2=0.02)),
    "min_detected_photons_filter is 3": changed(least=3),
    "heralds": changed(then=lambda made: made.add_herald(0, 1)),
    "post-selection": changed(then=lambda made: made.set_postselection("[0] == 1")),
    "detectors.*clicks": changed(then=lambda made: made.add(0, pcvl.Detector.threshold())),
    "detectors": changed(then=lambda made: made.add(0, pcvl.Detector.ppnr(wire_efficiency=0.9))),
    "LC": changed(then=lambda made: made.add(0, pcvl.LC(0.1))),
    "TD": changed(then=lambda made: made.add(0, pcvl.TD(1))),
    "FFCircuitProvider": changed(
        then=lambda made: made.add(0, pcvl.Detector.pnr()).add(0, pcvl.FFCircuitProvider(1, 0, pcvl.Circuit(1)))
    ),
    "SVDistribution": changed(then=lambda made: made.with_input(pcvl.StateVector([1, 0]) + pcvl.StateVector([0, 1]))),
    "polarised": changed(then=lambda made: made.with_input(pcvl.BasicState("|{P:H},{P:V}>"))),
}


@pytest.fixture
def workload_of(monkeypatch):
    def make(found, **fields):
        monkeypatch.setattr(sys.modules[__name__], "made", lambda: found, raising=False)
        return UserCircuit(f"{__name__}.made", batch=1, kernel="reference", dtype="float64", **fields)

    return make


@pytest.mark.parametrize("make", HARMLESS.values(), ids=HARMLESS)
def test_what_changes_nothing_gives_percevals_probabilities(make, workload_of):
    workload = workload_of(make())
    results = make().probs(precision=0)["results"]
    expected = [results[pcvl.BasicState(key)] for key in list_occupations(workload.circuit).tolist()]
    np.testing.assert_allclose(run_once(workload, cpu_backend())["probabilities"], [expected], atol=1e-12)


@pytest.mark.parametrize(("name", "make"), REFUSED.items(), ids=REFUSED)
def test_what_would_change_the_result_is_refused_by_name(name, make, workload_of):
    with pytest.raises(ValueError, match=name):
        workload_of(make())


def test_the_layer_takes_and_refuses_the_same():
    layer_class = pytest.importorskip("workloads.photonics.nn").QuantumLayer
    expected = processor().probs()["results"][pcvl.BasicState([1, 1])]
    for source in (processor(), processor().experiment):
        assert layer_class.from_perceval(source)()[0, 1].item() == pytest.approx(expected, abs=1e-6)
    for name, make in REFUSED.items():
        with pytest.raises(ValueError, match=name):
            layer_class.from_perceval(make())


def test_what_is_harmless_depends_on_the_input_state_that_is_used(workload_of):
    with pytest.raises(ValueError, match="indistinguishability"):
        workload_of(HARMLESS["one distinguishable photon"](), input_state=[1, 1])
    with pytest.raises(ValueError, match="transmittance"):
        workload_of(HARMLESS["loss that the filter discards"](), input_state=[2, 1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: [pcvl.BS(), Noise(g2=0.1)], "g2=0.1"),
        (lambda: {"circuit": pcvl.BS(), "selection": pcvl.PostSelect("[0] == 1")}, "post-selection"),
        (lambda: {"circuit": pcvl.BS(), "detectors": [pcvl.Detector.threshold(), None]}, "detectors"),
        (lambda: {"circuit": pcvl.BS(), "heralds": {"0": 1}}, "heralds"),
        (lambda: {"experiment": processor().experiment, "noise": {"g2": 0.1}}, "noise"),
        (lambda: changed(least=3)().experiment, "min_detected_photons_filter"),
        (lambda: pcvl.Matrix([[1, 0], [0, 0.5]]), "not a unitary"),
        (lambda: pcvl.Experiment(), "one Perceval circuit"),
    ],
)
def test_what_a_file_holds_beside_the_circuit_is_not_dropped(content, cause, tmp_path):
    (tmp_path / "saved").write_text(json.dumps(serialization.serialize(content())))
    with pytest.raises(ValueError, match=cause):
        UserCircuit(str(tmp_path / "saved"), input_state=[1, 1])


def test_a_logical_state_is_not_read_as_photons(workload_of):
    with pytest.raises(ValueError, match="LogicalState lists qubits"):
        workload_of((pcvl.BS(), pcvl.LogicalState([1, 0])))
