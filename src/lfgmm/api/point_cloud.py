"""The public `compute_point_cloud`."""

import os
from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.disparity import select_source_window
from lfgmm.core.arrays import as_ndarray
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_light_field, check_parallax, read_view
from lfgmm.core.point_cloud import Camera, PointCloud
from lfgmm.core.types import Sliceable
from lfgmm.core.validation import check_finite
from lfgmm.execution.executor import TileExecutor
from lfgmm.io.camera import read_camera
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import PathLike
from lfgmm.loading import open_light_field
from lfgmm.stereo.unprojection import unproject_view


def compute_point_cloud(
    lf: Sliceable | PathLike,
    disparity: ArrayLike | None = None,
    *,
    camera: Camera | PathLike | None = None,
    min_confidence: float = 0.0,
    invert: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> PointCloud:
    """Turn each pixel of the reference view into a coloured point in space.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel]), or path
        The light field. A path is loaded, with the camera of its ``parameters.cfg`` if it has one.
    disparity : array, (y, x), optional
        By default that of `estimate_disparity`. NaN marks pixels to omit.
    camera : Camera or path, optional
        Makes the points metric. A path is a ``parameters.cfg`` or its directory, and gives metres.
        Without a camera, the points lie around depth 1 with a nominal relief.
    min_confidence : float
        Omit points of lower confidence; 0.1 removes most of those between two surfaces.
    invert, workers, executor, progress
        As for `estimate_disparity`.

    Returns
    -------
    PointCloud
        For ``lfgmm.save("scene.ply", cloud)``. Points at or beyond infinity are omitted.

    Examples
    --------
    >>> import lfgmm
    >>> scene = lfgmm.scenes.render(size=(32, 32), rng=0)
    >>> camera = lfgmm.Camera(focal_length=500, baseline=0.01, focus_distance=2)
    >>> lfgmm.compute_point_cloud(scene.views, scene.disparity[2, 2], camera=camera).points.shape
    (1024, 3)
    """
    tile_executor = TileExecutor(workers, executor, progress)
    if not 0 <= min_confidence <= 1:
        raise ParameterError(
            Parameter("min_confidence"), f" must be from 0 to 1, got {min_confidence!r}"
        )
    if disparity is not None and (invert or min_confidence):
        name = "invert" if invert else "min_confidence"
        raise ParameterError(Parameter(name), " does not apply to a given ", Parameter("disparity"))
    path = lf if isinstance(lf, (str, os.PathLike)) else None
    if path is not None:
        with open_light_field(path, LoadOptions()) as record:
            lf = record.read_float_pixels()
    views = select_source_window(as_light_field(lf))
    size = views.shape[2:4]
    if camera is None and path is not None:
        camera = read_camera(path, size)
    elif not isinstance(camera, Camera | None):
        camera = _require_camera(camera, size)
    image = check_finite(read_view(views, np.array(views.shape[:2]) // 2))
    if disparity is None:
        check_parallax(views.shape[:2])
        values, confidence = SceneAnalysis(views, tile_executor, invert).estimate
    else:
        values = as_ndarray(disparity).astype(np.float32)
        confidence = np.ones(size, np.float32)
        if values.shape != size:
            raise ValueError(f"disparity must have the views' shape {size}, got {values.shape}")
    return unproject_view(image, values, confidence, confidence >= min_confidence, camera)


def _require_camera(path: PathLike, size: tuple[int, ...]) -> Camera:
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"camera must be a lfgmm.Camera or a path, got {type(path).__name__}")
    if (camera := read_camera(path, size)) is None:
        raise ValueError(f"camera='{path}' states no camera; pass a parameters.cfg or a Camera")
    return camera
