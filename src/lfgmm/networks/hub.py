"""Loading of Hugging Face models, by name or from a directory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.extras import require_extra


def load_from_hub[Model](name: str, load: Callable[[], Model]) -> Model:
    """Return ``load()``, which loads the model `name`, or raise an error with the remedies."""
    for module in ("torch", "transformers"):
        require_extra(module, "depth")
    try:
        return load()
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


@contextmanager
def hide_progress_bars() -> Iterator[None]:
    """Suppress the bar that transformers shows even while it loads a cached model."""
    from transformers.utils import logging

    previous_hook = logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True})
    )
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous_hook)
