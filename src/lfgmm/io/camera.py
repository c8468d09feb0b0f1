"""The camera that an HCI benchmark scene stores in its parameters.cfg."""

from lfgmm.core.point_cloud import Camera
from lfgmm.core.types import Shape
from lfgmm.io.errors import resolve_existing_path, wrap_read_errors
from lfgmm.io.formats import directory, hci
from lfgmm.io.record import PathLike

OPTICS_KEYS = ("focal_length_mm", "sensor_size_mm", "baseline_mm", "focus_distance_m")
SIZE_KEYS = ("image_resolution_y_px", "image_resolution_x_px")


def read_camera(path: PathLike, size: Shape) -> Camera | None:
    """Return the camera, in metres, that a directory, a zip archive or a .cfg file states.

    `size` is that of the stored views, which must equal the stated resolution.
    """
    source = resolve_existing_path(path)
    with wrap_read_errors(path):
        is_configuration = source.suffix.lower() == ".cfg"
        content = source.read_bytes() if is_configuration else directory.read_configuration(source)
        values = {key: hci.parse_number(content, key) for key in (*OPTICS_KEYS, *SIZE_KEYS)}
    numbers = [value for value in values.values() if value is not None]
    if all(values[key] is None for key in OPTICS_KEYS):
        return None
    if missing := [key for key, value in values.items() if value is None]:
        raise ValueError(f"{hci.CONFIGURATION_NAME} of '{path}' lacks {', '.join(missing)}")
    focal_length, sensor_size, baseline, focus_distance, height, width = numbers
    if (height, width) != tuple(size):
        raise ValueError(
            f"{hci.CONFIGURATION_NAME} of '{path}' describes views of {height:g}x{width:g} pixels, "
            f"but they have {size[0]}x{size[1]}; state the focal length and baseline of these views"
        )
    return Camera(focal_length / sensor_size * max(size), baseline / 1000, focus_distance)
