"""Simulated raw lenslet frames and Lytro files, for the tests and the benchmarks.

Points are complex numbers x + iy. Nothing here uses lfgmm's decoders.
"""

import hashlib
import json
import struct
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lfgmm import Lattice

ROW_SPACING = 0.75**0.5
# Rounded from the cameras' metadata; each row sums to 1.
F01_COLOUR_MATRIX = (3.11, -1.94, -0.17, -0.36, 1.64, -0.28, 0.08, -1.16, 2.08)
ILLUM_COLOUR_MATRIX = (2.23, -1.06, -0.17, -0.43, 1.75, -0.32, -0.2, -0.75, 1.95)


def compute_coordinates(lattice, size):
    """Return each pixel's nearest lenslet centre and its offset from it, in pitches."""
    y, x = np.indices(size) - np.reshape(lattice.origin, (2, 1, 1))
    points = x * lattice.aspect**0.5 + 1j * y / lattice.aspect**0.5
    points *= np.exp(-1j * np.radians(lattice.angle)) / lattice.pitch
    if lattice.kind == "square":
        return points.round(), points - points.round()
    candidates = [
        np.round(points.real - shift.real)
        + 3**0.5 * 1j * np.round((points.imag - shift.imag) / 3**0.5)
        + shift
        for shift in (0j, 0.5 + ROW_SPACING * 1j)
    ]
    centres = np.where(abs(points - candidates[0]) < abs(points - candidates[1]), *candidates)
    return centres, points - centres


def render_flat(lattice, size):
    """Render uniform discs with soft rims."""
    radii = abs(compute_coordinates(lattice, size)[1])
    return np.float32(0.02 + 0.98 / (1 + np.exp((radii - 0.44) * lattice.pitch * 2)))


