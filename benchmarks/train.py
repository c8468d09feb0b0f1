"""Train a network with its seeded recipe; docs/networks has the details.

python benchmarks/train.py refiner refiner.h5 --start FILE --photographs DIRECTORY
python benchmarks/train.py upscaler upscaler.h5 --start FILE --photographs DIRECTORY
python benchmarks/train.py depth depth.h5 --nyu DIRECTORY
python benchmarks/train.py decoder depth_decoder.h5 --nyu DIRECTORY

With --start, the upscaler's first stage is kept, and only its second is trained.
"""

from pathlib import Path

import click
import numpy as np
import torch
from PIL import Image

import lfgmm
from lfgmm.training.depth_decoder_training import train_depth_decoder
from lfgmm.training.recipes import create_job
from lfgmm.training.refiner_training import fit_refiner
from lfgmm.training.upscaler_training import fit_upscaler

# The function, the number of steps, the learning rate and the seed.
RECIPES = {
    "refiner": (fit_refiner, 8000, 0.003, 0),
    "upscaler": (fit_upscaler, 13_000, 0.0064, 5),
}


@click.command(help=__doc__)
@click.argument("network", type=click.Choice(["refiner", "upscaler", "depth", "decoder"]))
@click.argument("target", type=Path)
@click.option("--nyu", type=Path, help="Holds train_*.jpg, each with its 8-bit depth as .png.")
@click.option("--photographs", type=Path, help="Holds the textures of rendered scenes.")
@click.option("--start", type=Path, help="The refiner or upscaler to continue from.")
def main(
    network: str, target: Path, nyu: Path | None, photographs: Path | None, start: Path | None
) -> None:
    """Train on one core, as rounding depends on the number of threads."""
    if target.exists() or (network in ("depth", "decoder")) != bool(nyu):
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
            train_depth_decoder(scaled).save(target)
    else:
        fit_network, step_count, learning_rate, seed = RECIPES[network]
        checkpoint = target.with_stem(f"{target.stem}_checkpoint")
        job = create_job(
            None, step_count, learning_rate, photographs, "cpu", checkpoint, seed, True
        )
        fit_network(start and lfgmm.priors.load(start), job).save(target)


if __name__ == "__main__":
    main()
