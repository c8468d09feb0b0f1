"""A coloured point cloud, and the camera that makes it metric."""

import math
from dataclasses import dataclass, field

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array


@dataclass(frozen=True)
class Camera:
    """A grid of pinhole cameras, whose disparity is ``f * b * (1 / z - 1 / focus_distance)``.

    Attributes
    ----------
    focal_length : float
        f, in pixels.
    baseline : float
        b, the distance between adjacent views. Its unit becomes that of the points.
    focus_distance : float
        The depth of zero disparity; infinite for parallel cameras.
    principal_point : (float, float), optional
        The pixel (y, x) on the reference view's optical axis; by default its centre.
    """

    focal_length: float
    baseline: float
    focus_distance: float = math.inf
    principal_point: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for name in ("focal_length", "baseline", "focus_distance"):
            value = getattr(self, name)
            if not (value > 0 and (math.isfinite(value) or name == "focus_distance")):
                raise ParameterError(Parameter(name), f" must be a positive number, got {value!r}")
        point = self.principal_point
        if point is not None and (len(point) != 2 or not all(map(math.isfinite, point))):
            raise ValueError(f"principal_point must be a pixel (y, x), got {point!r}")


@dataclass(frozen=True, eq=False)
class PointCloud:
    """The points of a reference view, in row-major order. `lfgmm.save` writes it to a .ply file.

    Attributes
    ----------
    points : float32 array, (point, 3)
        x to the right, y down, and z, the depth, away from the camera.
    colours : uint8 array, (point, 3)
    confidence : float32 array, (point,)
        From 0 to 1; it is 1 where the disparity was given.
    pixels : int array, (point, 2)
        The (y, x) of each point in the reference view.
    camera : Camera or None
        None if the scale and the depth of relief are nominal.
    """

    points: Array = field(repr=False)
    colours: Array = field(repr=False)
    confidence: Array = field(repr=False)
    pixels: Array = field(repr=False)
    camera: Camera | None

    def __len__(self) -> int:
        return len(self.points)
