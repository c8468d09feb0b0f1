"""The public `dnb.estimate_depth`."""

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.types import Array
from lfgmm.imaging.resampling import resize_image
from lfgmm.io.photos import Photo, as_photo, read_embedded_inverse_depth
from lfgmm.networks.depth_models import (
    ModelArgument,
    estimate_inverse_depth,
    load_default_model,
    normalize_image,
    resolve_model,
)
from lfgmm.networks.depth_network import DepthNetwork
from lfgmm.networks.devices import check_device
from lfgmm.rendering.parallax import upsample_inverse_depth


def estimate_depth(
    photo: Photo,
    model: ModelArgument | None = None,
    *,
    model_output: str | None = None,
    device: str = "cpu",
) -> Array:
    """Estimate the relative depth of every pixel of a photo.

    Parameters
    ----------
    photo : array (y, x[, channel]), path or PIL image
        A file's EXIF orientation is applied.
    model : DepthNetwork, str or path, optional
        By default, the depth map in a HEIC or JPEG file. Otherwise DINOv2 with our decoder if
        the extra ``lfgmm[depth]`` is installed, and else ``"cnn"``: the DNB paper's network, which
        runs offline and is trained only on rooms. Also accepted are an .h5 file that
        `DepthNetwork.save` wrote, a directory with ``facebook/dinov2-small``, and the name or
        directory of a Hugging Face depth model, such as
        ``"depth-anything/Depth-Anything-V2-Small-hf"``.
    model_output : {"depth", "inverse_depth"}, optional
        What that Hugging Face model predicts. By default its configuration decides.
    device : str
        Where the model runs: ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.

    Returns
    -------
    float32 array, (y, x)
        Positive, greater for farther, and with a median of about 1.
    """
    check_device(device)
    depth_model = resolve_model(model, model_output)
    image = np.atleast_3d(as_photo(photo))
    levels = SceneAnalysis(image[None, None]).levels
    inverse_depth = None if depth_model else read_embedded_inverse_depth(photo)
    if inverse_depth is None:
        depth_model = depth_model or load_default_model()
        inverse_depth = estimate_inverse_depth(depth_model, image, levels, device)
        if isinstance(depth_model, DepthNetwork):  # its discontinuities are unreliable
            return np.exp(resize_image(-np.log(inverse_depth), image.shape))
    inverse_depth = upsample_inverse_depth(inverse_depth, normalize_image(image, levels))
    return np.median(inverse_depth) / inverse_depth
