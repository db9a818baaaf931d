"""Sampling a limited number of shots from probabilities, with torch's generator."""

import torch
from torch.nn.functional import pad

from workloads.photonics.readout.chain import require_count


@torch.no_grad()
def sample_frequencies(probabilities: torch.Tensor, shots: int) -> torch.Tensor:
    """A multinomial draw, divided by `shots`.

    The outcomes are the leaves of a binary tree. From the root down, a binomial draw shares each node's shots between
    its two halves, so many shots cost no more than few.
    """
    outcomes = probabilities.shape[-1]
    leaves = 2 ** (outcomes - 1).bit_length()
    tree = [pad(probabilities.double(), (0, leaves - outcomes))]
    while tree[-1].shape[-1] > 1:
        tree.append(tree[-1].unflatten(-1, (-1, 2)).sum(dim=-1))
    wholes = tree.pop()
    counts = (wholes > 0).double() * shots
    for halves in reversed(tree):
        left_share = (halves[..., ::2] / wholes).nan_to_num(0.0)
        left = torch.distributions.Binomial(counts, left_share, validate_args=False).sample()
        counts = torch.stack([left, counts - left], dim=-1).flatten(-2)
        wholes = halves
    return (counts[..., :outcomes] / shots).to(probabilities.dtype)


def with_shots(probabilities: torch.Tensor, shots: int) -> torch.Tensor:
    """Sampled frequencies, with the gradient of their expectation."""
    frequencies = sample_frequencies(probabilities.detach(), require_count("shots", shots))
    return frequencies + (probabilities - probabilities.detach())
