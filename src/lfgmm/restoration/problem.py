"""The argument that all solvers of y = Hx + n take."""

from dataclasses import dataclass

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.types import Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.tiling import Selection
from lfgmm.networks.network import Network
from lfgmm.noise import Noise
from lfgmm.operators import Operator
from lfgmm.priors.disparity import DisparityPrior

type Prior = DisparityPrior | Network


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
    """

    observed: Sliceable
    operator: OperatorType
    sigma: float | Noise | None
    prior: Prior | None
    out: Sliceable
    executor: TileExecutor
    selection: Selection | None = None
    statistics: SceneAnalysis | None = None
