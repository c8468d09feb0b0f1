"""Train a network with its seeded recipe; docs/networks has the details.

python benchmarks/train.py upscaler upscaler.h5 --photographs DIRECTORY --device cuda
python benchmarks/train.py refiner refiner.h5 --photographs DIRECTORY --device cuda
python benchmarks/train.py blender blender.h5 --photographs DIRECTORY
python benchmarks/train.py depth depth.h5 --nyu DIRECTORY
python benchmarks/train.py decoder depth_decoder.h5 --nyu DIRECTORY --photographs DIRECTORY

An interrupted run of the first three resumes from the checkpoint beside its target.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import torch
from PIL import Image

import lfgmm
from lfgmm.io.photos import as_photo
from lfgmm.training.blender_training import fit_blender
from lfgmm.training.depth_decoder_training import DecoderRecipe, train_depth_decoder
from lfgmm.training.recipes import create_job
from lfgmm.training.refiner_training import fit_refiner
from lfgmm.training.upscaler_training import fit_upscaler


class Recipe(NamedTuple):
    """The settings of a network that is trained on rendered scenes, from random weights."""

    fit_network: Callable
    step_count: int
    learning_rate: float
    scene_count: int
    batch_multiplier: int


RECIPES = {
    "blender": Recipe(fit_blender, 14_000, 0.006, 720, 1),
    "refiner": Recipe(fit_refiner, 14_000, 0.008, 800, 8),
    "upscaler": Recipe(fit_upscaler, 20_000, 0.008, 3000, 12),
}
# The photographs whose subject the decoder's scenes contain. The list is model-labelled.
SUBJECT_NAMES = (
    "clic_0369d229ba4c",
    "clic_097cb426910b",
    "clic_11f2b039b293",
    "clic_28d24b9c83de",
    "clic_2c1f84548ef9",
    "clic_50d13125b665",
    "clic_604308447488",
    "clic_9466a908d088",
    "clic_b51d5fb53724",
    "clic_d1a9be98d193",
    "clic_d79d465ac77c",
    "clic_f67f11de4ca9",
    "gb82_flowers-loss",
    "gb82_girl-lossles",
    "gb82_guitar-lossl",
    "kodak_17",
    "kodak_18",
    "kodak_23",
)


@click.command(help=__doc__)
@click.argument("network", type=click.Choice([*RECIPES, "depth", "decoder"]))
@click.argument("target", type=Path)
@click.option("--nyu", type=Path, help="Holds train_*.jpg, each with its 8-bit depth as .png.")
@click.option("--photographs", type=Path, help="Holds the textures of rendered scenes.")
@click.option("--device", default="cpu")
def main(
    network: str, target: Path, nyu: Path | None, photographs: Path | None, device: str
) -> None:
    """Train on one thread, as rounding depends on the number of threads."""
    if target.exists() or (network in RECIPES) == bool(nyu):
        raise click.UsageError("name a new file, and pass --nyu for the depth networks only")
    torch.set_num_threads(1)
    if nyu:
        # The maps were rounded down, so the middle of each step is half a level further.
        frames = (
            (np.asarray(Image.open(path)), np.asarray(Image.open(path.with_suffix(".png"))) + 0.5)
            for path in sorted(nyu.glob("train_*.jpg"))
        )
        if network == "depth":
            lfgmm.dnb.train_depth_network(frames, progress=True).save(target)
        else:
            scaled = [(image / np.float32(255), depth.astype("f4")) for image, depth in frames]
            if photographs is None:
                raise click.UsageError("the decoder needs --photographs")
            subjects = [as_photo(photographs / f"{name}.jpg") for name in SUBJECT_NAMES]
            train_depth_decoder(scaled, subjects, DecoderRecipe(), device).save(target)
    else:
        recipe = RECIPES[network]
        checkpoint = target.with_stem(f"{target.stem}_checkpoint")
        job = create_job(
            None, recipe.step_count, recipe.learning_rate, photographs, device, checkpoint, 0, True
        )
        job = replace(job, scene_count=recipe.scene_count, batch_multiplier=recipe.batch_multiplier)
        recipe.fit_network(None, job).save(target)


if __name__ == "__main__":
    main()
