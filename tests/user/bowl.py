"""A workload whose best values are known."""

import math
import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar


@dataclass
class Bowl:
    """loss = (x − 2)² + (log₁₀ rate + 2)² + (depth − 2)², plus a little noise from the seed.

    It notes each call in `calls.log`. While a file `kill_at` holds the number of a call, that one kills the runner.
    """

    x: float = 2
    rate: float = 0.01
    depth: int = 2
    act: str = "good"

    presentation: ClassVar = {"measure": "once", "headline": {"loss": "minimize"}}

    def __post_init__(self):
        if self.rate <= 0 or self.depth == 13:
            raise ValueError("rate must be above 0" if self.rate <= 0 else "depth must not be 13")

    def prepare(self, backend, rng):
        noise = rng.uniform(0, 0.001)

        def trial(phase):
            calls, fuse = Path("calls.log"), Path("kill_at")
            if fuse.exists() and calls.exists() and len(calls.read_text().splitlines()) + 1 == int(fuse.read_text()):
                fuse.unlink()
                os.kill(int(Path("runner.pid").read_text()), signal.SIGKILL)
                signal.pause()
            with calls.open("a") as log:
                print(self.x, self.rate, self.depth, self.act, noise, file=log)
            if self.act == "raises" or self.x < -4:
                raise ArithmeticError("diverged")
            loss = (self.x - 2) ** 2 + (math.log10(self.rate) + 2) ** 2 + (self.depth - 2) ** 2 + noise
            return {"loss": {"nan": math.nan, "wrong": -1}.get(self.act, loss)}

        return trial

    def check(self, outputs):
        return not outputs["loss"] < 0

    def metrics(self, outputs):
        return {"loss": float(outputs["loss"]), "gain": -float(outputs["loss"])}


@dataclass
class Choosy:
    """Runs only on the backends whose class names hold `needs`."""

    needs: str = "FFTW"
    arguments: dict | None = None

    presentation: ClassVar = {"measure": "once", "backends": ["refusing", "numpy", "fftw"]}

    def unsupported(self, backend):
        return None if self.needs in type(backend).__name__ else f"it needs {self.needs}"

    def prepare(self, backend, rng):
        return lambda phase: None
