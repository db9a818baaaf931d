import copy
import math
import pickle
import re
import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
pcvl = pytest.importorskip("perceval")

from helpers import ROOT  # noqa: E402
from perceval_cases import KINDS, Case, cases, outcomes, perceval_amplitudes, random_case  # noqa: E402

from workloads.photonics.circuits.perceval_reader import read_perceval  # noqa: E402
from workloads.photonics.nn import QuantumLayer  # noqa: E402
from workloads.photonics.simulate.cpu.program import (  # noqa: E402
    BALANCED_CELLS,
    INPUT_PHASE,
    KIND,
    MATRIX_STEP,
    PHASE_STEP,
    SPREAD,
    compile_circuit,
)

OUTPUTS = ["probabilities", "amplitudes", "clicks", "occupations"]
BS, PS, P = pcvl.BS, pcvl.PS, pcvl.P


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def load(case, **options):
    return QuantumLayer.from_perceval(*case, **{"dtype": torch.float64, **options})


def rich_case():
    return random_case(4, 3, KINDS * 2, seed=5)


def inputs_for(layer, batch):
    return 6 * torch.rand(batch, layer.input_size, dtype=torch.float64)


def amplitudes_of(case, layer, x, keys):
    names, weights = layer.weight_names + layer.input_names, layer.weights.tolist()
    return np.array(
        [perceval_amplitudes(case, dict(zip(names, weights + row, strict=True)), keys) for row in x.tolist()]
    )


def as_function(layer):
    return lambda weights, x: torch.func.functional_call(layer, {"weights": weights}, (x,))


@settings(max_examples=40)
@given(cases, st.sampled_from(["fock", "fock", "unbunched"]), st.sampled_from([3, 1, 5]))
def test_every_output_of_both_kernels_is_percevals(case, space, batch):
    modes, photons = case.circuit.m, sum(case.input_state)
    space = space if photons <= modes else "fock"
    first, keys = load(case), outcomes(modes, photons, space)
    first.weights.data.uniform_(0, 6)
    x = inputs_for(first, batch)
    amplitudes = amplitudes_of(case, first, x, keys)
    if space == "unbunched":
        if (norms := np.linalg.norm(amplitudes, axis=1, keepdims=True)).min() < 1e-4:
            return
        amplitudes /= norms
    p, patterns = abs(amplitudes) ** 2, [tuple(min(count, 1) for count in key) for key in keys]
    clicks = list(dict.fromkeys(patterns))
    expected = {
        "probabilities": (keys, p),
        "amplitudes": (keys, amplitudes),
        "clicks": (clicks, p @ [[pattern == click for click in clicks] for pattern in patterns]),
        "occupations": ([(mode,) for mode in range(modes)], p @ keys),
    }
    for kernel in ("tuned", "reference"):
        for output, (names, values) in expected.items():
            layer = load(case, space=space, output=output, kernel=kernel)
            layer.load_state_dict({"weights": first.weights})
            assert layer.output_keys == names
            np.testing.assert_allclose(layer(x).detach(), values, rtol=0, atol=1e-9)


@given(cases, st.sampled_from(OUTPUTS), st.sampled_from(["tuned", "tuned", "reference"]), st.sampled_from([3, 1, 5]))
def test_gradients_of_random_circuits_match_finite_differences(case, output, kernel, batch):
    layer = load(case, output=output, kernel=kernel)
    point, options = (
        (layer.weights, inputs_for(layer, batch).requires_grad_()),
        {"fast_mode": True, "nondet_tol": 1e-12},
    )
    assert torch.autograd.gradcheck(as_function(layer), point, **options)
    assert torch.autograd.gradgradcheck(as_function(layer), point, **options)
    slow, quick = (
        torch.autograd.grad(layer(point[1]).abs().pow(3).sum(), point, create_graph=g) for g in (True, False)
    )
    torch.testing.assert_close(slow, quick, rtol=0, atol=1e-9)


