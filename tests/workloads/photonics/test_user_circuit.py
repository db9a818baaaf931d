"""`workload=circuit`: its sources, its check, its messages and its picture."""

import json
import pickle
import sys
import tracemalloc
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import CPU_BACKENDS, QUIET, cpu_backend, run_checked
from hypothesis import given
from hypothesis import strategies as st
from spoiling import assert_each_spoilt_output_is_caught

from workloads import Conflict
from workloads.base import untimed
from workloads.photonics import UserCircuit
from workloads.photonics.circuits.description import SPLITTER
from workloads.photonics.readout.outputs import OUTPUT_STAGES

pcvl = pytest.importorskip("perceval")
serialization = pytest.importorskip("perceval.serialization")
cases = pytest.importorskip("perceval_cases").cases

STATE = [2, 0, 1]
MODULE = """
import perceval as pcvl

def build(modes=3):
    circuit = pcvl.Circuit(modes)
    for mode in range(modes - 1):
        circuit.add(mode, pcvl.BS(pcvl.P(f"t{mode}"))).add(mode, pcvl.PS(pcvl.P(f"x{mode}"))).add(mode, pcvl.BS.H())
    return circuit, [2] + [0] * (modes - 2) + [1]
"""


def three_modes():
    shared, x = pcvl.P("t0"), pcvl.P("x0")
    inner = pcvl.Circuit(2).add(0, pcvl.BS.Ry(shared, phi_bl=pcvl.P("t<1>"))).add(1, pcvl.PS(2 * x))
    circuit = pcvl.Circuit(3).add(0, pcvl.BS.H(shared)).add(1, inner, merge=False).add(0, pcvl.PERM([1, 2, 0]))
    return circuit.add(0, pcvl.PS(x)).add(0, pcvl.Unitary(np.fft.fft(np.eye(3), norm="ortho")))


def experiment(**options):
    made = pcvl.Experiment(three_modes(), **options)
    made.with_input(pcvl.BasicState(STATE))
    return made


def archive(content):
    made = serialization.OutputArchive()
    serialization.Serialization.serialize(content, made)
    return made


@pytest.fixture
def returning(monkeypatch):
    """The name of a function that returns this."""

    def name(value):
        monkeypatch.setattr(sys.modules[__name__], "made", lambda: value, raising=False)
        return f"{__name__}.made"

    return name


def as_json(content, **options):
    return json.dumps(serialization.serialize(content, **options))


