"""Saves a release's photonic modules, whole and as weights, with their outputs.

Run it in a checkout of that release: `PYTHONPATH=. python make.py COMMIT.pt`. The tests take `MAKERS` from here.
"""

import sys

import torch

from workloads.photonics.nn import InterferometerBank, PhotonicGenerator, QuantumLayer


def from_perceval(trainable=("t",), inputs=("x",), **options):
    import perceval as pcvl

    circuit = pcvl.Circuit(3) // pcvl.Unitary.fourier(3)
    for number in (1, 2, 10):
        circuit //= pcvl.BS.H(pcvl.P(f"t{number}")) // (1, pcvl.PS(pcvl.P(f"x{number}")))
        circuit //= (1, pcvl.BS())
    return QuantumLayer.from_perceval(circuit, [1, 1, 0], trainable, inputs, **options)


MAKERS = {
    "layer": lambda: QuantumLayer(3, 4, 2),
    "unbunched reference": lambda: QuantumLayer(3, 5, 3, space="unbunched", depth=2, kernel="reference"),
    "generator": lambda: PhotonicGenerator(4, 2, heads=2, latent_dim=3),
    "cropped": lambda: PhotonicGenerator(4, 3, heads=2, latent_dim=3, kernel="cropped"),
    "bank": lambda: InterferometerBank(4, 2, batch=4),
}
if hasattr(QuantumLayer, "from_perceval"):  # the first release had none of these
    MAKERS |= {
        "blocks": lambda: QuantumLayer(3, 4, 2, output_size=4),
        "clicks, modulo": lambda: QuantumLayer(3, 4, 3, output="clicks", output_size=3, grouping="modulo"),
        "occupations": lambda: from_perceval(output="occupations"),
        "amplitudes": lambda: from_perceval(output="amplitudes", space="unbunched"),
        "weights by name": lambda: from_perceval(trainable=["t1", "t2", "t10"]),
        "inputs by name": lambda: from_perceval(inputs=["x1", "x2", "x10"]),
    }


def sample(make):
    module = make().double()
    arguments = () if isinstance(module, InterferometerBank) else (torch.randn(4, 3, dtype=torch.float64),)
    return {
        "module": module,
        "weights": module.state_dict(),
        "arguments": arguments,
        "output": module(*arguments).detach(),
        "keys": getattr(module, "output_keys", None),
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.save({name: sample(make) for name, make in MAKERS.items()}, sys.argv[1])
