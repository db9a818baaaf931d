"""The training's check must fail on any spoilt output, and on a fault in any part of a step."""

import numpy as np
import pytest
from helpers import cpu_backend, run_checked

from workloads.photonics import adam
from workloads.photonics.check.losses import KINKS, check_loss, cross_entropy
from workloads.photonics.readout import images
from workloads.photonics.training import QGANTraining, discriminator, energy, generator, run, scores, trainers


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr(run, "SAMPLES", 10)


def small(loss):
    return QGANTraining(loss=loss, iterations=4, batch=4)


@pytest.mark.parametrize("loss", ["adversarial", "energy"])
def test_each_spoilt_output_is_caught(loss):
    workload, backend = small(loss), cpu_backend(threads=1)
    outputs, trial = run_checked(workload, backend)
    for name, sound in outputs.items():
        for change in (0.01, np.nan):
            spoilt = sound.copy()
            spoilt.reshape(-1)[sound.size // 2] += change
            with pytest.raises(AssertionError, match=name):
                workload.check(outputs | {name: spoilt}, trial, backend)
        with pytest.raises(AssertionError, match=f"{name}: its shape"):
            workload.check(outputs | {name: sound[None]}, trial, backend)


def altered(owner, name, change):
    """The function's result goes through `change`."""
    sound = getattr(owner, name)
    return owner, name, lambda *arguments: change(sound(*arguments))


def steeper(result):
    return result[0], result[1] * 1.01


def with_one_entry_lost(grad):
    grad.reshape(-1)[np.argsort(np.abs(grad), axis=None)[-20]] = 0
    return grad


def skip_the_middle(self, iteration, sound=trainers.Trainer.iterate):
    return sound(self, iteration) if self.audit or iteration == 0 else (0.0,) * len(self.loss_names)


def constant_rate(self, grad, sound=adam.Adam.step):
    self.learning_rate = 0.01
    sound(self, grad)


FAULTS = {
    "label": ("adversarial", (trainers, "REAL_LABEL", 0.91), "discriminator's loss"),
    "leak": ("adversarial", (discriminator, "LEAK", 0.21), "discriminator's loss"),
    "weight slope": ("adversarial", altered(discriminator.Discriminator, "weight_gradient", steeper), "discriminator"),
    "image slope": ("adversarial", altered(discriminator.Discriminator, "image_gradient", steeper), "generator's loss"),
    "two steps": ("adversarial", (trainers.AdversarialTrainer, "passes", 3), "steps"),
    "betas": ("adversarial", (trainers.AdversarialTrainer, "betas", (0.5, 0.999)), "Adam"),
    "idle Adam": ("adversarial", (adam.FusedAdam, "_move", lambda *_: None), "Adam"),
    "skipped iterations": ("adversarial", (trainers.Trainer, "iterate", skip_the_middle), "Adam"),
    "no decay": ("energy", (adam.Adam, "step", constant_rate), "Adam's weights"),
    "energy slope": ("energy", altered(energy.EnergyLoss, "__call__", steeper), "generator's loss's gradient"),
    "energy value": ("energy", altered(trainers, "spread", lambda value: value * 1.01), "generator's loss"),
    "image adjoint": ("energy", altered(images.FusedPainter, "adjoint", lambda g: g * 1.01), "for the weights"),
    "one weight": ("energy", altered(generator.Generator, "backward", with_one_entry_lost), "for the weights"),
    "images": ("energy", altered(images.FusedPainter, "paint", lambda x: x * 0.99), "images"),
    "samples": ("energy", altered(generator.Generator, "sample", lambda x: x[::-1]), "images"),
    "SSIM's constant": ("energy", (scores, "_C2", 0.04**2), "ssim"),
    "SSIM's window": ("energy", (scores, "WINDOW", 5), "ssim"),
    "real scores": ("energy", altered(run, "score_real", lambda s: s._replace(diversity=0.2)), "real_diversity"),
}


@pytest.mark.parametrize(("loss", "patch", "named"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_caught(loss, patch, named, monkeypatch):
    monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=named):
        run_checked(small(loss), cpu_backend(threads=1))


@pytest.mark.parametrize("side", [1e-7, -1e-7])
def test_a_unit_at_its_kink_may_fall_on_either_side(side):
    rng, network = np.random.default_rng(0), discriminator.Discriminator(9, "float64", cpu_backend())
    x, weights = rng.random((1, 9)), discriminator.draw_weights(9, rng)
    bias = 9 * 64
    weights[bias] = -x[0] @ weights[:bias:64] + side
    network.weights[...] = weights
    network.weights[bias] -= 2 * side
    loss, grad = network.image_gradient(x, np.array([[0.9]]), 1)
    variants = [lambda images, kink=kink: cross_entropy(weights, images, 0.9, kink) for kink in KINKS]
    assert check_loss("loss", variants, x, loss, grad.astype("float32")) < 1e-5
    with pytest.raises(AssertionError, match="gradient"):
        check_loss("loss", variants[:1], x, loss, grad.astype("float32"))
