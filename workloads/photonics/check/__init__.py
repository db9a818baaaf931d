"""The checks of the photonic workloads, and the plain float64 simulator (the oracle) that they rest on.

Nothing here uses code that is timed. The order of the outcomes, their factorials, the readout, the image and Adam's
step are all worked out again from their definitions, on purpose. Only the problem's statement is shared: the `Circuit`
and its layers.
"""
