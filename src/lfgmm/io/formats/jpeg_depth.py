"""The depth maps in portrait JPEG files: Google's GDepth and Dynamic Depth, and Apple's.

GDepth stores an image as base64 in the XMP. Dynamic Depth appends files to the JPEG and lists them
in the XMP. Apple adds an MPF frame with XMP of its own.
"""

import base64
import io
from contextlib import suppress
from xml.etree import ElementTree

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from lfgmm.core.lightfield import as_float
from lfgmm.core.types import Array
from lfgmm.io.errors import translate_decoder_errors
from lfgmm.io.images import decode_pillow_image, orient_array

XMP_HEADER = b"http://ns.adobe.com/xap/1.0/\0"
EXTENDED_XMP_HEADER = b"http://ns.adobe.com/xmp/extension/\0"
EXTENDED_XMP_PREFIX_SIZE = 40  # bytes after that header: a GUID, the total length and an offset
GDEPTH = "http://ns.google.com/photos/1.0/depthmap"
DYNAMIC_DEPTH = "http://ns.google.com/photos/dd/1.0/depthmap"
DYNAMIC_DEPTH_ITEM = "http://ns.google.com/photos/dd/1.0/item"
APPLE_PIXEL_DATA = "http://ns.apple.com/pixeldatainfo/1.0"
MAX_ASPECT_RATIO_ERROR = 0.03  # of the logarithm
MAX_DEPTH_RATIO = 100  # a point at infinity is placed at this multiple of the nearest depth

type Properties = dict[str, str]


def decode_inverse_depth(data: bytes) -> Array | None:
    """Return the positive relative inverse depth (y, x) of the upright photo, if it has any.

    Editors keep the XMP while they crop the photo or drop appended files, so a map that is
    incomplete or has another aspect ratio counts as absent.
    """
    with suppress(ValueError, LookupError, ZeroDivisionError), translate_decoder_errors():
        photo = JpegImagePlugin.jpeg_factory(io.BytesIO(data))
        width, height = photo.size
        orientation = photo.getexif().get(ExifTags.Base.Orientation, 1)
        values = _decode_google_map(photo, data)
        if values is None:
            values = _decode_apple_map(photo)
        if values is None or not np.isfinite(values).all() or values.max() <= 0:
            return None
        if abs(np.log(values.shape[0] / values.shape[1] * width / height)) < MAX_ASPECT_RATIO_ERROR:
            return orient_array(values.clip(values.max() / MAX_DEPTH_RATIO), orientation)
    return None


def _decode_google_map(photo: JpegImagePlugin.JpegImageFile, data: bytes) -> Array | None:
    elements = _parse_xmp(photo)
    if properties := _merge_properties(elements, GDEPTH):
        encoded = base64.b64decode(properties["Data"])
    elif properties := _merge_properties(elements, DYNAMIC_DEPTH):
        if properties.get("ItemSemantic", "Depth") != "Depth":
            return None
        encoded = _extract_appended_file(elements, properties["DepthURI"], data)
    else:
        return None
    samples = _decode_samples(Image.open(io.BytesIO(encoded), formats=["JPEG", "PNG"]))
    near = float(properties["Near"])
    far = float(properties["Far"])
    if properties["Format"].lower() == "rangeinverse":
        return 1 / near + samples * (1 / far - 1 / near)
    return 1 / (near + samples * (far - near)).clip(far / MAX_DEPTH_RATIO)


def _extract_appended_file(elements: list[ElementTree.Element], uri: str, data: bytes) -> bytes:
    """Return the container's item `uri`. The items end the file, in the order of their list."""
    items = [_get_properties(element, DYNAMIC_DEPTH_ITEM) for element in elements]
    end = len(data)
    for item in reversed(items):
        start = end - int(item.get("Length", 0))
        if item.get("DataURI") == uri:
            return data[max(start, 0) : end]
        end = start
    raise LookupError(uri)


def _decode_apple_map(photo: JpegImagePlugin.JpegImageFile) -> Array | None:
    for index in range(1, getattr(photo, "n_frames", 1)):
        photo.applist = []
        photo.seek(index)
        properties = _merge_properties(_parse_xmp(photo), APPLE_PIXEL_DATA)
        kind = properties.get("AuxiliaryImageType")
        if kind in ("disparity", "depth"):
            low = float(properties["FloatMinValue"])
            high = float(properties["FloatMaxValue"])
            values = low + _decode_samples(photo) * (high - low)
            return values if kind == "disparity" else 1 / values.clip(high / MAX_DEPTH_RATIO)
    return None


def _decode_samples(image: Image.Image) -> Array:
    return as_float(decode_pillow_image(image).pixels[..., 0])


def _parse_xmp(image: JpegImagePlugin.JpegImageFile) -> list[ElementTree.Element]:
    """Return all elements of the current frame's standard and extended XMP."""
    segments = [segment for _, segment in image.applist]
    packets = [item.removeprefix(XMP_HEADER) for item in segments if item.startswith(XMP_HEADER)]
    start = len(EXTENDED_XMP_HEADER) + EXTENDED_XMP_PREFIX_SIZE
    chunks = sorted(item for item in segments if item.startswith(EXTENDED_XMP_HEADER))  # by offset
    packets.append(b"".join(chunk[start:] for chunk in chunks))
    roots = [ElementTree.fromstring(packet.rstrip(b"\0")) for packet in packets if packet]
    return [element for root in roots for element in root.iter()]


def _get_properties(element: ElementTree.Element, namespace: str) -> Properties:
    """Return an element's properties in `namespace`, which are attributes or child elements."""
    pairs = [*element.attrib.items(), *((child.tag, child.text or "") for child in element)]
    names = (name.removeprefix("{").partition("}") for name, _ in pairs)
    return {
        name: value.strip()
        for (uri, _, name), (_, value) in zip(names, pairs, strict=True)
        if uri.rstrip("/") == namespace
    }


def _merge_properties(elements: list[ElementTree.Element], namespace: str) -> Properties:
    """Return the first value of each property in `namespace`."""
    return {
        name: value
        for element in reversed(elements)
        for name, value in _get_properties(element, namespace).items()
    }