@dataclass(frozen=True)
class Camera:
    """A Lytro camera. The defaults resemble the first generation at ISO 200."""

    size: tuple = (400, 480)
    lattice: Lattice = Lattice(10.005, (201.3, 236.9), 0.3, "hexagonal")  # noqa: RUF009 (frozen)
    bit_depth: int = 12
    black_level: int = 168
    bayer: str = "BGGR"
    white_balance: tuple = (1.0, 1.0, 1.0)
    colour_matrix: tuple = F01_COLOUR_MATRIX
    exposure_bias: float = 0.0
    orientation: int = 1
    zoom_step: int = 900
    focus_step: int = 700
    pupil_shift: float = 0.08  # pitches, across the frame
    full_well: float = 4000  # electrons
    read_noise: float = 6  # electrons

    @classmethod
    def create_illum(cls, **changes):
        """Create a camera with the Illum's lattice and file format."""
        lattice = Lattice(14.293, (201.3, 236.9), -0.03, "hexagonal")
        illum = cls(lattice=lattice, bit_depth=10, black_level=64, bayer="GRBG", read_noise=3)
        return replace(illum, **{"colour_matrix": ILLUM_COLOUR_MATRIX} | changes)

    def get_colours(self):
        """Return the index of each pixel's colour."""
        pattern = np.reshape(["RGB".index(letter) for letter in self.bayer], (2, 2))
        return np.tile(pattern, np.floor_divide(self.size, 2))

    def render_shading(self):
        """Render domed lenslet images, whose brightest point moves outwards with the field."""
        centres, offsets = compute_coordinates(self.lattice, self.size)
        field = centres * self.lattice.pitch / max(self.size)
        dome = np.exp(-2.5 * abs(offsets - self.pupil_shift * field) ** 2)
        return dome * render_flat(self.lattice, self.size)

    def capture(self, scene, rng=0):
        """Return the counts for `scene(positions, offsets)`, which gives linear (..., colour)."""
        light = scene(*compute_coordinates(self.lattice, self.size))
        light = light @ np.linalg.inv(np.reshape(self.colour_matrix, (3, 3))).T / self.white_balance
        light = np.take_along_axis(light, self.get_colours()[..., None], 2)[..., 0]
        rng = np.random.default_rng(rng)
        electrons = rng.poisson(self.full_well * light.clip(0) * self.render_shading())
        values = (electrons + rng.normal(0, self.read_noise, self.size)) / self.full_well
        white_level = 2**self.bit_depth - 1
        counts = self.black_level + values * (white_level - self.black_level)
        return np.rint(counts).clip(0, white_level).astype(np.uint16)

    def create_metadata(self):
        """Create the metadata in the camera's own schema, with its typical error in the pitch."""
        pixel_pitch = 1.4e-6
        offset_y, offset_x = self.lattice.origin - (np.array(self.size) - 1) / 2
        raw_details = {
            "pixelFormat": {
                "black": dict.fromkeys(("r", "gr", "gb", "b"), self.black_level),
                "white": dict.fromkeys(("r", "gr", "gb", "b"), 2**self.bit_depth - 1),
            },
            "pixelPacking": {
                "bitsPerPixel": self.bit_depth,
                "endianness": "big" if self.bit_depth == 12 else "little",
            },
            "mosaic": {"upperLeftPixel": {"BGGR": "b", "GRBG": "gr"}[self.bayer]},
        }
        red, green, blue = self.white_balance
        is_illum = self.bit_depth == 10
        image = {
            "height": self.size[0],
            "width": self.size[1],
            "orientation": self.orientation,
            "modulationExposureBias": self.exposure_bias,
            "color": {
                "whiteBalanceGain": {"r": red, "gr": green, "gb": green, "b": blue},
                "ccm" if is_illum else "ccmRgbToSrgbArray": list(self.colour_matrix),
            },
        }
        return {
            "camera": {"model": "ILLUM" if is_illum else "F01"},
            "image": image | (raw_details if is_illum else {"rawDetails": raw_details}),
            "devices": {
                "sensor": {"pixelPitch": pixel_pitch, "iso": 200},
                "lens": {"zoomStep": self.zoom_step, "focusStep": self.focus_step, "fNumber": 2},
                "mla": {
                    "lensPitch": self.lattice.pitch * pixel_pitch / 1.0005,
                    "rotation": np.radians(self.lattice.angle),
                    "sensorOffset": {"x": offset_x * pixel_pitch, "y": offset_y * pixel_pitch},
                },
            },
        }

    def pack_counts(self, counts):
        """Return the bytes of the raw image."""
        if self.bit_depth == 12:
            a, b = counts.reshape(-1, 2).T
            columns = [a >> 4, (a & 15) << 4 | b >> 8, b & 255]
        else:
            values = counts.reshape(-1, 4).T
            columns = [*(values >> 2), sum((values[i] & 3) << 2 * i for i in range(4))]
        return np.stack(columns, 1).astype(np.uint8).tobytes()

    def create_file(self, counts, order=(0, 1, 2), metadata=None):
        """Return a container of the table of contents, metadata and image, in that `order`."""
        payloads = [
            json.dumps(metadata or self.create_metadata()).encode(),
            self.pack_counts(counts),
        ]
        frame = dict(zip(("metadataRef", "imageRef"), map(get_name, payloads), strict=True))
        return create_container({"frames": [{"frame": frame}]}, payloads, order)


def get_name(payload):
    """Return the name of a section."""
    return f"sha1-{hashlib.sha1(payload).hexdigest()}"


def create_container(table, payloads, order=None):
    """Return the bytes of a container; section 0 is the table of contents."""
    payloads = [json.dumps(table).encode(), *payloads]
    parts = [b"\x89LFP\r\n\x1a\n" + struct.pack(">II", 1, 0)]
    for index in order or range(len(payloads)):
        payload = payloads[index]
        magic = (b"\x89LFC" if index else b"\x89LFM") + b"\r\n\x1a\n"
        parts += [struct.pack(">12sI80s", magic, len(payload), get_name(payload).encode()), payload]
        parts.append(bytes(-len(payload) % 16))
    return b"".join(parts)


