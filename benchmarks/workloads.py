"""The inputs and the calls that `speed.py` times.

Only public names are used, and they are resolved late, so that an older checkout can run the cases.
"""

import inspect
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
import tifffile

import lfgmm

SIZES = {
    "small": (5, 5, 256, 256),
    "medium": (5, 5, 512, 512),
    "large": (14, 14, 376, 541),  # a Lytro Illum's
}
CACHE_DIRECTORY = Path(__file__).resolve().parent / ".benchmark_cache"
PSF = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
OPTICS = {
    "magnification": 60,
    "numerical_aperture": 1.2,
    "refractive_index": 1.35,
    "wavelength": 0.593,
    "lenslet_pitch": 100,
    "lenslet_focal_length": 2500,
}
DEPTHS = np.arange(-5, 6)  # micrometres
MAX_LENSLET_COUNT = 146  # along each axis of a microscope's frame: 2044 pixels at 14x14 views


def load_light_field(size: str) -> np.ndarray:
    """Return a noisy 8-bit rendering, which is cached on disk."""
    path = CACHE_DIRECTORY / f"{size}.npy"
    if not path.exists():
        views = lfgmm.scenes.render(SIZES[size][:2], SIZES[size][2:], gloss=0.03, rng=11).views
        views += np.random.default_rng(0).standard_normal(views.shape, np.float32) * 0.03
        lfgmm.save(path, views, bit_depth=8)
    return np.load(path, mmap_mode="r")


