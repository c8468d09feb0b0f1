from . import dnb, metrics, microscopy, operators, patches, pictures, priors, scenes
from .api.blur_background import blur_background
from .api.denoise import denoise
from .api.equalize_views import equalize_views
from .api.estimate_disparity import estimate_disparity
from .api.estimate_noise import estimate_noise
from .api.from_burst import from_burst
from .api.from_image import from_image
from .api.inpaint import inpaint
from .api.interpolate_views import interpolate_views
from .api.load import info, load
from .api.orient import orient
from .api.point_cloud import compute_point_cloud
from .api.refocus import all_in_focus, refocus
from .api.render_quilt import render_quilt
from .api.restore import restore
from .api.save import save
from .api.stereo import from_stereo, stereo_disparity
from .api.super_resolve import super_resolve
from .core.point_cloud import Camera, PointCloud
from .lenslets.decoding import calibrate_lenslets
from .lenslets.lattice import Lattice
from .noise import Noise
from .visualization.animate import animate
from .visualization.viewer import show

__all__ = [
    "Camera",
    "Lattice",
    "Noise",
    "PointCloud",
    "all_in_focus",
    "animate",
    "blur_background",
    "calibrate_lenslets",
    "compute_point_cloud",
    "denoise",
    "dnb",
    "equalize_views",
    "estimate_disparity",
    "estimate_noise",
    "from_burst",
    "from_image",
    "from_stereo",
    "info",
    "inpaint",
    "interpolate_views",
    "load",
    "metrics",
    "microscopy",
    "operators",
    "orient",
    "patches",
    "pictures",
    "priors",
    "refocus",
    "render_quilt",
    "restore",
    "save",
    "scenes",
    "show",
    "stereo_disparity",
    "super_resolve",
]