def create_scene(views, view_spacing, scale):
    """Return the `scene` function of linear `views`, which are centred on the lattice's origin.

    A lenslet averages over its width of `scale` pixels of the views. The views are `view_spacing`
    pitches apart, and interpolated linearly.
    """
    taps = (scale / 2 + 0.5 - abs(np.arange(-4, 5))).clip(0, 1) / scale
    for axis in (2, 3):
        views = ndimage.correlate1d(views, taps, axis)
    for axis in (2, 3):
        views = ndimage.spline_filter1d(views, axis=axis, output=np.float32)
    grid = views.shape[:2]

    def sample_scene(positions, offsets):
        positions, offsets = np.broadcast_arrays(positions, offsets)
        light = np.zeros((*positions.shape, 3))
        rows, columns = (
            (part / view_spacing + (count - 1) / 2).clip(0, count - 1)
            for part, count in zip((offsets.imag, offsets.real), grid, strict=True)
        )
        for row, column in np.ndindex(grid):
            weights = (1 - abs(rows - row)).clip(0) * (1 - abs(columns - column)).clip(0)
            is_used = weights > 0
            points = scale * positions[is_used] + complex(*views.shape[3:1:-1]) / 2
            for colour, plane in enumerate(np.moveaxis(views[row, column], 2, 0)):
                light[is_used, colour] += weights[is_used] * ndimage.map_coordinates(
                    plane, [points.imag, points.real], mode="mirror", prefilter=False
                )
        return light

    return sample_scene


def locate_view_pixels(camera, shape):
    """Return the position, in pitches, of each pixel of decoded views of `shape`."""
    margin = camera.lattice.pitch / 2
    points = np.array([margin, camera.size[1] - 1 - margin]) + 1j * np.array(
        [[margin], [camera.size[0] - 1 - margin]]
    )
    corners = camera.lattice.map_from_pixels(points)
    top = np.ceil(corners[0].imag.max() / ROW_SPACING) * ROW_SPACING
    left = np.ceil(corners[:, 0].real.max()) + 0.5
    y, x = np.indices(shape[2:4]) * ROW_SPACING
    return left + x + 1j * (top + y)


def render_true_views(camera, scene, shape):
    """Return the central views of `shape` that a perfect decoder gives."""
    offsets = _list_view_offsets(camera, shape)
    positions = locate_view_pixels(camera, shape)
    return np.array([[scene(positions, offset) for offset in row] for row in offsets])


def decode_bilinearly(camera, counts, shape):
    """Divide by the true shading, demosaic bilinearly, and resample linearly."""
    values = (counts - float(camera.black_level)) / (2**camera.bit_depth - 1 - camera.black_level)
    values /= camera.render_shading()
    triangle = np.outer([1, 2, 1], [1, 2, 1]) / 4
    kernels = [triangle, np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4, triangle]
    colours = camera.get_colours()
    planes = [ndimage.correlate(values * (colours == c), kernels[c]) for c in range(3)]
    positions = locate_view_pixels(camera, shape)
    fractions = (positions.real - np.rint(positions.imag / ROW_SPACING) / 2 + 1e-9) % 1
    views = np.zeros(shape)
    for index, offset in np.ndenumerate(_list_view_offsets(camera, shape)):
        for step, weights in enumerate([1 - fractions, fractions]):
            points = camera.lattice.map_to_pixels(positions - fractions + step + offset)
            for colour, plane in enumerate(planes):
                samples = ndimage.map_coordinates(plane, [points.imag, points.real], order=1)
                views[*index, ..., colour] += weights * samples
    return views * camera.white_balance @ np.reshape(camera.colour_matrix, (3, 3)).T


def _list_view_offsets(camera, shape):
    view_count = int(camera.lattice.pitch - 1) // 2 * 2 + 1
    y, x = (np.arange(count) - count // 2 for count in shape[:2])
    return (x + 1j * y[:, None]) / view_count
