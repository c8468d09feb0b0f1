"""The commands that display a light field: `view`, `animate`, `quilt` and `picture`."""

from pathlib import Path
from typing import Any

import click

import lfgmm
from lfgmm.cli import options
from lfgmm.cli.options import PATH, format_examples
from lfgmm.cli.refocusing import focus_option


@click.command(
    epilog=format_examples(
        "view capture/ capture.html --open", "view noisy/ compare.html --after clean/"
    )
)
@click.option("--after", type=PATH, help="A second light field, to compare with a slider.")
@click.option("--title", help="[default: the input's name]")
@click.option(
    "--size",
    type=click.IntRange(1),
    default=512,
    help="The maximum height and width of a view. [default: 512]",
)
@click.option("--open", "launch", is_flag=True, help="Open the page in the browser.")
@options.add_load_options
@options.add_batch_arguments(".html")
def view(
    source: Path,
    target: Path,
    after: Path | None,
    title: str | None,
    size: int,
    launch: bool,
    load_options: dict[str, Any],
    overwrite: bool,
) -> None:
    """Write an interactive, self-contained page."""
    from lfgmm.cli.files import open_input_with_gamma, split_load_options
    from lfgmm.io.atomic_write import check_output_path
    from lfgmm.io.ome_tiff import find_volume_metadata, iterate_volumes
    from lfgmm.rendering.gamma import resolve_gamma
    from lfgmm.visualization.projections import create_volume_page
    from lfgmm.visualization.viewer import Viewer

    if target.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"'{target}' must have the suffix .html; pass a second input with --after")
    check_output_path(target, overwrite)
    if after is None and not load_options and (metadata := find_volume_metadata(source)):
        arguments = (metadata.voxel_size, title or source.name, size, metadata.frame_interval)
        page = Viewer(*create_volume_page(iterate_volumes(source), *arguments))
    else:
        stated_gamma = {"gamma": load_options.get("gamma")}
        other_options = load_options | {"gamma": None}
        input_options = split_load_options([source, after or source], other_options)
        with open_input_with_gamma(source, input_options[0] | stated_gamma) as record:
            second = after and lfgmm.load(after, **input_options[1])
            name = source.resolve().name
            labels = (source.resolve().name, after.resolve().name if after else "")
            page = lfgmm.show(
                record.get_light_field(),
                second,
                title=name if title is None else title,
                labels=labels,
                size=size,
                gamma=resolve_gamma(record.gamma, record.pixels),
                icc_profile=record.icc_profile,
            )
    page.save(target, overwrite=overwrite)
    if launch:
        click.launch(str(target))


@click.command(
    epilog=format_examples(
        "animate capture/ wiggle.gif",
        "animate capture/ wiggle.mp4 --focus 120,200 --amplitude 0.5 --duration 4",
        "animate capture/ sweep.webp --sweep --aperture 2",
    )
)
@click.option("--sweep", is_flag=True, help="Move the focal plane, not the viewpoint.")
@focus_option
@click.option(
    "--amplitude",
    type=float,
    default=1.0,
    help="The range of the motion; 1 spans the grid, or the scene's depth. [default: 1]",
)
@click.option("--duration", type=float, default=2.0, help="Seconds of one loop. [default: 2]")
@click.option("--aperture", type=float, help="As for refocus. [default: 0, or 1 with --sweep]")
@options.workers
@options.add_load_options
@options.add_batch_arguments(".gif")
def animate(
    source: Path,
    target: Path,
    sweep: bool,
    load_options: dict[str, Any],
    **arguments: Any,
) -> None:
    """Write a GIF, WebP or MP4 animation that holds the main subject still."""
    from lfgmm.cli.files import open_input_with_gamma
    from lfgmm.rendering.gamma import resolve_gamma

    with open_input_with_gamma(source, load_options) as record:
        lfgmm.animate(
            target,
            record.get_light_field(),
            "focus" if sweep else "wiggle",
            gamma=resolve_gamma(record.gamma, record.pixels),
            icc_profile=record.icc_profile,
            **arguments,
        )


