"""The torch layer on real devices, against Perceval's own `probs`."""

import copy
import math
import pickle

import numpy as np
import pytest

pcvl = pytest.importorskip("perceval")
torch = pytest.importorskip("torch")

from perceval_cases import perceval_answer, random_device  # noqa: E402

from workloads.photonics.circuits.noise import TRAINABLE  # noqa: E402
from workloads.photonics.nn import PhotonicGenerator, QuantumLayer  # noqa: E402

Noise = pcvl.NoiseModel
FLOAT64 = {"dtype": torch.float64}
ALL_SOURCE_NOISE = {"brightness": 0.8, "transmittance": 0.7, "indistinguishability": 0.6, "g2": 0.1}
KERNELS = ["reference", pytest.param("tuned", marks=pytest.mark.slow)]


def assert_as_perceval(layer, processor, tolerance=1e-9):
    expected, success = perceval_answer(processor)
    keys = layer.output_keys
    assert len(set(keys)) == len(keys) == layer.output_size
    assert {key for key, chance in expected.items() if chance > 1e-12} <= set(keys)
    np.testing.assert_allclose(layer().detach()[0], [expected.get(key, 0) for key in keys], atol=tolerance, rtol=0)
    assert layer.success().item() == pytest.approx(success, abs=tolerance)


def chip(noise=None, modes=4):
    """A processor with weights and inputs, mixed detectors, a herald, a post-selection and a filter."""
    circuit = pcvl.Circuit(modes)
    for i in range(2 * modes):
        mode = i % (modes - 1)
        circuit.add(mode, pcvl.PS(pcvl.P(f"{'tx'[i % 3 == 1]}{i}"))).add(mode, pcvl.BS(1.0 + 0.1 * i))
    processor = pcvl.Processor("SLOS", circuit, noise=noise).add_herald(modes - 1, 1)
    processor.add(0, pcvl.Detector.ppnr(3, wire_efficiency=0.9)).add(1, pcvl.Detector.threshold())
    processor.set_postselection(pcvl.PostSelect("[0,2] < 3"))
    processor.min_detected_photons_filter(1)
    processor.with_input(pcvl.BasicState([1, 0, 1] + [0] * (modes - 4)))
    return processor


def chip_layer(noise, **options):
    torch.manual_seed(0)
    return QuantumLayer.from_perceval(chip(), None, ["t"], ["x"], noise=noise, **FLOAT64 | options)


@pytest.mark.parametrize("kernel", KERNELS)
def test_random_devices_agree_with_perceval(kernel):
    compared = 0
    for seed in range(40):
        processor = random_device(seed)
        if perceval_answer(processor)[1] < 1e-9:
            continue
        layer = QuantumLayer.from_perceval(processor, kernel=kernel, **FLOAT64)
        assert_as_perceval(layer, processor)
        keys = layer.output_keys
        assert keys == sorted(keys, key=lambda key: (sum(key), key), reverse=True)
        compared += 1
    assert compared > 25


GATES = ["heralded cnot", "heralded cz", "klm cnot", "postprocessed cnot", "postprocessed cz", "postprocessed ccz"]


