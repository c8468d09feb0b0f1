"""Light-field microscopy: 3-D volumes from optics or a measured stack, and their traces."""

from lfgmm.io.ome_tiff import load_volume, read_volume_metadata, save_volume
from lfgmm.microscopy.optics import FourierOptics, Optics, load_optics
from lfgmm.microscopy.psf import compute_psf
from lfgmm.microscopy.reconstruction import VolumeReconstructor, reconstruct_volume
from lfgmm.microscopy.series import reconstruct_series
from lfgmm.microscopy.traces import extract_traces
from lfgmm.microscopy.volume_operator import VolumeOperator

__all__ = [
    "FourierOptics",
    "Optics",
    "VolumeOperator",
    "VolumeReconstructor",
    "compute_psf",
    "extract_traces",
    "load_optics",
    "load_volume",
    "read_volume_metadata",
    "reconstruct_series",
    "reconstruct_volume",
    "save_volume",
]
