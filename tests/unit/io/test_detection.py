"""No photo becomes a light field, however it was enlarged or compressed."""

import cv2
import pytest
import skimage.data
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

import lfgmm

CROP_SIZE = 600  # pixels


@settings(max_examples=12)
@given(
    name=st.sampled_from(["rocket", "astronaut", "coffee", "brick", "moon", "text"]),
    scale=st.sampled_from([1, 2, 3, 4.5, 8]),
    interpolation=st.sampled_from([cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC]),
    quality=st.sampled_from([30, 75, 90, None]),
)
@example(name="rocket", scale=3, interpolation=cv2.INTER_CUBIC, quality=90)
def test_photo_has_no_layout(tmp_path_factory, name, scale, interpolation, quality):
    path = tmp_path_factory.mktemp("photo") / ("a.jpg" if quality else "a.png")
    size = round(CROP_SIZE / scale)
    pixels = getattr(skimage.data, name)()[:size, :size]
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=interpolation)
    Image.fromarray(pixels).save(path, quality=quality)
    with pytest.raises(ValueError, match=r"layout='photo'.*from-image"):
        lfgmm.load(path)
