"""The public functions that train the refiner and the upscaler."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lfgmm.core.extras import require_extra
from lfgmm.core.lightfield import as_light_field, read_region, select_central_views
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_count, check_finite
from lfgmm.networks.devices import check_device
from lfgmm.networks.network import Network
from lfgmm.networks.refiner import Refiner
from lfgmm.networks.upscaler import Upscaler
from lfgmm.patches import corners

if TYPE_CHECKING:
    from lfgmm.training.job import TrainingJob

LEARNING_RATE = 0.008
FINE_TUNING_LEARNING_RATE = 0.0008
PIECE_SIZE = 144
MAX_VIEW_COUNT = 7  # along each axis
VALIDATION_INTERVAL = 8  # one piece in this many is held out
PHOTOGRAPH_SUFFIXES = (".jpg", ".jpeg", ".png")


def train_refiner(
    light_fields: Iterable[Sliceable] | None = None,
    *,
    start: Refiner | None = None,
    steps: int = 14_000,
    photographs: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    checkpoint: str | os.PathLike[str] | None = None,
    rng: int | np.random.Generator | None = 0,
    progress: bool | None = None,
) -> Refiner:
    """Train the network that `lfgmm.denoise` ends with. This needs the extra ``lfgmm[train]``.

    A part of the data is held out, and the weights with the lowest loss on it are returned.

    Parameters
    ----------
    light_fields : iterable of arrays, optional
        Clean light fields in [0, 1], with views of at least 144x144; by default rendered ones.
    start : Refiner, optional
        A network to adapt, such as ``Refiner.shipped()``. Do so unless you have hundreds of scenes.
    steps : int
        The number of updates. One core does about one a second, data preparation included.
    photographs : path, optional
        A directory of JPEG or PNG textures for the rendered scenes; by default scikit-image's.
    device : str
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    checkpoint : path, optional
        An HDF5 file that is rewritten every 30 seconds. The same call resumes from it.
    rng : int or Generator, optional
        The seed.
    progress : bool, optional
        As for `lfgmm.denoise`; data preparation has a bar too.

    Returns
    -------
    Refiner
        Pass it to `lfgmm.denoise` as `prior`; it has a `save` method.
    """
    _check_start(start, Refiner)
    rate = LEARNING_RATE if start is None else FINE_TUNING_LEARNING_RATE
    job = create_job(light_fields, steps, rate, photographs, device, checkpoint, rng, progress)
    from lfgmm.training.refiner_training import fit_refiner

    return fit_refiner(start, job)


def train_upscaler(
    light_fields: Iterable[Sliceable] | None = None,
    *,
    start: Upscaler | None = None,
    steps: int = 22_000,
    photographs: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    checkpoint: str | os.PathLike[str] | None = None,
    rng: int | np.random.Generator | None = 0,
    progress: bool | None = None,
) -> Upscaler:
    """Train the networks of `lfgmm.super_resolve`. This needs the extra ``lfgmm[train]``.

    Each of its two stages takes `steps` updates. With `start`, the first stage is kept as it is.
    Without, it has a checkpoint of its own, whose name ends in ``_first_stage``.

    Parameters
    ----------
    light_fields, start, steps, photographs, device, checkpoint, rng, progress
        As for `train_refiner`.

    Returns
    -------
    Upscaler
        Pass it to `lfgmm.super_resolve` as `prior`; it has a `save` method.
    """
    _check_start(start, Upscaler)
    rate = LEARNING_RATE if start is None else FINE_TUNING_LEARNING_RATE
    job = create_job(light_fields, steps, rate, photographs, device, checkpoint, rng, progress)
    from lfgmm.training.upscaler_training import fit_upscaler

    return fit_upscaler(start, job)


def create_job(
    light_fields: Iterable[Sliceable] | None,
    steps: int,
    learning_rate: float,
    photographs: str | os.PathLike[str] | None,
    device: str,
    checkpoint: str | os.PathLike[str] | None,
    rng: int | np.random.Generator | None,
    progress: bool | None,
) -> TrainingJob:
    """Validate the arguments of `train_refiner` or `train_upscaler`."""
    require_extra("torch", "train")
    import torch

    from lfgmm.training.job import TrainingJob
    from lfgmm.training.loop import TrainingOptions

    if photographs is not None and light_fields is not None:
        raise ValueError("photographs= textures rendered scenes, so it excludes light_fields")
    path = None if checkpoint is None else Path(checkpoint).expanduser()
    if path is not None and not path.parent.is_dir():
        raise FileNotFoundError(f"the directory of checkpoint='{path}' does not exist")
    training_pieces, validation_pieces = (
        ([], []) if light_fields is None else _split_pieces(light_fields)
    )
    return TrainingJob(
        training_pieces,
        validation_pieces,
        [] if photographs is None else _list_photographs(Path(photographs).expanduser()),
        int(np.random.default_rng(rng).integers(2**31)),
        torch.empty(0, device=check_device(device)).device,  # with the index of the current GPU
        TrainingOptions(check_count(steps, "steps"), learning_rate, path, progress),
    )


def _check_start(start: object, network_type: type[Network]) -> None:
    if start is not None and not isinstance(start, network_type):
        raise TypeError(f"start must be a {network_type.__name__}, got {type(start).__name__}")


def _list_photographs(directory: Path) -> list[Path]:
    paths = sorted(p for p in directory.iterdir() if p.suffix.lower() in PHOTOGRAPH_SUFFIXES)
    if not paths:
        raise ValueError(f"photographs='{directory}' holds no JPEG or PNG file")
    return paths


def _split_pieces(light_fields: Iterable[Sliceable]) -> tuple[list[Array], list[Array]]:
    """Cut light fields into pieces, and return those for training and those for validation."""
    pieces = []
    for lf in map(as_light_field, light_fields):
        if min(lf.shape[2:4]) < PIECE_SIZE:
            raise ValueError(
                f"training needs views of at least {PIECE_SIZE}x{PIECE_SIZE}, got {lf.shape[2:4]}"
            )
        views = select_central_views(lf.shape[:2], MAX_VIEW_COUNT)
        for y, x in corners(lf.shape, PIECE_SIZE, PIECE_SIZE):
            box = (*views, slice(y, y + PIECE_SIZE), slice(x, x + PIECE_SIZE))
            pieces.append(check_finite(read_region(lf, box)))
    if not pieces:
        raise ValueError("light_fields is empty: pass at least one light field")
    validation = pieces[1::VALIDATION_INTERVAL]
    del pieces[1::VALIDATION_INTERVAL]
    return pieces, validation
