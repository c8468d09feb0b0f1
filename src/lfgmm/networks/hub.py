"""Loading of Hugging Face models, by name or from a directory."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from lfgmm.core.cache import get_cache_root
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.extras import require_extra

# The alternative to safetensors is a pickle.
_MODEL_FILES = ["*.json", "*.safetensors"]
_PINNED_REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}


def load_from_hub[Model](name: str, load: Callable[[str], Model]) -> Model:
    """Return ``load(directory)`` for the model `name`, or raise an error with the remedies."""
    for module in ("torch", "transformers"):
        require_extra(module, "depth")
    try:
        directory = name if Path(name).is_dir() else _fetch_model(name)
        with _hide_progress_bars():
            return load(directory)
    except (OSError, ValueError) as error:
        raise ParameterError(
            f"cannot load the depth model '{name}'. Its first use needs a connection to "
            "huggingface.co. Offline, pass ",
            Parameter("model", "cnn"),
            " for the built-in network, or pass as ",
            Parameter("model"),
            " a directory with the model's .json files and model.safetensors "
            f"({str(error).partition(chr(10))[0]})",
        ) from error


def _fetch_model(name: str) -> str:
    """Return the model's directory. It is downloaded, to lfgmm's cache, only if no cache has it."""
    cache_directory = get_cache_root() / "models"
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_XET_CACHE", str(cache_directory / "xet"))
    from huggingface_hub import snapshot_download

    fetch = partial(
        snapshot_download, name, revision=_PINNED_REVISIONS.get(name), allow_patterns=_MODEL_FILES
    )
    for cache in (cache_directory, None):  # None is the cache of the user's other programs
        with suppress(OSError):
            directory = Path(fetch(cache_dir=cache, local_files_only=True))
            if all(any(directory.glob(pattern)) for pattern in _MODEL_FILES):
                return str(directory)
    return fetch(cache_dir=cache_directory, max_workers=1)  # only one of the files is large


@contextmanager
def _hide_progress_bars() -> Iterator[None]:
    """Suppress the bar that transformers shows even while it loads a cached model."""
    from transformers.utils import logging

    previous_hook = logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True})
    )
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous_hook)
