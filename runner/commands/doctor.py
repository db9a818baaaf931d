"""Show which backends are usable, the real limits of this machine, and how noisy it is."""

import os
import statistics
import time
from importlib.util import find_spec
from typing import Any

from omegaconf import OmegaConf

from backends import machine
from backends.base import install_line
from runner.commands.arguments import Parser
from runner.config.composer import Composer
from runner.execution.devices import probe
from runner.execution.lock import machine_turn
from runner.execution.parents import WorkerContext
from runner.report import console
from runner.report.tables.grid import Grid
from runner.study import environment
from runner.support import units

_TOOLS = {
    "MLflow": ("mlflow", "pip install mlflow"),
    "plots": ("matplotlib", "pip install matplotlib"),
    "launchers": ("submitit", install_line("launchers")),
}


def _device_fact(key: str, value: object) -> str:
    """Such as `gpu memory 78.0 GiB`."""
    if isinstance(value, int) and key.endswith("_bytes"):
        value = units.size(value)
    return f"{key.removesuffix('_bytes').replace('_', ' ')} {value}"


def _backend_row(composer: Composer, name: str) -> list[str]:
    node: Any = OmegaConf.to_container(composer.task_config((f"backend={name}",)).backend, resolve=True)
    answer = probe(node, WorkerContext({}), self_test=True)
    if answer["status"] != "ok":
        return [name, "no", answer["reason"]]
    facts = [_device_fact(key, value) for key, value in answer["device"].items() if value]
    return [name, "yes", ", ".join(facts)]


def _noise() -> float:
    """How much a fixed piece of work varies over two seconds, as a share of its time."""
    times = []
    end = time.perf_counter() + 2
    while time.perf_counter() < end:
        began = time.perf_counter()
        sum(range(500_000))
        times.append(time.perf_counter() - began)
    deciles = statistics.quantiles(times, n=10)
    return (deciles[-1] - deciles[0]) / deciles[4] / 2


def main(arguments: list[str]) -> int:
    parser = Parser("doctor", __doc__)
    parser.add_config_dir()
    composer = Composer(parser.parse_args(arguments).config_dir)
    with machine_turn(lambda: console.say("Waiting for a study's worker ...")):
        rows = [_backend_row(composer, name) for name in composer.options("backend")]
        noise = _noise()
    rows += [
        [name, "yes", ""] if find_spec(module) else [name, "no", f"Run {cure}."]
        for name, (module, cure) in _TOOLS.items()
    ]
    console.show(Grid(["backend or tool", "usable", ""], rows))
    node = environment.describe_node()
    advice = "quiet" if noise < 0.02 else "noisy; trust the ratios within a study, and use `gate` to judge a change"
    console.say(f"CPU:    {node['cpu']}, {node['usable_cores']} of {os.cpu_count()} cores usable, load {node['load']}")
    console.say(
        f"Memory: {units.size(machine.available_memory())} available, limit {units.size(machine.memory_limit())}"
    )
    console.say(f"Noise:  a fixed loop varies by ±{noise:.1%} ({advice})")
    return 0
