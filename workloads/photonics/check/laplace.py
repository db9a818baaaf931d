"""The permanents of all outcomes, by Laplace's expansion along the last column.

An outcome `s = (s₁ ≤ … ≤ sₖ)` lists the modes of `k` photons. With `Pₖ(s) = perm V[s, :k]` and `P₀ = 1`,

    Pₖ(s) = Σᵢ V[sᵢ, k] · Pₖ₋₁(s without sᵢ).

The loops go through the outcomes in lexicographic order, one row at a time, with no table of indices. If
`above[r, j]` outcomes put `r` photons into the modes above `j`, then `Σᵢ above[k + 1 - i, sᵢ]` outcomes follow `s`
(`i` from 1), and that finds each smaller outcome. `gap` is the least distance between the modes of two photons.
"""

import math

import numpy as np

from backends.jit import inline, serial
from workloads.base import Host
from workloads.photonics.circuits.description import Circuit


@inline
def _advance(s: Host, modes: int, gap: int) -> None:
    """Step to the next outcome: move the last photon that can move, and bring those after it up close."""
    i = len(s) - 1
    highest = modes - 1
    while i > 0 and s[i] == highest:
        i -= 1
        highest -= gap
    s[i] += 1
    for later in range(i + 1, len(s)):
        s[later] = s[later - 1] + gap


@inline
def _rewind(s: Host, gap: int) -> None:
    for i in range(len(s)):
        s[i] = i * gap


@inline
def _without_first(s: Host, following: int, above: Host, smaller_count: int) -> int:
    """The number of `s` without its first photon, given how many outcomes follow `s` itself."""
    return smaller_count - 1 - (following - above[len(s), np.uintp(s[0])])


@inline
def _shift(s: Host, i: int, above: Host) -> int:
    """The number of `s` without `s[i]`, less that of `s` without `s[i - 1]`."""
    photons = np.uintp(len(s) - i)  # unsigned indices spare numba its test for negative ones
    return above[photons, np.uintp(s[i])] - above[photons, np.uintp(s[i - 1])]


@serial
def _expand(s: Host, gap: int, above: Host, column: Host, smaller: Host, larger: Host) -> None:
    """Fill `larger` with `Pₖ`, from `Pₖ₋₁` in `smaller`. `s` is room for one outcome."""
    rows, count = larger.shape
    for row in range(rows):
        v = column[row]
        minors = smaller[row]
        _rewind(s, gap)
        for number in range(count):
            minor = _without_first(s, count - 1 - number, above, len(minors))
            total = v[s[0]] * minors[minor]
            for i in range(1, len(s)):
                minor += _shift(s, i, above)
                total += v[np.uintp(s[i])] * minors[np.uintp(minor)]
            larger[row, number] = total
            _advance(s, len(v), gap)


@serial
def _expand_adjoint(
    s: Host, gap: int, above: Host, column: Host, smaller: Host, grad_larger: Host, grad_smaller: Host, grad_v: Host
) -> None:
    """Each term `V·P` of a permanent with the gradient `g` adds `conj(P)·g` to V's, and `conj(V)·g` to P's."""
    rows, count = grad_larger.shape
    for row in range(rows):
        v = column[row]
        minors = smaller[row]
        _rewind(s, gap)
        for number in range(count):
            g = grad_larger[row, number]
            minor = _without_first(s, count - 1 - number, above, len(minors))
            for i in range(len(s)):
                if i > 0:
                    minor += _shift(s, i, above)
                mode = np.uintp(s[i])
                at = np.uintp(minor)
                grad_v[row, mode] += minors[at].conjugate() * g
                grad_smaller[row, at] += v[mode].conjugate() * g
            _advance(s, len(v), gap)


@serial
def _multiply_factorials(s: Host, modes: int, products: Host) -> None:
    """For each Fock outcome, the product of the factorials of its occupations."""
    _rewind(s, 0)
    for number in range(len(products)):
        product = 1.0
        occupation = 1
        for i in range(1, len(s)):
            occupation = occupation + 1 if s[i] == s[i - 1] else 1
            product *= occupation
        products[number] = product
        _advance(s, modes, 0)


class AllOutcomes:
    """An `Expansion` over a circuit's whole space."""

    def __init__(self, circuit: Circuit) -> None:
        m = circuit.modes
        n = circuit.photons
        self._gap = 0 if circuit.space == "fock" else 1

        def count(photons: int, modes: int) -> int:
            if photons == 0:
                return 1
            return math.comb(modes + photons - 1 if circuit.space == "fock" else modes, photons)

        self._sizes = [count(k, m) for k in range(n + 1)]
        self._above = np.array([[count(k, m - 1 - mode) for mode in range(m)] for k in range(n + 1)])
        self.factorials = np.ones(1)
        if circuit.space == "fock":
            self.factorials = np.empty(self._sizes[n])
            _multiply_factorials(np.empty(n, int), m, self.factorials)

    def expand(self, k: int, column: Host, smaller: Host) -> Host:
        larger = np.empty((len(column), self._sizes[k]), complex)
        _expand(np.empty(k, int), self._gap, self._above, column, smaller, larger)
        return larger

    def expand_adjoint(self, k: int, column: Host, smaller: Host, grad: Host) -> tuple[Host, Host]:
        grad_column = np.zeros_like(column)
        grad_smaller = np.zeros_like(smaller)
        _expand_adjoint(np.empty(k, int), self._gap, self._above, column, smaller, grad, grad_smaller, grad_column)
        return grad_column, grad_smaller
