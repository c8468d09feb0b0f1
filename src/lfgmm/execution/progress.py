"""Progress bars."""

from __future__ import annotations

from collections.abc import Iterable

from tqdm.auto import tqdm

DISPLAY_DELAY = 2  # seconds; a shorter job shows no bar unless progress=True


def create_progress_bar(
    total: int | None, label: str, progress: bool | None, items: Iterable[object] | None = None
) -> tqdm:
    """Create a bar that by default appears after a delay, and only in a terminal or a notebook."""
    return tqdm(
        items,
        total=total,
        desc=label,
        leave=False,
        delay=0 if progress else DISPLAY_DELAY,
        disable=None if progress is None else not progress,
    )
