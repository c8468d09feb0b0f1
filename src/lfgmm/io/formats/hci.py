"""The sidecar files of an HCI benchmark directory."""

import re
from collections.abc import Mapping

from lfgmm.core.errors import ParameterError
from lfgmm.io.errors import GRID_PARAMETER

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


def parse_integer(content: bytes, key: str) -> int | None:
    """Return the value of `key` in a parameters.cfg, if it has one."""
    values = find_values(content, key)
    matches = [re.fullmatch(r"\+?([0-9]{1,10})(?:\.0*)?", value) for value in values]
    integers = {int(match[1]) for match in matches if match}
    if not all(matches) or len(integers) > 1:
        raise ParameterError(
            f"{key} in {CONFIGURATION_NAME} must be one integer, got "
            f"{' and '.join(map(repr, sorted(values)))}; correct the file, or pass ",
            GRID_PARAMETER,
        )
    return min(integers, default=None)


def parse_grid(content: bytes) -> tuple[int, int] | None:
    """Return the grid that a parameters.cfg states, if it does."""
    row_count, column_count = (parse_integer(content, key) for key in GRID_KEYS)
    return (row_count, column_count) if row_count and column_count else None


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
