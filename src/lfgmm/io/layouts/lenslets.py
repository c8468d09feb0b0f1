"""Lenslet images: behind each lenslet lies one pixel of every view."""

from lfgmm.core.types import Array


def split_lenslets(image: Array, grid: tuple[int, int], corner: tuple[int, ...] = (0, 0)) -> Array:
    """Cut (y, x, channel) into views, from the lenslet at `corner`, without partial lenslets."""
    cropped = image[corner[0] :, corner[1] :]
    height = cropped.shape[0] // grid[0]
    width = cropped.shape[1] // grid[1]
    if not height * width:
        raise ValueError(
            f"an image of {image.shape[0]}x{image.shape[1]} pixels contains no complete lenslet "
            f"of {grid[0]}x{grid[1]} pixels"
        )
    cropped = cropped[: height * grid[0], : width * grid[1]]
    return cropped.reshape(height, grid[0], width, grid[1], -1).transpose(1, 3, 0, 2, 4)


def join_lenslets(views: Array) -> Array:
    """Interleave views (row, column, y, x, channel)."""
    rows, columns, height, width, channels = views.shape
    return views.transpose(2, 0, 3, 1, 4).reshape(height * rows, width * columns, channels)
