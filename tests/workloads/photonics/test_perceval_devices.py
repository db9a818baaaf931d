"""All that a Perceval experiment or processor holds gives Perceval's own probabilities, or is refused by name."""

import json
import sys

import numpy as np
import pytest
from helpers import cpu_backend, run_checked

from workloads.photonics import UserCircuit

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


def heralded():
    made = pcvl.Processor("SLOS", pcvl.BS(1.0), Noise(transmittance=0.8)).add_herald(0, 1)
    made.with_input(pcvl.BasicState([2]))
    made.min_detected_photons_filter(0)
    return made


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
USED = {
    "indistinguishability": changed({"indistinguishability": 0.5}, least=2),
    "transmittance": changed({"transmittance": 0.5}, least=1),
    "brightness": changed({"brightness": 0.5}, least=0),
    "g2": changed({"g2": 0.01}, least=2),
    "phase_imprecision": changed({"phase_imprecision": 0.3}, least=2),
    "the processor's own noise": lambda: pcvl.Processor("SLOS", changed(least=0)().experiment, noise=Noise(g2=0.02)),
    "heralds": heralded,
    "post-selection": changed(then=lambda made: made.set_postselection("[0] > 0")),
    "a threshold detector": changed(least=0, then=lambda made: made.add(0, pcvl.Detector.threshold())),
    "a lossy detector": changed(least=1, then=lambda made: made.add(0, pcvl.Detector.ppnr(wire_efficiency=0.9))),
}
REFUSED = {
    "min_detected_photons_filter is 3": changed(least=3),
    "passes the post-selection": changed(then=lambda made: made.set_postselection("[0] == 3")),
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


def assert_as_perceval(workload, made):
    results = made.probs(precision=0)["results"]
    expected = [results[pcvl.BasicState(key)] for key in workload.chain.columns.keys()]  # noqa: SIM118
    assert sum(expected) == pytest.approx(1)
    np.testing.assert_allclose(run_checked(workload, cpu_backend())[0]["probabilities"], [expected], atol=1e-12)


@pytest.mark.parametrize("make", HARMLESS.values(), ids=HARMLESS)
def test_what_changes_nothing_gives_percevals_probabilities(make, workload_of):
    workload = workload_of(make())
    assert workload.circuit.device is None
    assert_as_perceval(workload, make())


@pytest.mark.parametrize("make", USED.values(), ids=USED)
def test_what_changes_the_result_gives_percevals_probabilities(make, workload_of):
    assert_as_perceval(workload_of(make()), make())


def test_saved_random_experiments_give_percevals_probabilities_and_pass_the_check(tmp_path):
    from perceval_cases import perceval_answer, random_device

    for seed in range(100, 125):
        made = random_device(seed)
        if perceval_answer(made)[1] > 1e-6:
            serialization.serialize_to_file(made.experiment, str(tmp_path / "saved"))
            assert_as_perceval(UserCircuit(str(tmp_path / "saved"), batch=1, kernel="reference", dtype="float64"), made)


def test_the_workloads_noise_replaces_only_the_fields_that_it_names(workload_of):
    own = {"transmittance": 0.5, "indistinguishability": 0.5}
    workload = workload_of(changed(own, least=0)(), noise={"transmittance": 0.9, "g2": None})
    assert_as_perceval(workload, changed(own | {"transmittance": 0.9}, least=0)())


@pytest.mark.parametrize(("name", "make"), REFUSED.items(), ids=REFUSED)
def test_what_cannot_be_simulated_is_refused_by_name(name, make, workload_of):
    with pytest.raises(ValueError, match=name):
        workload_of(make())


def test_the_layer_takes_and_refuses_the_same():
    layer_class = pytest.importorskip("workloads.photonics.nn").QuantumLayer
    expected = processor().probs()["results"][pcvl.BasicState([1, 1])]
    for source in (processor(), processor().experiment):
        assert layer_class.from_perceval(source, kernel="reference")()[0, 1].item() == pytest.approx(expected, abs=1e-6)
    for name, make in REFUSED.items():
        if name == "SVDistribution":  # only the workload refuses a superposition
            continue
        with pytest.raises(ValueError, match=name):
            layer_class.from_perceval(make())


def test_what_is_harmless_depends_on_the_input_state_that_is_used(workload_of):
    for name, state in (("one distinguishable photon", [1, 1]), ("loss that the filter discards", [2, 1])):
        made = HARMLESS[name]()
        workload = workload_of(made, input_state=state)
        assert workload.circuit.device is not None
        made.with_input(pcvl.BasicState(state))
        assert_as_perceval(workload, made)


def test_what_a_file_holds_beside_the_circuit_is_used(tmp_path):
    made = changed({"g2": 0.1}, least=0)()
    made.add(0, pcvl.Detector.threshold()).set_postselection("[0] == 1")
    content = {"circuit": made.linear_circuit(), "noise": made.noise, "selection": made.post_select_fn}
    content["detectors"] = [pcvl.Detector.threshold(), None]
    (tmp_path / "saved").write_text(json.dumps(serialization.serialize(content)))
    fields = {"input_state": [1, 1], "batch": 1, "kernel": "reference", "dtype": "float64"}
    assert_as_perceval(UserCircuit(str(tmp_path / "saved"), **fields), made)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: [pcvl.BS(), Noise(g2=0.1), Noise(g2=0.2)], "2 different noise models"),
        (lambda: {"circuit": pcvl.BS(), "selection": pcvl.PostSelect("[2] == 1")}, "post-selection names mode 2"),
        (lambda: {"circuit": pcvl.BS(), "detectors": [pcvl.Detector.threshold()]}, "1 detectors for 2 modes"),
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
