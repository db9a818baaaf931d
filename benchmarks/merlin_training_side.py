"""The peer's half of training_against_merlin.py: the adversarial loop on MerLin's generator, with torch's autograd."""

import json
import sys
import time
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from merlin_side import generator


def perceptron(weights: torch.Tensor, pixels: int) -> torch.nn.Module:
    layers: list[torch.nn.Module] = []
    for inputs, units in pairwise((pixels, 64, 16, 1)):
        block, weights = weights[: (inputs + 1) * units].reshape(-1, units), weights[(inputs + 1) * units :]
        layers += [torch.nn.Linear(inputs, units), torch.nn.LeakyReLU(0.2)]
        layers[-2].load_state_dict({"weight": block[:-1].T, "bias": block[-1]})
    return torch.nn.Sequential(torch.nn.Flatten(), *layers[:-1])


def step(optimiser: torch.optim.Optimizer, loss: torch.Tensor) -> float:
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()
    return loss.item()


def train(task: dict[str, Any]) -> dict[str, Any]:
    arrays = np.load(task["input"])
    model, all_real = generator(task, arrays), torch.tensor(arrays["real"])
    discriminator = perceptron(torch.tensor(arrays["discriminator"]), all_real.shape[-1])
    for_model = torch.optim.Adam(model.parameters(), task["learning_rate"], (0.5, 0.99))
    for_discriminator = torch.optim.Adam(discriminator.parameters(), task["discriminator_rate"], (0.5, 0.99))

    def judged(images: torch.Tensor, label: float) -> torch.Tensor:
        logits = discriminator(images)
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))

    times, losses = [], []
    all_noise, all_latents = torch.tensor(arrays["noise"]), torch.tensor(arrays["latents"])
    for real, noise, (first, *others) in zip(all_real, all_noise, all_latents, strict=True):
        began = time.perf_counter()
        with torch.no_grad():
            real, fake = (torch.cat([real, model(first).flatten(1)]) + noise).chunk(2)
        discriminator_loss = step(for_discriminator, judged(real, 0.9) + judged(fake, 0))
        generator_loss = np.mean([step(for_model, judged(model(latent), 0.9)) for latent in others])
        times.append(time.perf_counter() - began)
        losses.append([generator_loss, discriminator_loss])
    return {"seconds": min(times), "losses": losses}


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    torch.set_num_threads(given["threads"])
    print(json.dumps(train(given)))
