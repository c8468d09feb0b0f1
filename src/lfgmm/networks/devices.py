"""Validation of the `device=` argument."""

import re

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.extras import require_extra


def check_device(device: str) -> str:
    """Return `device` if it is ``"cpu"``, or a CUDA device that PyTorch can use."""
    if device == "cpu":
        return device
    match = re.fullmatch(r"cuda(?::(\d+))?", device) if isinstance(device, str) else None
    if match is None:
        raise ParameterError(
            Parameter("device"), f" must be 'cpu', 'cuda' or 'cuda:N', got {device!r}"
        )
    require_extra("torch", "gpu")
    import torch

    if int(match[1] or 0) >= (gpu_count := torch.cuda.device_count()):
        raise ParameterError(
            Parameter("device", device),
            f" is not available: PyTorch {torch.__version__} finds {gpu_count} CUDA GPUs; pass ",
            Parameter("device", "cpu"),
        )
    return device
