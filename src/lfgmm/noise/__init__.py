"""Sensor noise: its model, its estimation, whitening, and the removal of pixel and row defects."""

from lfgmm.noise.model import Noise

__all__ = ["Noise"]
