"""How fast the machine itself runs while a case is sampled, for `compare` to allow for."""

from statistics import median
from time import perf_counter

_ROUNDS = 2000  # about 0.1 ms. Changing the loop would make stored paces incomparable.
_SHARE = 0.03  # of a sample's time that its loops may take
_MOST_LOOPS = 30


def _loop() -> float:
    total = 0
    began = perf_counter()
    for number in range(_ROUNDS):
        total += number * number
    return perf_counter() - began


class Pace:
    """Times a fixed loop between samples. A lower clock or a neighbour on the core slows it as it slows them."""

    def __init__(self, sample_seconds: float) -> None:
        self._loops = min(max(int(_SHARE * sample_seconds / _loop()), 1), _MOST_LOOPS)
        self._times: list[float] = []

    def take(self) -> None:
        self._times += [_loop() for _ in range(self._loops)]

    def seconds(self) -> float:
        return median(self._times)
