"""What every task needs to know about a light field."""

from lfgmm.analysis.scene import SceneAnalysis

__all__ = ["SceneAnalysis"]