def get_reference_view(lf):
    """Return the reference view."""
    return lf[len(lf) // 2, lf.shape[1] // 2]


def get_stereo_pair(lf):
    """Return the first and the last view of the central row."""
    return lf[len(lf) // 2, 0], lf[len(lf) // 2, -1]


def get_corner_views(lf):
    """Return the four corner views."""
    return lf[:: len(lf) - 1, :: lf.shape[1] - 1]


def get_microscope_views(lf):
    """Return one channel of a region that a microscope's sensor could hold."""
    return lf[:, :, :MAX_LENSLET_COUNT, :MAX_LENSLET_COUNT, 1]


def create_flat_field(lf):
    """Create the flat field of a square lenslet array, with a lenslet for each view pixel."""
    rows, columns, height, width = lf.shape[:4]
    profiles = (np.sin(np.pi * (np.arange(length) + 0.5) / length) for length in (rows, columns))
    return np.tile(np.outer(*profiles), (height, width)).astype(np.float32)


def create_random_mask(lf):
    """Mark half of the pixels as missing."""
    return np.random.default_rng(0).integers(0, 2, lf.shape[:4], bool)


def observe(lf, operator_name, parameter):
    """Return the observation of `lf` through an operator, and that operator."""
    operator = getattr(lfgmm.operators, operator_name)(lf.shape, parameter)
    return operator.forward(lf), operator


def create_codes(lf):
    """Create five random aperture codes."""
    codes = np.random.default_rng(0).integers(0, 2, (5, *lf.shape[:2]))
    return codes / codes[0].sum()


def write_file(name, lf):
    """Write a file for a reader to be timed on, and return its name."""
    lfgmm.save(name, lf, overwrite=True)
    return name


def create_call(name, lf, workers):
    """Prepare the arguments of the case `name`, and return the call to time."""
    function = attrgetter(name.split(",")[0])(lfgmm)
    create_arguments, options = FUNCTIONS[name]
    if workers and "workers" in inspect.signature(function).parameters:
        options = options | {"workers": workers}
    return partial(function, *create_arguments(lf), **options)


def define_case(create_arguments=lambda lf: [lf], **options):
    """Define a case by a function from a light field to its positional arguments, and keywords."""
    return create_arguments, options


# A name is that of a function of lfgmm, and after a comma that of a variant.
FUNCTIONS = {
    "denoise": define_case(),
    "denoise, subspace": define_case(method="subspace"),
    "estimate_noise": define_case(),
    "super_resolve": define_case(),
    "super_resolve, one view": define_case(views=1),
    "inpaint": define_case(lambda lf: [lf, create_random_mask(lf)]),
    "restore, blur": define_case(lambda lf: [lf, lfgmm.operators.Blur(lf.shape, PSF)]),
    "restore, coded aperture": define_case(
        lambda lf: observe(lf, "CodedAperture", create_codes(lf)), sigma=1 / 255
    ),
    "restore, focal stack": define_case(
        lambda lf: observe(lf, "FocalStack", np.linspace(-1, 1, 5)), sigma=1 / 255
    ),
    "estimate_disparity": define_case(),
    "compute_point_cloud": define_case(),
    "refocus": define_case(disparity=0.3),
    "refocus, 30 planes": define_case(disparity=np.linspace(-0.5, 0.5, 30)),
    "all_in_focus": define_case(),
    "equalize_views": define_case(),
    "orient": define_case(),
    "interpolate_views": define_case(lambda lf: [get_corner_views(lf), lf.shape[:2]]),
    "from_stereo": define_case(lambda lf: [*get_stereo_pair(lf), lf.shape[:2]]),
    "stereo_disparity": define_case(get_stereo_pair),
    "from_burst": define_case(lambda lf: [lf.reshape(-1, *lf.shape[2:])]),
    "blur_background": define_case(lambda lf: [get_reference_view(lf)]),
    "render_quilt": define_case(),
    "from_image": define_case(lambda lf: [get_reference_view(lf), lf.shape[:2]]),
    "from_image, dnb": define_case(lambda lf: [get_reference_view(lf)], method="dnb"),
    "dnb.estimate_depth": define_case(lambda lf: [get_reference_view(lf)]),
    "dnb.learn_dictionary": define_case(),
    "calibrate_lenslets": define_case(lambda lf: [create_flat_field(lf)]),
    "microscopy.reconstruct_volume": define_case(
        lambda lf: [get_microscope_views(lf), lfgmm.microscopy.Optics(**OPTICS), DEPTHS]
    ),
    "priors.train_disparity_prior": define_case(lambda lf: [lf[0]]),
    "patches.extract": define_case(stride=16),
    "scenes.render": define_case(lambda lf: [lf.shape[:2], lf.shape[2:4]], rng=0),
    "metrics.psnr": define_case(lambda lf: [lf, lf[::-1]]),
    "metrics.ssim": define_case(lambda lf: [lf, lf[::-1]]),
    "metrics.mse": define_case(lambda lf: [lf, lf[::-1]]),
    "metrics.badpix": define_case(lambda lf: [lf[..., 0], lf[..., 1]]),
    "save, directory": define_case(lambda lf: ["views", lf], overwrite=True),
    "save, HDF5": define_case(lambda lf: ["lf.h5", lf], overwrite=True),
    "load, directory": define_case(lambda lf: [write_file("views", lf)]),
    "load, HDF5": define_case(lambda lf: [write_file("lf.h5", lf)]),
    "info, directory": define_case(lambda lf: [write_file("views", lf)]),
    "show": define_case(),
    "animate": define_case(lambda lf: ["wiggle.gif", lf], overwrite=True),
    "pictures.view_grid": define_case(),
    "pictures.slices": define_case(),
    "pictures.disparity_map": define_case(lambda lf: [get_reference_view(lf)[..., 0] / 255]),
    "pictures.side_by_side": define_case(lambda lf: [{"before": lf, "after": lf}]),
}

# OUT is replaced by an empty directory.
COMMANDS = {
    line.split()[0]: line
    for line in [
        "--help",
        "demo OUT/demo.png",
        "info views",
        "convert views OUT/lf.h5",
        "denoise lf.h5 OUT/lf.h5",
        "super-resolve lf.h5 OUT/lf.h5",
        "inpaint lf.h5 OUT/lf.h5 --mask dust.npy",
        "deblur lf.h5 OUT/lf.h5 --psf psf.npy",
        "equalize lf.h5 OUT/lf.h5",
        "orient lf.h5 OUT/lf.h5",
        "disparity lf.h5 OUT/map.pfm",
        "point-cloud lf.h5 OUT/scene.ply",
        "refocus lf.h5 OUT/photo.png --at 40,40",
        "all-in-focus lf.h5 OUT/photo.png",
        "interpolate-views corners.h5 OUT/lf.h5",
        "from-stereo left.png OUT/lf.h5 --right right.png",
        "stereo-disparity left.png OUT/map.pfm --right right.png",
        "from-image left.png OUT/wiggle.gif",
        "from-burst views OUT/lf.h5",
        "portrait left.png OUT/photo.png",
        "depth left.png OUT/map.pfm",
        "calibrate flat.tif",
        "reconstruct microscope.h5 OUT/volume.ome.tif --z -5:5:1 "
        + " ".join(f"--{name.replace('_', '-')} {value}" for name, value in OPTICS.items()),
        "traces volumes labels.tif OUT/traces.csv",
        "quilt lf.h5 OUT/quilt.png",
        "view lf.h5 OUT/page.html",
        "animate lf.h5 OUT/wiggle.gif",
        "picture lf.h5 OUT/grid.png",
        "compare lf.h5 views",
    ]
}


def write_inputs(directory: Path, lf: np.ndarray) -> None:
    """Write the files that the commands read into a new directory."""
    directory.mkdir()
    files = {"views": lf, "lf.h5": lf, "corners.h5": get_corner_views(lf)}
    files["left.png"], files["right.png"] = get_stereo_pair(lf)
    files["flat.tif"] = create_flat_field(lf)
    files["microscope.h5"] = get_microscope_views(lf)
    for name, values in files.items():
        lfgmm.save(directory / name, values)
    (directory / "volumes").mkdir()
    for index, volume in enumerate(lf[..., 1]):
        path = directory / "volumes" / f"volume_{index}.ome.tif"
        lfgmm.microscopy.save_volume(path, volume / np.float32(255), voxel_size=(1, 1, 1))
    tifffile.imwrite(directory / "labels.tif", lf[0, ..., 1] // 16, photometric="minisblack")
    np.save(directory / "psf.npy", PSF)
    np.save(directory / "dust.npy", np.random.default_rng(0).random(lf.shape[2:4]) < 0.01)
