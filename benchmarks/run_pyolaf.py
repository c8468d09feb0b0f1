"""Reconstruct one frame with pyolaf 0.2.1, for comparison. Run it in an environment with pyolaf.

python run_pyolaf.py FRAME.tif VOLUME.npy [FLAT.tif]

The optics and the volume are those of benchmarks/microscopy.py. Without a flat field, the frame
must have a pitch of 15 pixels and a lenslet at its centre.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from pyolaf import aliasing, geometry, lf, project, transform

ITERATION_COUNT = 8
CONFIGURATION = {
    "gridType": "reg",
    "focus": "single",
    "plenoptic": 1,
    "uLensMask": 1,
    "M": 60,
    "NA": 1.2,
    "n": 1.35,
    "WaveLength": 0.593,
    "ftl": 200_000,
    "fm": 2500,
    "lensPitch": 100,
    "tube2mla": 0,
    "mla2sensor": 0,
}


def reconstruct_frame(frame: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """Return the volume (z, y, x), for z from -10 to 10 and supersampling 3."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "optics.yaml")
        path.write_text(json.dumps(CONFIGURATION | {"pixelPitch": 6.5 if flat.size else 100 / 15}))
        camera = geometry.LFM_setCameraParams(path, 15)
    centres, resolution, *grids = geometry.LFM_computeGeometryParameters(
        camera, flat, [-10, 10], 1, 3, False, frame.shape
    )
    forward_psf, backward_psf = lf.LFM_computeLFMatrixOperators(camera, resolution, centres)
    if flat.size:
        matrix = transform.format_transform(transform.LFM_retrieveTransformation(*grids))
        frame = transform.transform_img(frame, matrix, centres["offset"])
    frame = (frame - frame.min()) / np.ptp(frame)
    frame_size = np.array(frame.shape)
    slice_size = np.ceil(frame_size * resolution["texScaleFactor"]).astype(int) | 1
    volume = np.ones((*slice_size, len(resolution["depths"])), np.float32)
    widths = aliasing.LFM_computeDepthAdaptiveWidth(camera, resolution)
    filters = aliasing.lanczosfft(np.array(volume.shape), widths, 4)

    def project_forward(values: np.ndarray) -> np.ndarray:
        arguments = (centres, resolution, frame_size, camera["range"])
        return project.LFM_forwardProject(forward_psf, values, *arguments, step=10)

    def project_backward(values: np.ndarray) -> np.ndarray:
        arguments = (centres, resolution, slice_size, camera["range"])
        return project.LFM_backwardProject(backward_psf, values, *arguments, step=10)

    def divide_safely(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.nan_to_num(numerator / denominator, posinf=0, neginf=0)

    uniform_frame = project_forward(volume)
    sensitivity = project_backward(uniform_frame)
    for iteration in range(ITERATION_COUNT):
        prediction = project_forward(volume) if iteration else uniform_frame
        correction = project_backward(divide_safely(frame * uniform_frame, prediction))
        spectrum = np.fft.fft2(volume * divide_safely(correction, sensitivity), axes=(0, 1))
        volume = np.fft.fftshift(abs(np.fft.ifft2(spectrum * filters, axes=(0, 1))), (0, 1))
        volume = volume.astype(np.float32)
    return np.moveaxis(volume, 2, 0)


if __name__ == "__main__":
    flat_field = tifffile.imread(sys.argv[3]) if len(sys.argv) > 3 else np.empty(0)
    np.save(sys.argv[2], reconstruct_frame(np.float32(tifffile.imread(sys.argv[1])), flat_field))
