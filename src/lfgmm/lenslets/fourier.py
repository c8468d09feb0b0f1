"""Cutting the frame of a Fourier light-field microscope into its elemental images, as views."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size, check_finite
from lfgmm.io.images import DecodedImage
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LightFieldRecord
from lfgmm.lenslets import raw_frames
from lfgmm.lenslets.decoding import read_correction, select_lattice
from lfgmm.lenslets.fourier_lattice import (
    compute_cell_mask,
    estimate_fourier_lattice,
    list_lenslets,
)
from lfgmm.lenslets.lattice import ROW_STEPS, Lattice

MIN_BORDER_DISTANCE = 0.35  # pitches from a view's centre to the edge of the frame
MIN_CONTRAST = 0.2  # of the highest; a cell with less lies outside the pupil
CONTRAST_SAMPLE_COUNT = 16  # blocks along a cell
DARK_QUANTILE = 0.01


@dataclass(frozen=True)
class ViewPlan:
    """Where the views lie in each frame of a series.

    Attributes
    ----------
    lattice : Lattice
    rotation : complex
        From the axes of a view, which are those of the frame to within 15 degrees for a hexagonal
        lattice, to the axes of the lattice.
    points : complex array, (row, column)
        The lenslet of each view, in pitches along the axes of a view.
    is_present : bool array, (row, column)
        Whether the frame holds the view. Other views are constant, at the dark level.
    """

    lattice: Lattice
    rotation: complex
    points: Array
    is_present: Array

    @property
    def positions(self) -> Array:
        """The (y, x) of each lenslet relative to that of the reference view, in pitches."""
        offsets = self.points - self.points[*np.array(self.points.shape) // 2]
        return np.stack([offsets.imag, offsets.real], -1).round(9)

    def sample(self, frame: Array) -> Array:
        """Interpolate (y, x, channel) to views (row, column, y, x, channel) of one pitch."""
        size = round(self.lattice.pitch)
        shape = (*self.points.shape, size, size, frame.shape[2])
        check_allocation_size(shape, "the light field")
        steps = (np.arange(size) - (size - 1) / 2) / self.lattice.pitch
        offsets = self.rotation * (steps + 1j * steps[:, None])
        mask = compute_cell_mask(offsets, self.lattice.kind)
        views = np.empty(shape, np.float32)
        for channel, image in enumerate(np.moveaxis(frame, 2, 0)):
            views[..., channel] = np.quantile(image[::3, ::3], DARK_QUANTILE)
            coefficients = ndimage.spline_filter(image, output=np.float32)
            for index in np.argwhere(self.is_present):
                pixels = self.lattice.map_to_pixels(
                    self.rotation * self.points[*index] + offsets[mask]
                )
                views[*index, mask, channel] = ndimage.map_coordinates(
                    coefficients, [pixels.imag, pixels.real], mode="mirror", prefilter=False
                )
        return views


def plan_views(frame: Array, lattice: Lattice) -> ViewPlan:
    """Arrange the lit elemental images of a frame (y, x) in the smallest grid that holds them.

    Every other row of a hexagonal lattice, or column, is half a pitch off that grid.
    """
    row_step = ROW_STEPS[lattice.kind]
    spacing, rotation = np.array([row_step.imag, 1]), 1 + 0j
    if lattice.kind == "hexagonal":
        rotation = np.exp(-1j * np.pi / 6 * round(lattice.angle / 30))
        spacing = spacing[:: -1 if round(lattice.angle / 30) % 2 else 1]
    lenslets = list_lenslets(lattice, frame.shape)
    centres = lattice.map_to_pixels(lenslets)
    yx = np.stack([centres.imag, centres.real], 1)
    is_inside = np.minimum(yx, frame.shape - yx).min(1) >= MIN_BORDER_DISTANCE * lattice.pitch
    lenslets = lenslets[is_inside]
    if len(lenslets) < 2:
        raise ValueError(
            f"a frame of {frame.shape[0]}x{frame.shape[1]} pixels holds {len(lenslets)} elemental "
            f"images of a {lattice}; at least 2 are required"
        )
    steps = np.linspace(-0.4, 0.4, CONTRAST_SAMPLE_COUNT)
    offsets = (steps + 1j * steps[:, None]).ravel()
    pixels = lattice.map_to_pixels(lenslets[:, None] + offsets[abs(offsets) < 0.45])
    smoothed = ndimage.uniform_filter(frame, max(1, round(2 * lattice.pitch / len(steps))))
    cells = ndimage.map_coordinates(smoothed, [pixels.imag, pixels.real], order=0, mode="nearest")
    contrasts = np.sqrt(np.mean(np.square(cells - np.quantile(cells, 0.1), dtype=float), 1))

    points = lenslets / rotation
    indices = np.floor(np.stack([points.imag, points.real], 1) / spacing + 0.25).astype(int)
    lit_indices = indices[contrasts >= MIN_CONTRAST * contrasts.max()]
    rows, columns = (np.arange(axis.min(), axis.max() + 1) for axis in lit_indices.T)
    grid = np.stack(np.meshgrid(rows, columns, indexing="ij"), -1)
    # Of a hexagonal lattice, the odd lines are offset along the axis whose spacing is 1.
    yx = grid * spacing + row_step.real * (spacing == 1) * (grid[..., ::-1] % 2)
    is_present = (grid[:, :, None] == indices).all(3).any(2)
    return ViewPlan(lattice, rotation, yx[..., 1] + 1j * yx[..., 0], is_present)


class FourierDecoder:
    """Decodes the frames of a series, given the options of `lfgmm.load` and a typical `image`."""

    def __init__(self, image: DecodedImage, options: LoadOptions) -> None:
        if options.grid is not None:
            raise ParameterError(
                Parameter("grid"),
                " does not apply to ",
                Parameter("layout", "fourier"),
                "; select the central views with ",
                Parameter("views"),
            )
        self._bayer = options.bayer
        self._dark = read_correction(options.dark, "dark", image)
        flat = read_correction(options.flat, "flat", image)
        self._flat = None if flat is None else self._develop(flat)
        grey = (self._normalize(image) if self._flat is None else self._flat).mean(2)
        if options.lattice is not None or None not in (options.pitch, options.origin):
            lattice, self._source = select_lattice(grey, None, options)
        else:
            stated = {name: getattr(options, name) for name in ("origin", "angle")}
            lattice = estimate_fourier_lattice(grey, options.pitch)
            lattice = replace(lattice, **{k: v for k, v in stated.items() if v is not None})
            self._source = f"{lattice} from the {'pixels' if flat is None else 'flat field'}"
        self.plan = plan_views(grey, lattice)

    def decode(self, image: DecodedImage) -> LightFieldRecord:
        """Return the views of one frame, with their `positions` in pitches."""
        views = self.plan.sample(self._normalize(image))
        weights = None
        if self._flat is not None:
            flat_views = self.plan.sample(self._flat)
            if self._dark is None:
                views, flat_views = raw_frames.subtract_offset(views, flat_views, (0, 1))
            views, weights = raw_frames.divide_by_flat(views, flat_views)
        return LightFieldRecord(
            views[..., 0] if views.shape[4] == 1 else views,
            1,
            positions=self.plan.positions,
            weights=weights,
            detection_source=f"Fourier frame, {self._source}",
        )

    def _normalize(self, image: DecodedImage) -> Array:
        pixels = np.divide(image.pixels, image.white_level, dtype=np.float32)
        return self._develop(check_finite(pixels, "the frame"))

    def _develop(self, pixels: Array) -> Array:
        pixels = pixels if self._dark is None else pixels - self._dark
        return pixels if self._bayer is None else raw_frames.demosaic_frame(pixels, self._bayer)