@pytest.mark.parametrize("output", OUTPUTS)
def test_all_derivatives_in_the_unbunched_space(output):
    layer = load(rich_case(), space="unbunched", output=output)
    point = (layer.weights, inputs_for(layer, 3).requires_grad_())
    assert layer.input_size and len(layer.weights)
    assert torch.autograd.gradcheck(as_function(layer), point, nondet_tol=1e-12)
    options = {"fast_mode": True, "nondet_tol": 1e-12}
    assert torch.autograd.gradcheck(
        as_function(layer), point, check_forward_ad=True, check_batched_grad=True, **options
    )
    assert torch.autograd.gradgradcheck(as_function(layer), point, check_fwd_over_rev=True, **options)


def mesh(modes, name, splitter=BS):
    circuit, cell = pcvl.Circuit(modes), 0
    for column in range(modes):
        for top in range(column % 2, modes - 1, 2):
            circuit.add(top, splitter() // PS(P(f"{name}_{cell}a")) // splitter() // PS(P(f"{name}_{cell}b")))
            cell += 1
    return circuit


def encoded(modes, inputs, splitter=BS):
    circuit = mesh(modes, "w0", splitter)
    for mode in range(inputs):
        circuit.add(mode, PS(P(f"x{mode}")))
    return circuit // mesh(modes, "w1", splitter)


def test_our_mesh_built_in_perceval_is_the_built_in():
    ours = QuantumLayer(3, 6, 3, dtype=torch.float64)
    theirs = load(Case(encoded(6, 3), [1, 0, 1, 0, 1, 0], ["w"], ["x"]))
    theirs.weights.data.copy_(ours.weights.flatten())
    x, grad = inputs_for(ours, 5).requires_grad_(), torch.randn(5, 56, dtype=torch.float64)
    torch.testing.assert_close(theirs(x), ours(x), rtol=0, atol=1e-14)
    for mine, other in zip(*(torch.autograd.grad(f(x), (f.weights, x), grad) for f in (ours, theirs)), strict=True):
        torch.testing.assert_close(mine.flatten(), other.flatten(), rtol=0, atol=1e-13)
    assert ours.output_keys == theirs.output_keys
    assert len(ours.weight_names) == 60


def kinds_of_steps(circuit, *prefixes):
    reading = read_perceval(circuit, [1] * circuit.m, *prefixes)
    return compile_circuit(reading.circuit, "float32").program.steps[:, KIND].tolist()


def test_circuits_become_few_steps():
    kinds = kinds_of_steps(encoded(6, 6), ["w"], ["x"])
    assert kinds == [BALANCED_CELLS] * 15 + [SPREAD] + [INPUT_PHASE] * 6 + [BALANCED_CELLS] * 15
    hadamard = kinds_of_steps(encoded(6, 6, BS.H), ["w"], ["x"])
    assert [kind for kind in hadamard if kind != PHASE_STEP] == kinds
    assert hadamard.count(PHASE_STEP) <= 18  # of its 120 fixed phases
    fixed = mesh(6, "w")
    for parameter in fixed.get_parameters():
        parameter.set_value(1.0)
    late = pcvl.Circuit(7) // (6, PS(P("x"))) // fixed // pcvl.PERM([6, 5, 4, 3, 2, 1, 0])
    assert kinds_of_steps(late, [], ["x"]) == [MATRIX_STEP, SPREAD, INPUT_PHASE]


def test_parameters_are_ordered_by_prefix_and_the_circuit_is_left_alone():
    held, kept = P("b1"), P("c")
    circuit = BS(P("a9")) // PS(P("x1")) // BS(held) // PS(kept) // BS(P("a1", min_v=1, max_v=1.5)) // PS(P("in"))
    circuit //= BS(P("a5", 0.3))
    held.set_value(2.5), kept.set_value(0.7)
    before = repr(circuit.get_parameters(all_params=True))
    layer = QuantumLayer.from_perceval(circuit, pcvl.BasicState([1, 1]), ["b", "a", "a1"], ["in", "x"])
    assert (layer.weight_names, layer.input_names) == (["b1", "a9", "a1"], ["in", "x1"])
    assert layer.weights[0] == 2.5 and 1 <= layer.weights[2] <= 1.5
    layer(torch.zeros(3, 2)).sum().backward()
    assert repr(circuit.get_parameters(all_params=True)) == before
    case = Case(circuit, [1, 1], ["a", "b"], ["in", "x"])
    values = dict(zip(layer.weight_names, layer.weights.tolist(), strict=True)) | {"in": 1, "x1": 2, "c": 0.7}
    expected = abs(perceval_amplitudes(case, values, layer.output_keys)) ** 2
    np.testing.assert_allclose(layer(torch.tensor([1.0, 2.0])).detach(), expected, atol=1e-6)


@given(st.permutations(range(13)), st.integers(0, 13))
def test_a_parameter_that_is_named_in_full_belongs_to_that_entry(order, split):
    names = [f"x{number}" for number in order]
    circuit = pcvl.Circuit(2)
    for number in range(13):
        circuit.add(0, BS()).add(0, PS(P(f"x{number}")))
    case = Case(circuit, [1, 0], names[:split], names[split:])
    layer = load(case, output="amplitudes", kernel="reference")
    assert (layer.weight_names, layer.input_names) == (names[:split], names[split:])
    x = inputs_for(layer, 1)
    values = dict(zip(names, layer.weights.tolist() + x[0].tolist(), strict=True))
    np.testing.assert_allclose(layer(x)[0].detach(), perceval_amplitudes(case, values, layer.output_keys), atol=1e-12)


def test_a_name_in_full_is_still_a_prefix_of_those_that_are_not_listed():
    circuit = BS(P("x10")) // PS(P("x1")) // BS(P("x2")) // PS(P("x11"))
    assert read_perceval(circuit, [1, 0], [], ["x2", "x1"]).input_names == ("x2", "x10", "x1", "x11")
    reading = read_perceval(circuit, [1, 0], ["x"], ["x11"])
    assert (reading.weight_names, reading.input_names) == (("x10", "x1", "x2"), ("x11",))


def test_advice_on_memory_names_only_what_would_help():
    with pytest.raises(MemoryError, match=r"Use fewer photons or modes$"):
        QuantumLayer(1, 200, 30)(torch.zeros(5, 1))
    with pytest.raises(MemoryError, match=r'Use fewer photons or modes, or space="unbunched"$'):
        QuantumLayer(1, 22, 21)(torch.zeros(5, 1))


def test_an_inverted_splitter_is_read_as_perceval_computes_it():
    splitter = BS.Ry(P("t"))
    splitter.inverse(v=True)
    layer = load(Case(splitter, [1, 0], ["t"], []), output="amplitudes")
    splitter.param("theta").set_value(layer.weights.item())
    np.testing.assert_allclose(layer()[0].detach(), splitter.compute_unitary()[:, 0].ravel(), atol=1e-12)


def test_a_matrix_that_is_only_nearly_unitary_has_right_gradients():
    rounded = pcvl.Unitary(np.asarray(pcvl.Unitary.fourier(3).compute_unitary()) * (1 + 3e-6))
    layer = load(Case(mesh(3, "w") // rounded, [1, 1, 0], ["w"], []))
    slow, quick = (torch.autograd.grad(layer()[0, 1], layer.weights, create_graph=graph) for graph in (True, False))
    torch.testing.assert_close(slow, quick, rtol=0, atol=1e-13)


@pytest.mark.parametrize("count", [12, 20])
def test_many_photons_in_two_modes_stay_exact_in_float32(count):
    p = QuantumLayer.from_perceval(BS(), [count, count])()[0].detach()
    even = [math.comb(2 * k, k) * math.comb(2 * (count - k), count - k) / 4**count for k in range(count + 1)]
    np.testing.assert_allclose(p[::2], even, atol=1e-5)
    assert p.dtype == torch.float32 and p[1::2].max() < 1e-6


def test_shots_are_repeatable_frequencies_with_the_exact_gradient():
    layer, shots = load(rich_case()), 10**6
    x = inputs_for(layer, 3)
    exact, draws = layer(x), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        draws.append(layer(x, shots=shots))
    assert torch.equal(draws[0], draws[1]) and not torch.equal(draws[0], draws[2])
    counts = (draws[0] * shots).detach()
    assert (counts - counts.round()).abs().max() < 1e-6 and counts.round().sum(dim=1).tolist() == [shots] * 3
    torch.testing.assert_close(*(torch.autograd.grad(p[:, 2].sum(), layer.weights) for p in (exact, draws[0])))
    p, few = exact[0].detach(), layer(x[:1].expand(3000, -1), shots=50).detach()
    torch.testing.assert_close(few.mean(dim=0), p, rtol=0, atol=0.006)
    torch.testing.assert_close(50 * few.T.cov(), p.diag() - p.outer(p), rtol=0.1, atol=0.01)
    assert load(rich_case(), output="occupations")(x, shots=1).sum(dim=1).tolist() == [3] * 3


@pytest.mark.parametrize(
    ("grouping", "members"),
    [("blocks", [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]]), ("modulo", [[0, 4, 8], [1, 5, 9], [2, 6], [3, 7]])],
)
def test_grouping_adds_columns_up(grouping, members):
    case = Case(encoded(4, 2), [1, 0, 1, 0], ["w"], ["x"])
    plain, grouped = load(case), load(case, output_size=4, grouping=grouping)
    grouped.load_state_dict(plain.state_dict())
    x = inputs_for(plain, 3)
    torch.testing.assert_close(grouped(x), torch.stack([plain(x)[:, group].sum(dim=1) for group in members], dim=1))
    assert grouped.output_keys == [tuple(plain.output_keys[i] for i in group) for group in members]
    simple = QuantumLayer.simple(7, output_size=10, grouping=grouping)
    assert simple(torch.zeros(3, 7)).shape == (3, simple.output_size) == (3, 10)
    with pytest.warns(UserWarning, match="always zero"):
        load(case, output_size=11, grouping=grouping)


@pytest.mark.parametrize("output", OUTPUTS)
def test_copies_and_precision(output):
    layer = load(rich_case(), output=output)
    x, other = inputs_for(layer, 3), load(rich_case(), output=output)
    with warnings.catch_warnings(action="error"):
        other.load_state_dict(layer.state_dict())
    assert list(layer.state_dict()) == ["weights"]
    for twin in (other, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(twin(x), layer(x))
    torch.testing.assert_close(other.to(torch.float32)(x), layer(x), rtol=0, atol=1e-5, check_dtype=False)
    assert layer(x[:0]).shape == (0, layer.output_size)
    assert layer(x[0]).shape == (layer.output_size,)
    with pytest.warns(UserWarning, match="saved with input_state="):
        load(rich_case()._replace(input_state=[0, 0, 0, 3]), output=output).load_state_dict(layer.state_dict())


@pytest.mark.slow
def test_a_pickled_layer_needs_no_perceval(tmp_path):
    layer = load(rich_case(), output="clicks", kernel="reference")
    x = inputs_for(layer, 3)
    torch.save((layer, x, layer(x).detach()), tmp_path / "layer.pt")
    program = """
import sys, pytest, torch
sys.modules["perceval"] = None
layer, x, expected = torch.load(sys.argv[1], weights_only=False)
assert torch.equal(layer(x), expected)
pytest.raises(ModuleNotFoundError, layer.from_perceval, None, [1]).match("needs Perceval. Run pip install")
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "layer.pt"], cwd=ROOT, check=True)


def lossy():
    return pcvl.Processor("SLOS", 2).add(0, BS()).add(0, pcvl.LC(0.1))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (lambda: (BS() // (1, pcvl.HWP(0.3)), [1, 0]), {}, "mode 1 .*HWP acts on polarisation"),
        (lambda: (pcvl.Circuit(3) // (pcvl.Circuit(2) // pcvl.PBS()), [1, 0, 0]), {}, "PBS"),
        (lambda: (BS() // PS(1, max_error=P("e")), [1, 0], ["e"]), {}, "max_error .* cannot be a weight"),
        (lambda: (lossy(), [1, 0]), {}, "LC cannot be simulated"),
        (lambda: (pcvl.Experiment(BS(), pcvl.NoiseModel(0.5)), [1, 0]), {"output": "amplitudes"}, "brightness.*mixed"),
        (lambda: (BS(),), {}, "input_state must list"),
        (lambda: (pcvl.TD(1), [1]), {}, "got TD"),
        (lambda: (BS(P("a") * P("b")), [1, 0], ["a", "b"]), {}, r"expression a\*b"),
        (lambda: (BS(BS.r_to_theta(P("r"))), [1, 0], ["r"]), {}, "expression 2.acos"),
        (lambda: (BS(P("t")) // PS(P("phi")), [1, 0], ["t"]), {}, "no prefix covers .* phi"),
        (lambda: (BS(P("t")), [1, 0], ["t"], ["x"]), {}, "input_parameters has 'x'"),
        (lambda: (BS(P("px")), [1, 0], ["p"], ["px"]), {}, "both .* cover px"),
        (lambda: (BS(), [1, 0, 1]), {}, "length 3, but the circuit has 2 modes"),
        (lambda: (BS(), [1, -1]), {}, "photons in each mode"),
        (lambda: (BS(), [0.6, 0.8]), {}, "photons in each mode"),
        (lambda: (BS(), [0, 0]), {}, "from 1 to 64 photons"),
        (lambda: (BS(), [2, 1]), {"space": "unbunched"}, "no outcome .* is unbunched"),
        (lambda: (BS(), pcvl.BasicState("|{_:0},{_:1}>")), {}, "distinguishable"),
        (
            lambda: (BS(), pcvl.StateVector([1, 0]) + pcvl.StateVector([0, 1])),
            {"noise": {"g2": 0.1}},
            "g2.*superposition",
        ),
        (lambda: (pcvl.Circuit(40), [1] * 20 + [0] * 20), {}, "20 photons in 40 modes .* GiB of memory"),
        (lambda: (BS(), [1, 0]), {"output": "counts"}, "output must be one of"),
        (lambda: (BS(), [1, 0]), {"output": "amplitudes", "output_size": 1}, "amplitudes"),
        (lambda: (BS(), [1, 0]), {"output_size": 0}, "output_size must be"),
    ],
)
def test_what_cannot_be_simulated_is_named(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        QuantumLayer.from_perceval(*arguments(), **options)


def test_mistakes_in_a_call_are_named():
    layer = QuantumLayer.from_perceval(pcvl.Circuit(16) // PS(P("x")), [1] * 8 + [0] * 8, [], ["x"])
    with pytest.raises(MemoryError, match=r"A batch of 1000000 needs .* smaller batch"):
        layer(torch.zeros(10**6, 1))
    with pytest.raises(TypeError, match=r"tensor of shape \(..., 1\)"):
        layer()
    with pytest.raises(ValueError, match="shots must be"):
        QuantumLayer.from_perceval(BS(), [1, 0])(shots=-5)
    with pytest.raises(ValueError, match="cannot be sampled"):
        QuantumLayer.from_perceval(BS(), [1, 0], output="amplitudes")(shots=5)


def test_the_manuals_classifier_learns_iris():
    example, *_ = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs" / "merlin.md").read_text())
    exec(example, names := {})
    assert len(names["y_test"]) == 38
    assert names["accuracy"] >= 0.9


def test_amplitudes_where_threads_share_a_level(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    case = Case(encoded(12, 2), [2, 1, 0, 1] + [0] * 6 + [1, 1], ["w"], ["x"])
    plain, complex_layer = load(case), load(case, output="amplitudes")
    complex_layer.weights, x = plain.weights, inputs_for(plain, 3)
    p, squares, slope = plain(x), complex_layer(x).abs().square(), torch.randn(3, 12376, dtype=torch.float64)
    torch.testing.assert_close(squares, p, rtol=0, atol=1e-14)
    torch.testing.assert_close(*(torch.autograd.grad(each, plain.weights, slope) for each in (p, squares)))
