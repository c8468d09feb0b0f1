"""Lytro containers, sidecars and metadata."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from raw_simulation import Camera, create_container, get_name

import lfgmm
from lfgmm.io.formats.lytro import list_batch_captures, open_capture
from lfgmm.io.formats.lytro_metadata import parse_metadata

F01 = Camera(size=(64, 64))
CAMERAS = [F01, Camera.create_illum(size=(64, 72))]
COUNTS = np.full(F01.size, 500, np.uint16)
CONTAINER = F01.create_file(COUNTS)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("lytro") / "capture.lfr"


def draw_counts(camera):
    return np.random.default_rng(0).integers(2**camera.bit_depth, size=camera.size, dtype=np.uint16)


def list_paths(document, prefix=()):
    """Yield the keys that lead to each value of a JSON document."""
    if isinstance(document, dict | list):
        for key in document if isinstance(document, dict) else range(len(document)):
            yield (*prefix, key)
            yield from list_paths(document[key], (*prefix, key))


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 1, 0)])
@pytest.mark.parametrize("camera", CAMERAS, ids=["F01", "Illum"])
def test_a_container_is_read_by_content_in_any_order(camera, order, tmp_path):
    path = tmp_path / "renamed.jpg"
    path.write_bytes(camera.create_file(draw_counts(camera), order))
    np.testing.assert_array_equal(open_capture(path).read_counts(), draw_counts(camera))
    info = lfgmm.info(path)
    assert info.grid == ((9, 9) if camera is F01 else (13, 13))
    assert info.camera["model"].startswith("Lytro F01" if camera is F01 else "Lytro Illum")
    assert (info.camera["ISO"], info.camera["f-number"]) == ("200", "f/2.0")


@pytest.mark.parametrize(
    ("sidecar", "encoding", "is_embedded"),
    [("a.json", "utf-8-sig", False), ("a.TXT", "utf-8", True), ("a.RAW.txt", "utf-16", True)],
)
def test_a_raw_file_is_read_with_its_sidecar(sidecar, encoding, is_embedded, tmp_path):
    counts = draw_counts(F01)
    counts[0, :2] = 0x424, 0xD00  # packed, these are the signature of a BMP file
    (tmp_path / "a.RAW").write_bytes(F01.pack_counts(counts))
    document = F01.create_metadata()
    if is_embedded:
        document = {"master": {"picture": {"frameArray": [{"frame": {"metadata": document}}]}}}
    (tmp_path / sidecar).write_text(json.dumps(document), encoding)
    np.testing.assert_array_equal(open_capture(tmp_path / "a.RAW").read_counts(), counts)
    assert lfgmm.info(tmp_path / "a.RAW").grid == (9, 9)
    (tmp_path / "a.RAW").write_bytes(F01.pack_counts(counts)[:-3])
    with pytest.raises(ValueError, match=r"truncated .* 6141 bytes, but 64x64 pixels"):
        lfgmm.load(tmp_path / "a.RAW")


def create_focal_stack():
    frame = {"imageRef": get_name(b"absent"), "metadataRef": get_name(b"{}")}
    picture = {
        "frameArray": [{"frame": frame}],
        "accelerationArray": [{"type": "com.lytro.acceleration.refocusStack"}],
    }
    return create_container({"picture": picture}, [b"{}", b"\xff\xd8"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONTAINER[:8], "truncated: it has no table of contents"),
        (CONTAINER[:50], "truncated: the section at byte 16"),
        (CONTAINER[:-1000], "truncated: the section at byte"),
        (F01.create_file(COUNTS, (0, 1)), "truncated: its raw image or its metadata is missing"),
        (CONTAINER[:-1000] + b"\7" + CONTAINER[-999:], "its image has a wrong SHA-1 checksum"),
        (CONTAINER.replace(b"168", b"169"), "its metadata has a wrong SHA-1 checksum"),
        (CONTAINER.replace(b"\x89LFC", b"\x89XYZ"), "damaged: no section starts at byte"),
        (create_focal_stack(), "processed Lytro file that holds only a focal stack"),
        (create_container({"files": []}, []), "holds no raw frame"),
        (create_container({}, [b""] * 10_000), "more than 10000 sections"),
        (F01.create_file(COUNTS, metadata={"image": {}}), r"image\.height .* got None"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_container_names_the_cause(content, message, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"capture.lfr.*{message}"):
        lfgmm.load(path)


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(8, 1400), st.integers(0, 3), st.binary(max_size=4)), max_size=3),
    st.none() | st.integers(8, len(CONTAINER)),
)
def test_a_mutated_container_gives_its_pixels_or_a_value_error(path, mutations, length):
    content = bytearray(CONTAINER)
    for offset, removed_count, inserted in mutations:
        content[offset : offset + removed_count] = inserted
    path.write_bytes(content[:length])
    with suppress(ValueError):
        np.testing.assert_array_equal(open_capture(path).read_counts(), COUNTS)


@settings(max_examples=400)
@given(
    st.sampled_from(list(list_paths(F01.create_metadata()))),
    st.sampled_from([None, True, 0, -1, 10**400, [], {}, [[1]], "\x1b[2J"]) | st.floats(),
)
def test_mutated_metadata_is_usable_or_gives_a_value_error(keys, value):
    parent = document = F01.create_metadata()
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] = value
    try:
        metadata = parse_metadata(document)
    except ValueError:
        return
    lattice = lfgmm.Lattice(metadata.pitch, metadata.origin, metadata.angle, aspect=metadata.aspect)
    assert 5 < lattice.pitch < 40
    assert np.isfinite([*metadata.colour_matrix.flat, *metadata.white_balance]).all()
    assert (metadata.white_levels > metadata.black_levels).all()
    assert "".join(metadata.settings.values()).isprintable()


def test_a_directory_lists_its_captures_unless_it_holds_views(tmp_path):
    for name in ("a.lfp", "a-stk.lfp", "a.jpg", "b.LFR", "._b.LFR", "other.raw"):
        (tmp_path / name).write_bytes(CONTAINER)
    assert [path.name for path in list_batch_captures(tmp_path)] == ["a.lfp", "b.LFR"]
    with pytest.raises(ValueError, match=r"holds raw Lytro files.*a\.lfp"):
        lfgmm.load(tmp_path)
    lfgmm.save(tmp_path / "views", np.zeros((3, 3, 8, 8), np.uint8))
    (tmp_path / "views" / "a.lfp").write_bytes(CONTAINER)
    assert lfgmm.load(tmp_path / "views").shape == (3, 3, 8, 8)
