"""The simulator of a real device: a noisy source, loss, detectors and a selection.

A photon that enters mode `k` leaves as the column `v = U[:, k]`. A **good** photon interferes with the other good ones,
so it multiplies their amplitudes by `v`, as in SLOS. A **bad** one goes alone, so it convolves (`⊛`) the others'
probabilities with `|v|²`. A nominal photon is `a` good and `b` bad ones with the chance `c[a, b]`. With the amplitudes
`A` of the good photons so far, the probabilities are a recursion over the nominal photons:

    Rₖ(A) = Σ c[a, b]·(|v|² ⊛)ᵇ Rₖ₊₁(vᵃ·A),    Rₙ(A) = |A|²·Πⱼ sⱼ!

Loss is the same in all modes, so it may act before the circuit, as a part of `c`, or behind it. There it is cheaper,
since it goes down one level at a time, and level `k` then gets a binomial weight:

    Pₖ₋₁(s) = Σⱼ (sⱼ + 1) / k · Pₖ(s + j)

source.py has the chances, and plan.py turns the recursion into a list of five kinds of steps over the tables of
tables.py. lanes.py runs those with the CPU kernels of kernels.py, and arrays.py as plain array code.
simulator.py joins them to the optics, and phase_noise.py wraps any simulator in noisy phase shifters.
"""
