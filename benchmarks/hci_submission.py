"""Write a submission to the 4D Light Field Benchmark (lightfield-analysis.net).

\b
python benchmarks/hci_submission.py hci_data lfgmm.zip

DIRECTORY contains the benchmark's scenes at any depth, each a directory with a parameters.cfg. The
archive gets disp_maps/SCENE.pfm and runtimes/SCENE.txt, the seconds that `estimate_disparity` took
with its defaults. Scenes with a ground truth are also scored.
"""  # noqa: D301

import shutil
import tempfile
import time
from pathlib import Path

import click
import numpy as np

import lfgmm

SCENE_NAMES = {
    *("backgammon", "dots", "pyramids", "stripes"),  # stratified
    *("boxes", "cotton", "dino", "sideboard"),  # training
    *("bedroom", "bicycle", "herbs", "origami"),  # test
}
BORDER = 15  # pixels that the benchmark excludes on each side


def process_scene(scene: Path, staging_directory: Path) -> None:
    """Write the disparity map and the run time of one scene, and print its scores."""
    lf = lfgmm.load(scene)
    lfgmm.estimate_disparity(lf[:, :, :64, :64])  # keeps compilation out of the run time
    start = time.perf_counter()
    disparity = lfgmm.estimate_disparity(lf)
    run_time = time.perf_counter() - start
    lfgmm.save(staging_directory / "disp_maps" / f"{scene.name}.pfm", disparity)
    (staging_directory / "runtimes" / f"{scene.name}.txt").write_text(f"{run_time:.6f}\n")
    row = f"{scene.name:<12}{run_time:7.2f} s"
    if (truth := lfgmm.info(scene).disparity) is not None:
        if np.ndim(truth) == 4:
            truth = truth[len(lf) // 2, lf.shape[1] // 2]
        row += f"   BadPix(0.07){lfgmm.metrics.badpix(disparity, truth, border=BORDER):7.2f}"
        row += f"   MSE x100{100 * lfgmm.metrics.mse(disparity, truth, border=BORDER):7.3f}"
    click.echo(row)


@click.command(help=__doc__)
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("archive", type=Path)
@click.option("--partial", is_flag=True, help="Accept a subset of the twelve scenes.")
def main(directory: Path, archive: Path, partial: bool) -> None:
    """Process each scene and write the archive."""
    if archive.suffix != ".zip" or archive.exists():
        raise click.UsageError(f"ARCHIVE must be a new .zip file, got '{archive}'")
    scenes = {path.parent.name: path.parent for path in directory.rglob("parameters.cfg")}
    missing_names = SCENE_NAMES - set(scenes)
    if missing_names == SCENE_NAMES or (missing_names and not partial):
        raise click.UsageError(f"'{directory}' lacks the scenes {', '.join(sorted(missing_names))}")
    with tempfile.TemporaryDirectory() as staging_directory:
        for name in ("disp_maps", "runtimes"):
            Path(staging_directory, name).mkdir()
        for name in sorted(SCENE_NAMES - missing_names):
            process_scene(scenes[name], Path(staging_directory))
        shutil.make_archive(str(archive.with_suffix("")), "zip", staging_directory)


if __name__ == "__main__":
    main()
