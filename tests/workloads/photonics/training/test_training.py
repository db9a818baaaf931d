"""Training learns, takes the steps that torch would, and scores as scikit-image does."""

import tracemalloc
from contextlib import nullcontext
from itertools import combinations, product

import numpy as np
import pytest
from helpers import QUIET, assert_close, cpu_backend, needs_torch, run_checked
from hypothesis import given
from hypothesis import strategies as st

from workloads import Conflict, run_once
from workloads.photonics.training import QGANTraining, data, run, scores

LOSSES = pytest.mark.parametrize("loss", ["adversarial", "energy"])


class Curves(dict):
    def __call__(self, name):
        return nullcontext()

    def log(self, name, value, step=None):
        self.setdefault(name, {})[step] = value


@pytest.fixture
def few_samples(monkeypatch):
    monkeypatch.setattr(run, "SAMPLES", 10)


@LOSSES
@pytest.mark.slow
def test_the_defaults_learn_a_zero(loss, monkeypatch):
    monkeypatch.setattr(run, "STRETCHES", 2)
    workload, curves = QGANTraining(loss=loss), Curves()
    trial = workload.prepare(cpu_backend(threads=1), np.random.default_rng(0))
    metrics = workload.metrics(trial(curves), trial)
    assert (metrics["real_ssim"], metrics["real_diversity"]) == pytest.approx((0.778, 0.222), abs=1e-3)
    # An adversarial run is chaotic, so another CPU's rounding acts as another seed.
    assert curves["ssim"][0] < 0.2 < 0.65 < curves["ssim"][1500] == metrics["ssim"]
    assert list(curves["generator_loss"]) == [750, 1500]
    if loss == "energy":
        assert metrics["ssim"] == pytest.approx(metrics["real_ssim"], abs=0.02)
        assert metrics["diversity"] == pytest.approx(metrics["real_diversity"], abs=0.04)


@pytest.mark.parametrize(
    ("backend", "fields"),
    [
        ("numpy", {"kernel": "cropped", "decay": 1.0}),
        ("numpy", {"loss": "energy", "space": "unbunched", "modes": 6, "heads": 2, "batch": 3, "decay": 0.0}),
        pytest.param("torch", {}, marks=needs_torch),
        pytest.param("torch", {"loss": "energy", "batch": 5, "kernel": "reference"}, marks=needs_torch),
    ],
)
def test_backends_and_kernels_take_the_same_steps_on_every_call(backend, fields, few_samples):
    fields = fields | {"iterations": 3, "dtype": "float64"}
    outputs, trial = run_checked(QGANTraining(**fields), cpu_backend(backend, 1))
    again, expected = trial(Curves()), run_once(QGANTraining(**fields | {"kernel": "reference"}), cpu_backend())
    for name, value in outputs.items():
        assert np.array_equal(again[name], value)
        assert_close(value, expected[name], 1e-6)


@needs_torch
@LOSSES
def test_the_public_module_with_autograd_takes_the_same_steps(loss, few_samples):
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits, leaky_relu

    from workloads.photonics.nn import PhotonicGenerator

    workload = QGANTraining(loss=loss, iterations=4, batch=4, dtype="float64")
    trainer = workload.prepare(cpu_backend(threads=1), np.random.default_rng(0)).trainer
    trainer.restart(np.random.default_rng(1))
    module = PhotonicGenerator(8, 3, heads=4, latent_dim=8, depth=workload.depth, image_shape=8, dtype=torch.float64)
    module.load_state_dict({"weights": torch.tensor(trainer.generator.weights)})
    adam = torch.optim.Adam(module.parameters(), betas=(0.5, 0.99) if loss == "adversarial" else (0.9, 0.999))
    if loss == "adversarial":
        flat = torch.tensor(trainer.discriminator.weights, requires_grad=True)
        discriminator_adam = torch.optim.Adam([flat], 2e-4, (0.5, 0.99))

    def judged(images, label):
        first, second, last = (
            part.view(-1, n) for part, n in zip(flat.split([4160, 1040, 17]), (64, 16, 1), strict=True)
        )
        hidden = leaky_relu(leaky_relu(images.flatten(1) @ first[:-1] + first[-1], 0.2) @ second[:-1] + second[-1], 0.2)
        return binary_cross_entropy_with_logits(hidden @ last[:-1] + last[-1], torch.full((4, 1), label, dtype=float))

    def step(optimiser, value):
        optimiser.zero_grad()
        value.backward()
        optimiser.step()

    for iteration, share in enumerate([1, 1, 1, 0.5]):
        trainer.iterate(iteration)
        real, latents = torch.tensor(trainer.real), torch.tensor(trainer.latents)
        adam.param_groups[0]["lr"] = share * workload.learning_rate
        if loss == "energy":
            images = module(latents[0]).flatten(1)
            step(adam, 2 * torch.cdist(images, real).mean() - torch.pdist(images).mean())
            continue
        real, fake = (torch.cat([real, module(latents[0]).detach().flatten(1)]) + torch.tensor(trainer.noise)).chunk(2)
        step(discriminator_adam, judged(real, 0.9) + judged(fake, 0))
        assert_close(trainer.discriminator.weights, flat.detach().numpy(), 1e-9)
        for latent in latents[1:]:
            step(adam, judged(module(latent), 0.9))
    # Adam magnifies the rounding in the gradients of the last phases, which have no effect on any image.
    assert_close(trainer.generator.weights, module.weights.detach().numpy(), 1e-7)
    assert_close(trainer.generator.sample(trainer.latents[0]), module(latents[0]).detach().numpy(), 1e-8)


