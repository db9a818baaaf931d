"""Released programs import this name from here, for `QuantumLayer.from_reading`."""

from workloads.photonics.circuits.perceval_reader import read_perceval

__all__ = ["read_perceval"]
