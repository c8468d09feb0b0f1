"""Depth maps in portrait JPEG files, which are built here from the formats' descriptions."""

import base64
import io
import struct

import numpy as np
import pytest
from PIL import Image

import lfgmm
from lfgmm.io.photos import read_embedded_inverse_depth

SAMPLES = np.tile(np.linspace(0, 255, 32).round().astype(np.uint8), (24, 1))
FRACTIONS = SAMPLES / 255
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
NAMESPACES = (
    'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
    'xmlns:G="http://ns.google.com/photos/1.0/depthmap/" '
    'xmlns:D="http://ns.google.com/photos/dd/1.0/depthmap/" '
    'xmlns:I="http://ns.google.com/photos/dd/1.0/item/" '
    'xmlns:apdi="http://ns.apple.com/pixeldatainfo/1.0/"'
)


def encode_image(image, file_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


def create_xmp(attributes="", children=""):
    description = f"<rdf:Description {attributes}>{children}</rdf:Description>"
    return f"<rdf:RDF {NAMESPACES}>{description}</rdf:RDF>".encode()


def create_gdepth_file(encoding, photo=PHOTO, **options):
    """The map is in the extended XMP, whose segments are stored in reverse order."""
    data = base64.b64encode(encode_image(Image.fromarray(SAMPLES), "PNG")).decode()
    extended = create_xmp(f'G:Data="{data}"')
    segments = b""
    for offset in range(0, len(extended), 200):
        body = b"http://ns.adobe.com/xmp/extension/\0" + 32 * b"A"
        body += struct.pack(">II", len(extended), offset) + extended[offset : offset + 200]
        segments = b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body + segments
    xmp = create_xmp(f'G:Format="{encoding}" G:Near="1" G:Far="4"')
    return encode_image(photo, "JPEG", xmp=xmp, extra=segments, **options)


def create_dynamic_depth_file():
    files = {"original": b"x" * 50, "depth": encode_image(Image.fromarray(SAMPLES), "PNG")}
    files["confidence"] = b"y" * 70
    children = "".join(
        f'<rdf:li I:Length="{len(data)}" I:DataURI="{uri}"/>' for uri, data in files.items()
    )
    attributes = 'D:Format="RangeLinear" D:Near="1" D:Far="4" D:DepthURI="depth"'
    xmp = create_xmp(attributes, children)
    return encode_image(PHOTO, "JPEG", xmp=xmp) + b"".join(files.values())


def create_apple_file():
    gain_map = Image.new("L", (32, 24))
    disparity = Image.fromarray(SAMPLES)
    properties = {"AuxiliaryImageType": "disparity", "FloatMinValue": 0.5, "FloatMaxValue": 2}
    children = "".join(f"<apdi:{name}>{value}</apdi:{name}>" for name, value in properties.items())
    disparity.encoderinfo = {"xmp": create_xmp(children=children), "quality": 100}
    return encode_image(PHOTO, "MPO", save_all=True, append_images=[gain_map, disparity])


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (create_gdepth_file("RangeInverse"), 1 - 0.75 * FRACTIONS),
        (create_gdepth_file("RangeLinear"), 1 / (1 + 3 * FRACTIONS)),
        (create_dynamic_depth_file(), 1 / (1 + 3 * FRACTIONS)),
        (create_apple_file(), 0.5 + 1.5 * FRACTIONS),
    ],
    ids=["GDepth inverse", "GDepth linear", "Dynamic Depth", "Apple"],
)
def test_embedded_map_is_decoded(tmp_path, data, expected):
    (tmp_path / "photo.jpg").write_bytes(data)
    inverse_depth = read_embedded_inverse_depth(tmp_path / "photo.jpg")
    np.testing.assert_allclose(inverse_depth, expected, atol=0.01)


def test_map_is_rotated_with_the_photo(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    (tmp_path / "photo.jpg").write_bytes(create_gdepth_file("RangeLinear", exif=exif))
    depth = lfgmm.dnb.estimate_depth(tmp_path / "photo.jpg")
    assert depth.shape == (64, 48)
    assert depth[-1].mean() / depth[0].mean() == pytest.approx(4, 0.1)


@pytest.mark.parametrize(
    "data",
    [
        encode_image(PHOTO, "JPEG"),
        encode_image(PHOTO, "JPEG", xmp=b"<broken"),
        create_gdepth_file("RangeLinear", PHOTO.crop((0, 0, 48, 48))),
        create_dynamic_depth_file().partition(b"x" * 50)[0],
    ],
    ids=["plain", "invalid XMP", "cropped", "appended files dropped"],
)
def test_missing_or_outdated_map_is_absent(tmp_path, data):
    (tmp_path / "photo.jpg").write_bytes(data)
    assert read_embedded_inverse_depth(tmp_path / "photo.jpg") is None
