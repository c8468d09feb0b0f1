"""The sidecar files of an HCI benchmark directory."""

import math
import re
from collections.abc import Mapping

CONFIGURATION_NAME = "parameters.cfg"
DISPARITY_NAME = "gt_disp_lowres.pfm"
SIDECAR_NAMES = (CONFIGURATION_NAME, DISPARITY_NAME)
GRID_KEYS = ("num_cams_y", "num_cams_x")
# The CRC-32 of a disparity file that belongs to views which have since been overwritten.
STALE_DISPARITY_KEY = "stale_disparity_crc32"


def _compile_entry(key: str) -> re.Pattern[bytes]:
    """Match a key and its value in any section. Quotes and trailing comments are allowed."""
    return re.compile(rb"(?i)(?<![^\r\n])([ \t]*%b[ \t]*[=:][ \t]*)([^\r\n;#]*)" % key.encode())


def find_values(content: bytes, key: str) -> set[str]:
    """Return the distinct values of `key` in a parameters.cfg."""
    # Keys and numbers are ASCII, so this suffices for UTF-8, UTF-16 and the code pages.
    text = content.replace(b"\0", b"").decode("ascii", "ignore").encode()
    return {value.strip(b" \t\"'").decode() for _, value in _compile_entry(key).findall(text)}


def parse_number(content: bytes, key: str) -> float | None:
    """Return the positive value of `key` in a parameters.cfg, if it has that key."""
    values = find_values(content, key)
    try:
        numbers = set(map(float, values))
    except ValueError:
        numbers = {math.nan}
    if len(numbers) > 1 or not all(0 < number < math.inf for number in numbers):
        raise ValueError(
            f"{key} in {CONFIGURATION_NAME} must be one positive number, got {sorted(values)}; "
            "correct the file"
        )
    return min(numbers, default=None)


def parse_grid(content: bytes) -> tuple[int, int] | None:
    """Return the grid that a parameters.cfg states, if it does."""
    row_count, column_count = (parse_number(content, key) for key in GRID_KEYS)
    return (round(row_count), round(column_count)) if row_count and column_count else None


def update_configuration(content: bytes, section: str, values: Mapping[str, int]) -> bytes:
    """Set `values` in a parameters.cfg, and keep its other lines. New keys go to `section`."""
    content = content.replace(b"\0", b"").lstrip(b"\xff\xfe")
    new_lines = []
    for key, value in values.items():
        content, count = _compile_entry(key).subn(rb"\g<1>%d" % value, content)
        if not count:
            new_lines.append(f"{key} = {value}\n")
    if new_lines:
        content += b"\n" * bool(content) + f"[{section}]\n{''.join(new_lines)}".encode()
    return content
