"""Score super-resolution with the protocol of BasicLFSR (github.com/ZhengyuLiang24/BasicLFSR).

\b
python benchmarks/basiclfsr.py data_for_test/SR_5x5_4x
python benchmarks/basiclfsr.py data_for_test/SR_5x5_2x --ssim basiclfsr

DIRECTORY is the output of BasicLFSR's Generate_Data_for_Test.py: one subdirectory of .h5 files per
dataset. PSNR and SSIM are computed on each view's luma, without clipping or a cropped border, and
are averaged over the views of a scene and then over the scenes of a dataset.
"""  # noqa: D301

import re
from itertools import groupby
from pathlib import Path

import click
import h5py
import numpy as np
from skimage.metrics import structural_similarity

import lfgmm


def read_test_file(path: Path, grid: tuple[int, int]) -> list[np.ndarray]:
    """Return the low- and the high-resolution luma, which are stored as transposed mosaics."""
    with h5py.File(path) as file:
        mosaics = [file[name][()].T for name in ("Lr_SAI_y", "Hr_SAI_y")]
    rows, columns = grid
    return [m.reshape(rows, len(m) // rows, columns, -1).swapaxes(1, 2) for m in mosaics]


def compute_basiclfsr_ssim(result: np.ndarray, truth: np.ndarray) -> float:
    """Compute SSIM as BasicLFSR does: it omits `data_range`, which old scikit-image took as 2."""
    scores = [
        structural_similarity(truth[index], result[index], gaussian_weights=True, data_range=2)
        for index in np.ndindex(truth.shape[:2])
    ]
    return float(np.mean(scores))


SSIM_FUNCTIONS = {"standard": lfgmm.metrics.ssim, "basiclfsr": compute_basiclfsr_ssim}


@click.command(help=__doc__)
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--ssim",
    type=click.Choice(SSIM_FUNCTIONS),
    default="standard",
    help="'basiclfsr' uses a data range of 2, which gives higher values. [default: standard]",
)
def main(directory: Path, ssim: str) -> None:
    """Print a row for each scene and for each dataset's mean."""
    match = re.search(r"SR_(\d+)x(\d+)_(\d+)x", str(directory.resolve()))
    paths = sorted(directory.rglob("*.h5"))
    if not match or not paths:
        raise click.UsageError(f"'{directory}' must be named like SR_5x5_4x and contain .h5 files")
    rows, columns, factor = map(int, match.groups())
    click.echo(f"{'':<48}{'PSNR':>8}   SSIM ({ssim})")
    for dataset, dataset_paths in groupby(paths, lambda path: path.parent.name):
        scores = []
        for path in dataset_paths:
            observed, truth = read_test_file(path, (rows, columns))
            result = lfgmm.super_resolve(observed, factor, blur="bicubic")
            scores.append((lfgmm.metrics.psnr(result, truth), SSIM_FUNCTIONS[ssim](result, truth)))
            click.echo("{:<48}{:8.3f}{:9.4f}".format(f"{dataset}/{path.stem}", *scores[-1]))
        click.echo("{:<48}{:8.3f}{:9.4f}".format(f"{dataset} mean", *np.mean(scores, 0)))


if __name__ == "__main__":
    main()
