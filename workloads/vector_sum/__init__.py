"""Summing a long vector, in every way that a CPU or GPU offers."""

from workloads.vector_sum.workload import VectorSum

__all__ = ["VectorSum"]
