"""The other programs' side of against_cdtools.py. It runs in their interpreters, and prints its points as JSON.

After each epoch the clock stops, and the program's own model gives `√(Σ (√I − y)² / Σ y²)` over the valid pixels.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch


class Side(NamedTuple):
    epochs: Iterator[object]  # each `next` runs one
    predict: Callable[[torch.Tensor], torch.Tensor]  # the intensities of some views
    intensities: torch.Tensor
    valid: torch.Tensor


def cdtools_side(arguments: argparse.Namespace) -> Side:
    """The model and the schedule of cdtools' own example for this file, with its default loss."""
    import cdtools

    dataset = cdtools.datasets.Ptycho2DDataset.from_cxi(str(arguments.data))
    model = cdtools.models.FancyPtycho.from_dataset(
        dataset, n_modes=1, near_field=True, propagation_distance=arguments.focus_distance
    )
    adam = cdtools.reconstructors.AdamReconstructor(model, dataset)

    def epochs() -> Iterator[object]:
        yield from adam.optimize(100, lr=0.04, batch_size=10, thread=False)
        yield from adam.optimize(50, lr=0.005, batch_size=50, thread=False)

    return Side(epochs(), lambda views: model(views, dataset.translations[views]), dataset.patterns, model.mask)


def ptychi_side(arguments: argparse.Namespace) -> Side:
    """Least-squares maximum likelihood, in single precision, refining the probe."""
    from ptychi import api
    from ptychi.api.task import PtychographyTask

    scan, options = np.load(arguments.data), api.LSQMLOptions()
    options.object_options.optimizable = options.probe_options.optimizable = True
    options.probe_position_options.optimizable = False
    options.reconstructor_options.default_device = api.Devices.CPU
    options.reconstructor_options.use_double_precision_for_fft = False
    options.reconstructor_options.batch_size = arguments.batch
    positions = scan["positions"] - scan["positions"].max(axis=0) / 2
    task = PtychographyTask(
        options,
        diffraction_data=scan["amplitudes"] ** 2,
        object_data=np.ones((1, *scan["shape"] + 8), np.complex64),
        probe_data=scan["probe"].astype(np.complex64)[None],
        probe_position_y_px=positions[:, 0].astype(np.float32),
        probe_position_x_px=positions[:, 1].astype(np.float32),
        valid_pixel_mask=scan["valid"],
    )
    epochs = (task.run(1) for _ in range(arguments.epochs))
    return Side(epochs, task.reconstructor.forward_model.forward, task.dataset.patterns, task.dataset.valid_pixel_mask)


def residual(side: Side) -> float:
    misfit = energy = 0.0
    with torch.no_grad():
        for views in torch.arange(len(side.intensities)).split(20):
            measured = side.intensities[views].double().sqrt()
            misfit += float(((side.predict(views).double().sqrt() - measured) ** 2 * side.valid).sum())
            energy += float((measured**2 * side.valid).sum())
    return (misfit / energy) ** 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=["cdtools", "ptychi"])
    parser.add_argument("data", type=Path)
    for name, kind in (("threads", int), ("epochs", int), ("batch", int), ("target", float), ("focus-distance", float)):
        parser.add_argument(f"--{name}", type=kind)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    side = (cdtools_side if arguments.program == "cdtools" else ptychi_side)(arguments)
    points, seconds, began = [], 0.0, time.perf_counter()
    for _ in islice(side.epochs, arguments.epochs):
        seconds += time.perf_counter() - began
        points.append((seconds, residual(side)))
        if points[-1][1] <= arguments.target:
            break
        began = time.perf_counter()
    print("\n" + json.dumps(points))


if __name__ == "__main__":
    main()