@given(st.sampled_from([1, 3]), st.integers(3, 11), st.integers(3, 11))
def test_the_scores_follow_scikit_image_and_the_definition(channels, height, width):
    ssim = pytest.importorskip("skimage.metrics").structural_similarity
    images, real, held_out = np.random.default_rng(height).random((3, 3, channels, height, width)) ** 3
    window = {} if min(height, width) >= 7 else {"win_size": 3 if min(height, width) < 5 else 5}

    def similarity(pairs):
        return np.mean([ssim(x, y, data_range=1, channel_axis=0, **window) for x, y in pairs])

    def distance(pairs):
        return np.mean([np.linalg.norm(x - y) for x, y in pairs])

    within = distance(combinations(images, 2)) + distance(combinations(held_out, 2))
    energy = 2 * distance(product(images, held_out)) - within
    expected = (similarity(product(images, real)), 1 - similarity(combinations(images, 2)), energy)
    assert scores.score(images, data.RealImages(None, held_out, real)) == pytest.approx(expected, abs=1e-9)


def test_training_never_sees_the_held_out_images():
    trial = QGANTraining(loss="energy").prepare(cpu_backend(threads=1), np.random.default_rng(0))
    seen = set()
    for iteration in range(30):
        trial.trainer.iterate(iteration)
        seen |= {image.tobytes() for image in trial.trainer.real}
    held_out = {image.tobytes() for image in trial.real.held_out}
    assert (len(seen), len(held_out), len(seen | held_out), len(trial.real.scored)) == (134, 44, 178, 178)


def test_unset_fields_follow_the_loss():
    def settled(**fields):
        workload = QGANTraining(**fields)
        return workload.batch, workload.learning_rate, workload.latent_scale, workload.depth, workload.latent_dim

    assert settled() == (4, 4e-3, 0.5, 1, 8)
    assert settled(loss="energy") == (64, 1e-2, 0.5, 2, 8)
    assert settled(loss="energy", batch=8, modes=6) == (8, 1e-2, 0.5, 2, 6)


@pytest.mark.parametrize(
    ("fields", "error", "cause"),
    [
        ({"digit": 10}, ValueError, "digit must be from 0 to 9"),
        ({"loss": "hinge"}, ValueError, "one of adversarial, energy"),
        ({"iterations": 0}, ValueError, "iterations must be at least 1"),
        ({"decay": 2}, ValueError, "decay must be from 0 to 1"),
        ({"loss": "energy", "batch": 1}, Conflict, "Raise batch"),
        ({"heads": 3}, Conflict, "Use heads=1, 2, 4"),
        ({"image_shape": "3x8x8"}, Conflict, "Use image_shape=1x8x8"),
        ({"image_shape": 2}, Conflict, "too small"),
    ],
)
def test_bad_fields_are_named(fields, error, cause):
    with pytest.raises(error, match=cause):
        QGANTraining(**fields)


def test_it_says_how_to_install_the_digits(monkeypatch):
    assert QGANTraining().unsupported() is None
    monkeypatch.setattr("workloads.photonics.training.workload.find_spec", lambda name: None)
    assert "pip install scikit-learn" in QGANTraining().unsupported()


@pytest.mark.slow
def test_a_study_trains_once_and_keeps_curves_scores_and_a_picture(shell, study):
    quiet = [word for word in QUIET if not word.startswith("measure")]
    (case,) = study(*quiet, "workload=qgan_training", "workload.iterations=4", "save_outputs=true")["cases"]
    assert (case["status"], case["verified"], list(case["phases"])) == ("ok", True, ["train"])
    assert case["params"]["workload.batch"] == 4
    assert set(case["curves"]) == {"ssim", "diversity", "energy_distance", "generator_loss", "discriminator_loss"}
    assert case["curves"]["ssim"][-1] == pytest.approx(case["metrics"]["ssim"])
    assert len(case["pictures"]) == 1
    (saved,) = (shell.folder / "study").rglob("outputs.npz")
    assert np.load(saved)["images"].shape == (256, 1, 8, 8)


@pytest.mark.parametrize("fields", [{"loss": "energy", "batch": 300}, {"modes": 14, "photons": 6}])
def test_the_memory_estimate_is_near_what_a_run_allocates(fields, few_samples):
    workload, backend = QGANTraining(iterations=2, **fields), cpu_backend(threads=1)
    run_once(QGANTraining(iterations=1), backend)  # loads the kernels and the libraries
    tracemalloc.start()
    run_once(workload, backend)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.7 < peak / workload.memory_estimate(backend) < 1.2