FORMS = {
    "serialize_to_file": lambda: as_json(three_modes()).encode(),
    "uncompressed": lambda: as_json(three_modes(), compress=False).encode(),
    "bare text": lambda: f"{serialization.serialize(three_modes())}\r\n".encode(),
    "Notepad": lambda: as_json(three_modes()).encode("utf-8-sig"),
    "PowerShell": lambda: serialization.serialize(three_modes()).encode("utf-16"),
    "binary": lambda: serialization.serialize_binary(three_modes()),
    "archive text": lambda: archive(three_modes()).to_text().encode(),
    "archive zip": lambda: archive(three_modes()).to_text(compress=True).encode(),
    "archive JSON": lambda: json.dumps(archive(three_modes()).to_json()).encode(),
    "pair with state": lambda: as_json([three_modes(), pcvl.BasicState(STATE)]).encode(),
    "dict with state": lambda: as_json({"circuit": three_modes(), "input_state": STATE, "accuracy": 0.9}).encode(),
    "experiment with state": lambda: as_json(experiment()).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_that_perceval_saves_gives_the_same_circuit(form, tmp_path, returning):
    (tmp_path / "saved").write_bytes(FORMS[form]())
    state = None if "with state" in form else STATE
    saved = UserCircuit(str(tmp_path / "saved"), input_state=state, input_parameters="x")
    assert saved.reading == UserCircuit(returning((three_modes(), STATE)), input_parameters="x").reading
    assert saved.reading.weight_names == ("t0", "t<1>")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "it is empty"),
        (lambda: as_json(three_modes()).encode()[:-40], "damaged"),
        (lambda: serialization.serialize_binary(three_modes())[:-9], "damaged"),
        (lambda: b"mode,theta\n0,1.5\n", "Perceval did not write it"),
        (lambda: pickle.dumps([1]), "pickle"),
        (lambda: as_json(pcvl.BasicState(STATE)).encode(), "must give one Perceval circuit"),
        (lambda: as_json([three_modes(), three_modes()]).encode(), "got Circuit, Circuit"),
        (lambda: as_json(experiment(noise=pcvl.NoiseModel(g2=0.9))).encode(), "brightness times g2"),
        (lambda: as_json(experiment().add(0, pcvl.LC(0.1))).encode(), "LC cannot be simulated"),
        (lambda: as_json([three_modes(), pcvl.Detector.threshold()]).encode(), "1 detectors for 3 modes"),
        (lambda: as_json(pcvl.Circuit(3).add(0, pcvl.HWP(0.3))).encode(), "HWP"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(content, cause, tmp_path):
    (tmp_path / "saved").write_bytes(content())
    with pytest.raises(ValueError, match=cause):
        UserCircuit(str(tmp_path / "saved"), input_state=STATE)


def failing(modes):
    raise (Conflict if modes == 1 else IndexError)("no such mode")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"source": "gone.json"}, "is no file in .* no module gone"),
        ({"source": "data/gone.json"}, "is no file in"),
        ({"source": __file__}, "is a module. Name the function"),
        ({"source": f"{__name__}.biuld"}, "has no function biuld"),
        ({"source": f"{__name__}.failing"}, "missing a required argument: 'modes'"),
        ({"source": f"{__name__}.failing", "arguments": {"modes": 2}}, r"modes=2\) failed with IndexError.*line \d+"),
        ({"source": f"{__name__}.failing", "arguments": {"modes": 1}}, "^no such mode$"),
        ({"source": f"{__name__}.three_modes"}, r"input_state is needed.*\[1,0,1\]"),
        ({"source": f"{__name__}.three_modes", "input_state": [1, 0]}, "length 2, but the circuit has 3 modes"),
        ({"source": f"{__name__}.three_modes", "input_state": STATE, "trainable_parameters": "t"}, "no prefix.* x0"),
        ({"arguments": {"mode": 4}}, "It takes modes, photons"),
        ({"arguments": {"modes": 4.5}}, "modes must be from 2"),
        ({"input_state": [1, 0]}, "length 2, but the circuit has 6 modes"),
        ({"input_state": [5] * 6}, "dtype=float64"),
        ({"arguments": {"modes": 200, "photons": 30}}, "30 photons in 200 modes .* Use fewer photons or modes$"),
        ({"output": "counts"}, "output must be one of"),
        ({"input_parameters": ["px"]}, "workload.source"),
    ],
)
def test_bad_fields_name_their_cause(fields, cause):
    with pytest.raises(ValueError, match=cause):
        UserCircuit(**fields)


@pytest.mark.parametrize("backend", CPU_BACKENDS)
@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_every_backend_gives_the_same_outputs(backend, kernel, returning):
    fields = {"source": returning((three_modes(), STATE)), "input_parameters": "x", "batch": 5}
    found, _ = run_checked(UserCircuit(**fields, kernel=kernel), cpu_backend(backend))
    expected, _ = run_checked(UserCircuit(**fields, kernel="reference", dtype="float64"), cpu_backend())
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, atol=1e-5)


@given(cases, st.sampled_from(["float32", "float64"]), st.sampled_from(["tuned", "reference"]))
def test_random_circuits_pass_the_check_which_asks_perceval_too(case, dtype, kernel):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys.modules[__name__], "made", lambda: case[:2], raising=False)
        fields = (f"{__name__}.made", {}, None, None, case.input_parameters, "fock", 3, kernel, dtype)
        workloads = {output: UserCircuit(*fields, output=output) for output in OUTPUT_STAGES}
    found = {output: run_checked(workload, cpu_backend())[0][output] for output, workload in workloads.items()}
    np.testing.assert_allclose(found["probabilities"].sum(axis=1), 1, atol=1e-4)
    np.testing.assert_allclose(found["occupations"].sum(axis=1), sum(case.input_state), atol=1e-4)
    assert not any(parameter.defined for parameter in case.circuit.get_parameters())


@pytest.mark.parametrize(
    "fields",
    [{"batch": 2}, {"arguments": {"modes": 12, "photons": 6}, "batch": 5}, {"space": "unbunched", "batch": 300}],
)
def test_each_spoilt_output_is_caught(fields):
    workload, backend = UserCircuit(**fields), cpu_backend()
    outputs, trial = run_checked(workload, backend)
    assert_each_spoilt_output_is_caught(outputs, lambda spoilt: workload.check(spoilt, trial, backend, None))


