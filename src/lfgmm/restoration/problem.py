"""The argument that all solvers of y = Hx + n take."""

from collections.abc import Callable
from dataclasses import dataclass

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.types import Array, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.tiling import Selection
from lfgmm.networks.network import Network
from lfgmm.noise import Noise
from lfgmm.operators import Operator
from lfgmm.priors.disparity import DisparityPrior

type Prior = DisparityPrior | Network


@dataclass(frozen=True)
class IterationOptions:
    """The `iterations=`, `strength=` and `callback=` arguments of `restore`."""

    iteration_count: int | None = None
    strength: float = 1.0
    callback: Callable[[Array], object] | None = None

    def report_estimate(self, estimate: Array) -> None:
        """Pass a copy of `estimate` (row, column, y, x, channel) to the callback, if any."""
        if self.callback is not None:
            self.callback(estimate.copy())


@dataclass(frozen=True)
class InverseProblem[OperatorType: Operator]:
    """The validated arguments of one public call. A solver writes x into `out`.

    Attributes
    ----------
    observed : sliceable array
        y, of the operator's ``output_shape``.
    operator : Operator
        H.
    sigma : float, Noise or None
        The caller's description of n.
    prior : DisparityPrior, Network or None
        The caller's prior, of a type that the method accepts.
    out : sliceable array of floats
    executor : TileExecutor
    selection : Selection or None
        The views that `out` holds, if not all.
    statistics : SceneAnalysis or None
        Those of `observed`, if the caller has computed them.
    initial : sliceable array or None
        The caller's initial estimate of x.
    options : IterationOptions
    """

    observed: Sliceable
    operator: OperatorType
    sigma: float | Noise | None
    prior: Prior | None
    out: Sliceable
    executor: TileExecutor
    selection: Selection | None = None
    statistics: SceneAnalysis | None = None
    initial: Sliceable | None = None
    options: IterationOptions = IterationOptions()