@pytest.mark.parametrize("name", [*GATES, "toffoli", "postprocessed controlled gate"])
@pytest.mark.parametrize("noise", [None, {"transmittance": 0.9, "indistinguishability": 0.9}], ids=["ideal", "noisy"])
def test_the_heralded_gates_of_the_catalog(name, noise):
    processor = pcvl.catalog[name].build_processor(**({"n": 3} if "controlled" in name else {}))
    processor.add(0, pcvl.BS.H()).noise = Noise(**noise or {})
    processor.with_input(pcvl.BasicState([0, 1] * (processor.m // 2)))
    processor.min_detected_photons_filter(1)
    assert_as_perceval(QuantumLayer.from_perceval(processor, kernel="reference", **FLOAT64), processor)


@pytest.mark.parametrize("space", ["unbunched", "dual_rail"])
@pytest.mark.parametrize("noise", [None, {"transmittance": 0.7}, ALL_SOURCE_NOISE])
def test_a_space_is_a_further_selection(space, noise):
    torch.manual_seed(0)
    options = {"noise": noise, "kernel": "reference", **FLOAT64}
    whole = QuantumLayer(2, 4, 2, **options)
    part = QuantumLayer(2, 4, 2, space=space, **options)
    part.weights = whole.weights
    in_space = {"unbunched": lambda key: max(key) <= 1, "dual_rail": lambda key: sum(key[:2]) == sum(key[2:]) == 1}
    columns = [i for i, key in enumerate(whole.output_keys) if in_space[space](key)]
    assert part.output_keys == [whole.output_keys[i] for i in columns]
    x = torch.rand(5, 2, **FLOAT64)
    torch.testing.assert_close(part(x) * part.success(x)[:, None], whole(x)[:, columns])
    torch.testing.assert_close(whole.success(x), torch.ones(5, **FLOAT64))


def test_a_basis_state_given_as_amplitudes_meets_the_same_device():
    layer = chip_layer({"phase_imprecision": 0.4}, kernel="reference")
    state = torch.tensor([float(key == (1, 0, 1)) for key in layer.input_keys], **FLOAT64)
    x = torch.rand(3, 3, **FLOAT64)
    torch.testing.assert_close(layer(x, state=state), layer(x))
    torch.testing.assert_close(layer.success(x, state=state), layer.success(x))
    with pytest.raises(ValueError, match=r"transmittance.*superposition"):
        chip_layer({"transmittance": 0.4})(x, state=state)


def test_heralded_amplitudes_are_the_selected_ones_over_their_norm():
    processor = pcvl.catalog["heralded cnot"].build_processor()
    processor.add(0, pcvl.BS())
    options = {"output": "amplitudes", "kernel": "reference", **FLOAT64}
    gate = QuantumLayer.from_perceval(processor, [0, 1, 1, 0], **options)
    bare = QuantumLayer.from_perceval(processor.linear_circuit(), [0, 1, 1, 0, 1, 1], **options)
    columns = [bare.output_keys.index((*key, 1, 1)) for key in gate.output_keys]
    torch.testing.assert_close(gate() * gate.success().sqrt(), bare()[:, columns])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("noise", "trainable"),
    [
        (ALL_SOURCE_NOISE, TRAINABLE),
        (ALL_SOURCE_NOISE | {"g2_distinguishable": False, "phase_error": 0.2}, ["g2"]),
        ({"transmittance": 0.7, "indistinguishability": 0.6}, ["transmittance", "indistinguishability"]),
    ],
)
def test_gradients_for_inputs_weights_and_noise(kernel, noise, trainable):
    on_chip = chip_layer(noise, trainable_noise=trainable, kernel=kernel)
    mesh = QuantumLayer(3, 3, 2, noise=noise, trainable_noise=trainable, kernel=kernel, **FLOAT64)
    x = torch.rand(3, 3, **FLOAT64, requires_grad=True)
    for layer in (on_chip, mesh):

        def both(x, *_parameters, layer=layer):
            torch.manual_seed(1)
            return layer(x), layer.success(x)

        assert torch.autograd.gradcheck(both, (x, *layer.parameters()), fast_mode=True)


def test_second_derivatives_and_transforms_agree_with_the_adjoint():
    noise = ALL_SOURCE_NOISE | {"phase_imprecision": 1e-13}
    layer = chip_layer(noise, trainable_noise=["g2"], kernel="reference")
    x = torch.rand(2, 3, **FLOAT64, requires_grad=True)
    wanted = (x, *layer.parameters())
    plain = torch.autograd.grad(layer(x).square().sum(), wanted)
    torch.testing.assert_close(torch.autograd.grad(layer(x).square().sum(), wanted, create_graph=True), plain)
    assert torch.autograd.gradgradcheck(layer, (x,), fast_mode=True)
    torch.testing.assert_close(torch.func.vmap(layer)(x), layer(x))
    torch.testing.assert_close(torch.func.jacfwd(layer)(x[0]), torch.func.jacrev(layer)(x[0]))


@pytest.mark.slow
@pytest.mark.parametrize("most_kept", [0, 2**27], ids=["run again", "kept"])
def test_the_kernels_agree_with_the_array_code_on_many_rows(most_kept, monkeypatch):
    monkeypatch.setattr("workloads.photonics.simulate.device.sizes._MOST_KEPT_BYTES", most_kept)
    found = []
    for kernel in ("tuned", "reference"):
        torch.manual_seed(0)
        options = {"noise": ALL_SOURCE_NOISE, "trainable_noise": TRAINABLE, "kernel": kernel, **FLOAT64}
        generator = PhotonicGenerator(7, 3, heads=2, **options)
        z = torch.rand(21, 4, **FLOAT64, requires_grad=True)
        images = generator(z)
        found.append((images, *torch.autograd.grad(images.square().sum(), (z, *generator.parameters()))))
    torch.testing.assert_close(*found)


def test_trained_noise_starts_at_its_values_and_stays_in_its_range():
    layer = chip_layer(
        {"transmittance": 0.8, "indistinguishability": 0.9}, trainable_noise=TRAINABLE, kernel="reference"
    )
    keys = layer.output_keys
    assert layer.noise == pytest.approx(
        {"brightness": 1, "transmittance": 0.8, "indistinguishability": 0.9, "g2": 0}
        | {"g2_distinguishable": True, "phase_error": 0, "phase_imprecision": 0}
    )
    x = torch.rand(2, 3, **FLOAT64)
    layer.success(x).sum().backward()
    assert layer.noise_weights.grad.abs().min() > 1e-6  # also at the ends of the ranges
    for _ in range(20):
        torch.nn.init.normal_(layer.noise_weights, std=5)
        fixed = chip_layer(layer.noise, kernel="reference")  # which refuses values out of range
        torch.testing.assert_close(layer(x), fixed(x))
    assert layer.output_keys == keys
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(twin(x), layer(x))


def test_each_phase_shifter_is_off_by_a_uniform_draw():
    """Between balanced splitters, the phase φ sends a photon across with the chance cos²(φ/2)."""
    for shifter, largest in ((pcvl.PS(1.5), 0.3), (pcvl.PS(1.5, max_error=0.6), 0.6)):
        circuit = pcvl.Circuit(2) // pcvl.BS(phi_tl=0.4) // shifter // pcvl.BS() // pcvl.PS(pcvl.P("x"))
        layer = QuantumLayer.from_perceval(circuit, [1, 0], [], ["x"], noise={"phase_error": 0.3}, kernel="reference")
        x = torch.zeros(4000, 1)
        torch.manual_seed(0)
        first = layer(x)
        errors = (2 * first[:, 1].sqrt().acos() - 1.5).sort().values
        assert (errors - torch.linspace(-largest, largest, 4000)).abs().max() < 0.07 * largest
        assert not torch.equal(layer(x), first)
        torch.manual_seed(0)
        assert torch.equal(layer(x), first)


def test_heads_draw_errors_of_their_own():
    generator = PhotonicGenerator(4, 2, heads=2, noise={"phase_error": 0.2}, kernel="reference")
    torch.nn.init.constant_(generator.weights, 1.0)
    heads = generator.probabilities(torch.zeros(1, 4))
    assert (heads[0] - heads[1]).abs().max() > 1e-3


def test_phases_are_rounded_as_perceval_rounds_them_and_the_gradient_passes_through():
    def circuit(phase):
        return (
            pcvl.Circuit(2) // pcvl.BS(1.1, phi_tr=0.3) // pcvl.PS(phase) // pcvl.BS() // pcvl.PS(0.2) // pcvl.BS(1.0)
        )

    options = {"input_state": [2, 1], "input_parameters": ["x"], "kernel": "reference", **FLOAT64}
    layer = QuantumLayer.from_perceval(circuit(pcvl.P("x")), noise={"phase_imprecision": 0.7}, **options)
    for phase in (0.3, 1.2, -0.3, 7.0, math.tau):
        processor = pcvl.Processor("SLOS", circuit(phase), noise=Noise(phase_imprecision=0.7))
        processor.with_input(pcvl.BasicState([2, 1]))
        expected, _ = perceval_answer(processor)
        found = layer(torch.tensor([phase], **FLOAT64))
        np.testing.assert_allclose(found.detach(), [expected.get(key, 0) for key in layer.output_keys], atol=1e-12)
    slopes = [torch.autograd.functional.jacobian(layer, torch.tensor([x], **FLOAT64)) for x in (1.2, 1.4)]
    torch.testing.assert_close(*slopes)
    assert slopes[0].abs().max() > 0.01


def test_the_generator_reads_the_outcomes_with_all_photons():
    z = torch.rand(3, 4, **FLOAT64)
    options = {"kernel": "reference", **FLOAT64}
    generator = PhotonicGenerator(5, 2, noise=ALL_SOURCE_NOISE, **options)
    layer = QuantumLayer(4, 5, 2, noise=ALL_SOURCE_NOISE, **options)
    layer.weights.data = generator.weights.data[0]
    whole = layer(z)[:, [sum(key) == 2 for key in layer.output_keys]]
    torch.testing.assert_close(generator.probabilities(z)[0], whole / whole.sum(dim=1, keepdim=True))
    with pytest.warns(UserWarning, match="transmittance change nothing"):
        PhotonicGenerator(5, 2, noise={"transmittance": 0.5})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"noise": {"transmittance": 1.2}}, "transmittance must be from 0 to 1"),
        ({"noise": {"g2": float("nan")}}, "g2 must be"),
        ({"noise": {"g2": 0.6}}, "brightness times g2"),
        ({"noise": {"phase_error": 4}}, "phase_error must be"),
        ({"noise": {"loss": 0.1}}, "must be one of brightness.*'loss'"),
        ({"noise": {"brightness": "high"}}, "brightness must be a number"),
        ({"noise": 0.1}, "noise is set by name"),
        ({"trainable_noise": ["phase_error"]}, "trainable_noise.*phase_error"),
        ({"noise": {"indistinguishability": 0.9}, "output": "amplitudes"}, "indistinguishability.*no amplitudes"),
        ({"space": "dual_rail", "modes": 5}, "dual_rail needs an even number"),
        ({"space": "dual_rail", "modes": 6}, "one photon for each pair"),
    ],
)
def test_bad_values_are_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=cause):
        QuantumLayer(**{"input_size": 2, "modes": 4, "photons": 2} | options)


def test_what_cannot_fit_is_refused_before_it_is_allocated():
    with pytest.raises(MemoryError, match="GiB"):
        QuantumLayer(2, 30, 8, noise={"g2": 0.01})(torch.zeros(2))
    with pytest.raises(ValueError, match=r"kernel=cropped.*noise\.g2"):
        PhotonicGenerator(kernel="cropped", noise={"g2": 0.01})
    with pytest.raises(ValueError, match="3 of the circuit's 4 modes"):
        QuantumLayer.from_perceval(chip(), [1, 0, 1, 1], ["t"], ["x"])