def test_a_misread_circuit_is_caught(returning, monkeypatch):
    monkeypatch.setitem(sys.modules["workloads.photonics.circuits.perceval_reader"]._LOWER_PHASES, "H", (0.0, 0.0))
    with pytest.raises(AssertionError, match="Perceval's unitary"):
        run_checked(UserCircuit(returning((three_modes(), STATE))), cpu_backend())


def test_a_forgotten_factorial_and_a_wrong_angle_are_caught(monkeypatch):
    workload = UserCircuit(arguments={"modes": 3}, input_state=STATE, kernel="reference")
    wrong = tuple(x._replace(scale=x.scale * 1.001) if x.kind == SPLITTER else x for x in workload.circuit.elements)
    sound, workload.layout = (
        workload.layout,
        replace(workload.layout, circuit=replace(workload.circuit, elements=wrong)),
    )
    with pytest.raises(AssertionError, match="probabilities"):
        run_checked(workload, cpu_backend())
    workload.layout = sound
    monkeypatch.setattr(type(workload.circuit), "entrance", (1.0, 1.0, 1.0))
    with pytest.raises(AssertionError, match="probabilities"):
        run_checked(workload, cpu_backend())


def test_the_rounding_of_a_large_angle_is_no_fault(returning):
    steep = pcvl.BS() // pcvl.PS(100 * pcvl.P("x")) // pcvl.BS(pcvl.P("t"))
    outputs, _ = run_checked(UserCircuit(returning((steep, [2, 1])), input_parameters="x"), cpu_backend())
    assert np.abs(outputs["grad_inputs"]).max() > 10
    run_checked(UserCircuit(returning((steep, [2, 1])), input_parameters="x", output="amplitudes"), cpu_backend())


def test_a_trained_circuit_keeps_its_weights(returning):
    circuit = three_modes()
    for parameter, value in zip(circuit.get_parameters(), (0.5, 1.5, 2.5), strict=True):
        parameter.set_value(value)
    _, trial = run_checked(UserCircuit(returning((circuit, STATE)), input_parameters="x"), cpu_backend())
    assert trial.given.weights.tolist() == [0.5, 1.5]
    assert [float(parameter) for parameter in circuit.get_parameters()] == [0.5, 1.5, 2.5]


def test_two_photons_that_always_bunch_are_named_as_the_cause(returning):
    with pytest.raises(AssertionError, match=r"of the light is unbunched.*space=fock"):
        run_checked(UserCircuit(returning((pcvl.BS(), [1, 1])), space="unbunched"), cpu_backend())


@pytest.mark.parametrize("kernel", ["tuned", "reference"])
@pytest.mark.parametrize(("modes", "photons", "batch"), [(12, 6, 32), (6, 2, 8000)])
def test_the_memory_estimate_is_near_the_peak(modes, photons, batch, kernel):
    backend = cpu_backend()
    run_checked(UserCircuit(batch=batch, arguments={"modes": 3}, kernel=kernel), backend)  # loads the kernels
    workload = UserCircuit(arguments={"modes": modes, "photons": photons}, batch=batch, kernel=kernel)
    tracemalloc.start()
    workload.prepare(backend, np.random.default_rng(0))(untimed)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.8 < peak / workload.memory_estimate(backend) < 1.2


def test_the_picture_names_the_parameters_and_stays_small(returning):
    def texts(workload):
        svg = workload.images()["circuit"].svg
        assert len(svg) < 200_000
        return [text.text for text in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]

    assert {"t0", "t<1>", "x0", "U", "|2>"} <= set(texts(UserCircuit(returning((three_modes(), STATE)))))
    assert any("only the beginning" in text for text in texts(UserCircuit(arguments={"modes": 60})))


@pytest.mark.slow
def test_a_sweep_of_the_users_function(shell, study):
    shell.write("chain.py", MODULE)
    fields = ("workload.source=chain.build", "workload.input_parameters=x", "workload.arguments.modes=3,5")
    cases = study(*QUIET, "-m", "workload=circuit", *fields)["cases"]
    assert [(case["status"], case["verified"]) for case in cases] == [("ok", True)] * 2
    assert [case["metrics"]["states"] for case in cases] == [10, 35]
    assert cases[0]["pictures"][0]["name"] == "circuit"


def test_an_input_state_too_large_for_memory_is_named(call):
    message = call(*QUIET, "workload=circuit", "workload.arguments.modes=30", "workload.arguments.photons=20", code=1)
    assert "input state's 20 photons in 30 modes" in message
    assert "memory" in message
