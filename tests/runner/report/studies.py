"""Simulated studies that the report's tests share."""

from benchmarks.simulated import simulated_study
from runner.support.storage import write_json

COSTS = {"reference": 3, "sequential": 30, "simd": 2, "parallel": 1.5, "tuned": 1}
HEADLINE = {"loss": "minimize", "accuracy": "maximize", "floor": None}


def kernels_by_size(costs=COSTS, sizes=14, processes=5, x="workload.depth"):
    rows = [{"workload.depth": size, "workload.kernel": kernel} for size in range(1, sizes + 1) for kernel in costs]
    return simulated_study(rows, lambda row: 1e-4 * row["workload.depth"] * costs[row["workload.kernel"]], x, processes)


def saved(folder, results):
    write_json(folder / "results.json", results)
    return folder


def trainings(losses, seconds=None, headline=HEADLINE, first_seed=0):
    """`losses` has a value for each seed, by learning rate. None is a training that diverged."""
    rows = [{"workload.rate": rate, "seed": first_seed + n} for rate, own in losses.items() for n in range(len(own))]
    study = simulated_study(rows, lambda row: (seconds or {}).get(row["workload.rate"], 1.0), "seed", processes=1)
    for case, row in zip(study["cases"], rows, strict=True):
        loss = losses[row["workload.rate"]][row["seed"] - first_seed]
        case["metrics"] = {"loss": loss, "accuracy": loss and 1 / (1 + abs(loss)), "floor": 0.01}
        case["measure"] = case["measure"] | {"once": True, "warmups": 0, "samples": 1}
        case["presentation"] = {"headline": headline}
        case["overrides"] = [f"{key}={value}" for key, value in row.items()]
        case["curves"], case["pictures"] = {}, []
    return study