def _resolve_quilt_output(
    source: Path,
    target: Path,
    tiles: tuple[int, int] | None,
    aspect: float | None,
    load_options: dict[str, Any],
    **_: Any,
) -> Path:
    """Return the path that `quilt` writes for `target`."""
    from lfgmm.io.layouts.quilt import resolve_quilt_name

    height, width = lfgmm.info(source, **load_options).size
    return resolve_quilt_name(target, tiles, aspect, width / height)[0]


@click.command(
    epilog=format_examples(
        "quilt capture/ scene.png --aspect 0.75",
        "quilt holiday.mpo holiday_qs11x6a0.5625.jpg --focus 200,150 --depth 2",
    )
)
@click.option(
    "--tiles",
    type=options.parse_grid,
    metavar="COLUMNSxROWS",
    help="The display's quilt; their product is the view count. [default: 8x6]",
)
@click.option("--aspect", type=float, help="The display's width / height. [default: the views']")
@focus_option
@click.option("--depth", type=float, default=1.0, help="The strength of the parallax. [default: 1]")
@options.invert
@click.option(
    "--size",
    type=click.IntRange(1),
    default=640,
    help="The maximum height and width of a tile. [default: 640]",
)
@options.workers
@options.add_load_options
@options.add_batch_arguments(".png", _resolve_quilt_output)
def quilt(
    source: Path,
    target: Path,
    tiles: tuple[int, int] | None,
    aspect: float | None,
    load_options: dict[str, Any],
    overwrite: bool,
    **arguments: Any,
) -> Path:
    """Render a Looking Glass quilt, with the main subject in the plane of the screen.

    The display's software reads the tiles and the aspect from the file's name, as in
    scene_qs8x6a0.75.png. If TARGET holds such settings, they apply; otherwise they are added.
    """
    from lfgmm.cli.files import check_output, open_input, write_result
    from lfgmm.io.layouts.quilt import resolve_quilt_name

    with open_input(source, load_options) as record:
        height, width = record.pixels.shape[2:4]
        target, view_count, aspect = resolve_quilt_name(target, tiles, aspect, width / height)
        max_tile_size = min(height, arguments["size"]), min(width, arguments["size"])
        shape = (1, view_count, *max_tile_size, *record.pixels.shape[4:])
        check_output(target, shape, record, overwrite)
        views = lfgmm.render_quilt(record.get_light_field(), view_count, aspect=aspect, **arguments)
    write_result(target, views, record, overwrite)
    return target


@click.command(
    epilog=format_examples("picture capture/ grid.png", "picture capture/ slices.png --slices")
)
@click.option("--slices", is_flag=True, help="The reference view with its X-U and Y-V slices.")
@options.add_load_options
@options.add_batch_arguments(".png")
def picture(
    source: Path, target: Path, slices: bool, load_options: dict[str, Any], overwrite: bool
) -> None:
    """Draw the grid of views, or the maximum projections of a volume or of a series of them."""
    import numpy as np

    from lfgmm.cli.files import check_figure_output, open_input, write_figure
    from lfgmm.io.ome_tiff import find_volume_metadata, iterate_volumes
    from lfgmm.visualization.projections import MIN_IMAGE_SIZE, project_volumes, render_projections

    check_figure_output(target, overwrite)
    if not slices and not load_options and (metadata := find_volume_metadata(source)):
        projections = project_volumes(iterate_volumes(source), 1)
        size = max(MIN_IMAGE_SIZE, *projections.volume_shape)
        [image] = render_projections(projections, metadata.voxel_size, size)
        lfgmm.save(target, np.asarray(image), overwrite=overwrite)
        return
    with open_input(source, load_options) as record:
        image = (lfgmm.pictures.slices if slices else lfgmm.pictures.view_grid)(
            record.get_light_field()
        )
    write_figure(target, image, record, overwrite)
