"""Training the photonic generator on small images, in array code with written-out gradients."""

from workloads.photonics.training.workload import QGANTraining

__all__ = ["QGANTraining"]
