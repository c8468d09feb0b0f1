"""Time from_stereo and interpolate_views at the size of a Lytro Illum capture (14x14x376x541).

python benchmarks/new_views.py           lfgmm; set PYTHONPATH to time another version of it
python benchmarks/new_views.py --flow    also optical flow and warping, which needs OpenCV

The inputs are the ends of the central row, and the corners, of a noisy 8-bit rendering.
"""

import time
from functools import partial

import click
import numpy as np

import lfgmm

GRID = (14, 14)
SIZE = (376, 541)


def render_inputs() -> tuple[np.ndarray, np.ndarray]:
    """Return the pair and the corners, of a scene with 1 pixel of disparity per view of GRID."""
    half_range = (GRID[0] - 1) / 2
    views = lfgmm.scenes.render(
        (3, 3), SIZE, disparity=(-half_range, half_range), gloss=0.03, rng=11
    ).views
    views += np.random.default_rng(0).standard_normal(views.shape, np.float32) * 0.03
    views = np.rint(255 * views.clip(0, 1)).astype(np.uint8)
    return views[1, ::2], views[::2, ::2]


def warp_along_flow(sources: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Synthesise GRID from `sources` at `positions`, with DIS flow and a z-buffer per source."""
    import cv2
    from scipy.ndimage import distance_transform_edt

    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow.setFinestScale(0)
    grey = np.rint(sources.mean(-1)).astype(np.uint8)
    y, x = np.indices(SIZE)
    output = np.zeros((*GRID, *SIZE, 3), np.float32)
    weight_sums = np.zeros(GRID, np.float32)
    for index, (image, position) in enumerate(
        zip(sources / np.float32(255), positions, strict=True)
    ):
        baseline = positions[index ^ 1, 1] - position[1]
        disparity = -flow.calc(grey[index], grey[index ^ 1], None)[..., 0] / baseline
        for view in np.ndindex(GRID):
            dy, dx = np.subtract(view, position)
            rows = np.rint(y - disparity * dy).astype(int).clip(0, SIZE[0] - 1)
            columns = np.rint(x - disparity * dx).astype(int).clip(0, SIZE[1] - 1)
            z_buffer = np.full(SIZE, -np.inf, np.float32)
            np.maximum.at(z_buffer, (rows, columns), disparity.astype(np.float32))
            z_buffer = z_buffer[*distance_transform_edt(np.isinf(z_buffer), None, False, True)]
            coordinates = np.float32(x + z_buffer * dx), np.float32(y + z_buffer * dy)
            weight = 1 / float(np.hypot(dy, dx) + 1e-6)
            output[view] += weight * cv2.remap(
                image, *coordinates, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
            )
            weight_sums[view] += weight
    output /= weight_sums[..., None, None, None]
    return output


@click.command(help=__doc__)
@click.option("--flow", is_flag=True)
def main(flow: bool) -> None:
    """Print the wall and CPU time of each call."""
    pair, corners = render_inputs()
    lfgmm.from_stereo(*pair[:, :96, :96], (3, 3))  # compile the kernels
    lfgmm.interpolate_views(corners[:, :, :96, :96], (3, 3))
    calls = {
        "from_stereo": partial(lfgmm.from_stereo, *pair, GRID),
        "interpolate_views": partial(lfgmm.interpolate_views, corners, GRID),
    }
    if flow:
        last = GRID[0] - 1
        pair_positions = np.array([[GRID[0] // 2, 0], [GRID[0] // 2, last]])
        corner_positions = last * np.array(list(np.ndindex(2, 2)))
        sources = corners.reshape(4, *SIZE, 3)
        calls["flow and warp, pair"] = partial(warp_along_flow, pair, pair_positions)
        calls["flow and warp, corners"] = partial(warp_along_flow, sources, corner_positions)
    for name, call in calls.items():
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        call()
        cpu_time = time.process_time() - cpu_start
        click.echo(f"{name:<24}{time.perf_counter() - wall_start:7.2f} s{cpu_time:7.2f} CPU s")


if __name__ == "__main__":
    main()
