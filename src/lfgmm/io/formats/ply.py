"""Point clouds as binary PLY."""

from pathlib import Path

import numpy as np

from lfgmm.core.point_cloud import PointCloud
from lfgmm.io.atomic_write import open_checked

PLY_TYPES = {"<f4": "float", "u1": "uchar"}
PROPERTIES = [
    *((name, "<f4") for name in ("x", "y", "z")),
    *((name, "u1") for name in ("red", "green", "blue")),
    ("confidence", "<f4"),
]


def write_object(path: Path, cloud: object) -> None:
    """Write one vertex for each point of `cloud`."""
    if not isinstance(cloud, PointCloud):
        raise ValueError(
            f"a .ply file stores the result of compute_point_cloud, got {type(cloud).__name__}"
        )
    columns = [*cloud.points.T, *cloud.colours.T, cloud.confidence]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment x right, y down, z forward; {'metric' if cloud.camera else 'nominal'} scale",
        f"element vertex {len(cloud)}",
        *(f"property {PLY_TYPES[dtype]} {name}" for name, dtype in PROPERTIES),
        "end_header\n",
    ]
    with open_checked(path) as file:
        file.write("\n".join(header).encode("ascii"))
        file.write(np.rec.fromarrays(columns, dtype=np.dtype(PROPERTIES)).tobytes())
