"""The commands that measure disparity."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import lfgmm
from lfgmm.cli import options
from lfgmm.cli.cluster import connect_cluster
from lfgmm.cli.options import format_examples

if TYPE_CHECKING:
    from lfgmm.core.point_cloud import Camera


@click.command(
    epilog=format_examples("disparity capture/ disparity.pfm", "disparity capture/ coloured.png")
)
@click.option(
    "--all-views", is_flag=True, help="A map for every view, to an .h5, .npy or .tif file."
)
@click.option("--confidence", is_flag=True, help="Also write NAME_confidence, from 0 to 1.")
@options.invert
@options.add_method_option()
@options.workers
@options.scheduler
@options.add_load_options
@options.add_batch_arguments(".pfm")
def disparity(
    source: Path,
    target: Path,
    load_options: dict[str, Any],
    overwrite: bool,
    scheduler: str | None,
    workers: int | None,
    **values: Any,
) -> None:
    """Measure disparity, as numbers (.pfm, .npy, .tif) or in colour (.png)."""
    from lfgmm.cli.files import check_map_output, open_input, write_map

    confidence_path = target.with_stem(f"{target.stem}_confidence")
    with (
        open_input(source, load_options) as record,
        connect_cluster(scheduler, workers) as execution_options,
    ):
        shape = record.pixels.shape[:4]
        check_map_output(target, shape if values["all_views"] else shape[2:], overwrite)
        if values["confidence"]:
            check_map_output(confidence_path, shape[2:], overwrite)
        result = lfgmm.estimate_disparity(record.get_light_field(), **values, **execution_options)
    if values["confidence"]:  # first, because a batch skips the sources whose target exists
        result, confidence = result
        write_map(confidence_path, confidence, overwrite)
    write_map(target, result, overwrite)


@click.command(
    epilog=format_examples(
        "point-cloud capture/ scene.ply",
        "point-cloud capture/ scene.ply --focal-length 1400 --baseline 0.025 --focus-distance 4",
    )
)
@click.option("--focal-length", type=float, help="In pixels. [default: from parameters.cfg]")
@click.option("--baseline", type=float, help="Between adjacent views; sets the points' unit.")
@click.option("--focus-distance", type=float, help="The depth of zero disparity. [default: inf]")
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), default=0.0, help="Omit points below this."
)
@options.invert
@options.workers
@options.scheduler
@options.add_load_options
@options.add_batch_arguments(".ply")
def point_cloud(
    source: Path,
    target: Path,
    load_options: dict[str, Any],
    overwrite: bool,
    scheduler: str | None,
    workers: int | None,
    focal_length: float | None,
    baseline: float | None,
    focus_distance: float | None,
    **values: Any,
) -> None:
    """Write the reference view as coloured points (.ply); metric if the camera is known."""
    from lfgmm.cli.files import open_input
    from lfgmm.io.atomic_write import check_output_path

    if target.suffix.lower() != ".ply":
        raise ValueError(f"cannot write a point cloud to '{target}'; name a .ply file")
    check_output_path(target, overwrite)
    camera = _resolve_camera(source, load_options, focal_length, baseline, focus_distance)
    with (
        open_input(source, load_options) as record,
        connect_cluster(scheduler, workers) as execution_options,
    ):
        lf = record.get_light_field()
        cloud = lfgmm.compute_point_cloud(lf, camera=camera, **values, **execution_options)
    lfgmm.save(target, cloud, overwrite=overwrite)


def _resolve_camera(
    source: Path,
    load_options: dict[str, Any],
    focal_length: float | None,
    baseline: float | None,
    focus_distance: float | None,
) -> "Camera | None":
    """Return the camera of the options or else the stored one, for the selected region."""
    from lfgmm.io.camera import read_camera

    region = load_options.get("region") or (slice(None), slice(None))
    size = lfgmm.info(source, **(load_options | {"region": None})).size
    if focal_length is not None and baseline is not None:
        distance = math.inf if focus_distance is None else focus_distance
        camera = lfgmm.Camera(focal_length, baseline, distance)
    elif (focal_length, baseline, focus_distance) != (None, None, None):
        raise ValueError("a camera needs both --focal-length and --baseline")
    elif (stored_camera := read_camera(source, size)) is None:
        return None
    else:
        camera = stored_camera
    y, x = ((n - 1) / 2 - part.indices(n)[0] for n, part in zip(size, region, strict=True))
    return replace(camera, principal_point=(y, x))
