"""The table of methods: the function that `method=` selects for each task."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, NamedTuple

from lfgmm.core.errors import Parameter, ParameterError


class Method(NamedTuple):
    """One implementation of a task.

    `function` is ``"module:name"`` below lfgmm, and is imported on first use. All functions of one
    task have the same signature. `prior_types` names the classes of `lfgmm.priors` that it accepts.
    """

    task: str
    name: str
    function: str
    prior_types: tuple[str, ...] = ()


_MIXTURE = ("DisparityPrior",)
METHODS = [
    Method("denoise", "adaptive", "restoration.denoising:solve_denoising", ("Refiner",)),
    Method("denoise", "subspace", "restoration.subspace_tiling:solve_subspace_denoising", _MIXTURE),
    Method(
        "super_resolve", "adaptive", "restoration.super_resolution:solve_upsampling", ("Upscaler",)
    ),
    Method(
        "super_resolve", "subspace", "restoration.subspace_tiling:solve_local_problem", _MIXTURE
    ),
    Method("inpaint", "adaptive", "restoration.inpainting:solve_inpainting", ("Refiner",)),
    Method("inpaint", "subspace", "restoration.inpainting:solve_subspace_inpainting", _MIXTURE),
    Method("restore", "adaptive", "restoration.general:solve_general_problem", ("Refiner",)),
    Method("restore", "subspace", "restoration.general:solve_subspace_problem", _MIXTURE),
    Method("estimate_disparity", "adaptive", "restoration.disparity:solve_disparity"),
    Method(
        "estimate_disparity", "subspace", "restoration.disparity:solve_subspace_disparity", _MIXTURE
    ),
    Method("interpolate_views", "adaptive", "rendering.view_synthesis:solve_view_synthesis"),
    Method(
        "interpolate_views",
        "subspace",
        "rendering.view_synthesis:solve_subspace_synthesis",
        _MIXTURE,
    ),
    Method("from_stereo", "adaptive", "rendering.view_synthesis:solve_stereo_synthesis"),
    Method(
        "from_stereo",
        "subspace",
        "rendering.view_synthesis:solve_subspace_stereo_synthesis",
        _MIXTURE,
    ),
    Method("from_image", "adaptive", "rendering.single_image:synthesize_by_warping"),
    Method("from_image", "dnb", "dnb.pipeline:synthesize_by_dnb"),
]


def get_method(task: str, name: str, prior: object = None) -> Callable[..., Any]:
    """Return the function of method `name` for `task`, after checking that it accepts `prior`."""
    methods = {method.name: method for method in METHODS if method.task == task}
    if name not in methods:
        choices = " or ".join(map(repr, methods))
        raise ParameterError(Parameter("method"), f" must be {choices}, got {name!r}")
    if prior is not None and not _accepts_prior(methods[name], prior):
        accepted = " or ".join(methods[name].prior_types)
        remedy = "".join(
            f"; pass method={method.name!r} as well"
            for method in methods.values()
            if _accepts_prior(method, prior)
        )
        if not accepted:
            raise ValueError(f"method={name!r} of {task} takes no prior{remedy}")
        raise TypeError(
            f"method={name!r} takes a prior of type {accepted} from lfgmm.priors, "
            f"got {type(prior).__name__}{remedy}"
        )
    return resolve_name(f"lfgmm.{methods[name].function}")


def _accepts_prior(method: Method, prior: object) -> bool:
    types = tuple(resolve_name(f"lfgmm.priors:{name}") for name in method.prior_types)
    return isinstance(prior, types)
