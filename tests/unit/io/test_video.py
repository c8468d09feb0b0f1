import struct

import cv2
import numpy as np
import pytest
from PIL import Image

import lfgmm
from lfgmm.io.photos import iterate_frames
from lfgmm.visualization import encoding

LEVELS = 10 * np.arange(20)
FRAMES = np.broadcast_to(
    np.uint8(LEVELS)[:, None, None, None] + np.uint8([40, 20, 0]), (20, 32, 48, 3)
)
CODECS = {"a.mp4": "mp4v", "a.mov": "mp4v", "a.avi": "MJPG", "a.webm": "VP80"}


def write_video(path, codec="mp4v", frames=FRAMES):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, (48, 32))
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    return path


@pytest.mark.parametrize("name", CODECS)
def test_each_container_gives_its_frames_and_refuses_truncation(tmp_path, name):
    path = write_video(tmp_path / name, CODECS[name])
    np.testing.assert_allclose(255 * lfgmm.load(path, grid=(1, 20))[0], FRAMES, atol=6)
    selected = [image.pixels for image in iterate_frames(path, [7, 2])]
    np.testing.assert_allclose(selected, FRAMES[[2, 7]], atol=6)
    with pytest.raises(ValueError, match="from 0 to 19, not 20"):
        lfgmm.load(path, layout="photo", frame=20)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(ValueError, match="truncated"):
        list(iterate_frames(path))


def test_edit_list_and_rotation_are_applied(tmp_path):
    frames = FRAMES.copy()
    frames[:, :16, :16] = 255
    data = bytearray(write_video(path := tmp_path / "a.mp4", frames=frames).read_bytes())
    offset = data.rindex(b"elst") + 12  # the duration of the first segment
    struct.pack_into(">I", data, offset, struct.unpack_from(">I", data, offset)[0] // 2)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, 0, 2**16, 0, -(2**16), 0)  # clockwise
    path.write_bytes(data)
    actual = np.array([image.pixels for image in iterate_frames(path)], float)
    assert abs(actual - np.rot90(frames[:10], -1, (1, 2))).mean() < 5


def test_truncation_after_a_leading_index_is_refused(tmp_path):
    av = pytest.importorskip("av")
    with av.open(path := tmp_path / "a.mp4", "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("mpeg4", 10)
        for frame in FRAMES:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.copy(), "rgb24")))
        container.mux(stream.encode())
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(ValueError, match="truncated"):
        list(iterate_frames(path))


@pytest.mark.parametrize("suffix", ["mp4", "gif"])
def test_animation_of_quilts_asks_for_a_frame(tmp_path, suffix):
    path = tmp_path / f"scene_qs2x2a1.5.{suffix}"
    encoding.write_frames(path, list(FRAMES), overwrite=False)
    with pytest.raises(ValueError, match="pass frame="):
        lfgmm.load(path)
    lf = 255 * lfgmm.load(path, frame=3)
    assert lf.shape == (1, 4, 16, 24, 3)
    assert lf.mean() == pytest.approx(FRAMES[3].mean(), abs=4)


@pytest.mark.parametrize(("has_extra", "codec_tag"), [(True, b"avc1"), (False, b"vp09")])
def test_mp4_is_h264_with_the_extra(tmp_path, monkeypatch, has_extra, codec_tag):
    if has_extra:
        pytest.importorskip("av")
    else:
        monkeypatch.setattr(encoding.importlib.util, "find_spec", lambda name: None)
    encoding.write_frames(path := tmp_path / "a.mp4", list(FRAMES[:, :31]), overwrite=False)
    assert codec_tag in path.read_bytes()
    np.testing.assert_allclose([image.pixels for image in iterate_frames(path)], FRAMES, atol=6)


def test_playlist_with_the_name_of_a_video_is_not_followed(tmp_path):
    write_video(tmp_path / "a.mp4")
    (tmp_path / "b.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    with pytest.raises(ValueError, match="header"):
        lfgmm.load(tmp_path / "b.mp4")


@pytest.mark.parametrize("name", ["a.gif", "a.webp"])
def test_small_animation_that_states_a_huge_canvas_is_refused(tmp_path, name):
    first, *others = (Image.fromarray(frame) for frame in FRAMES)
    first.save(path := tmp_path / name, save_all=True, append_images=others)
    data = bytearray(path.read_bytes())
    if name == "a.gif":
        data[6:10] = struct.pack("<2H", 3000, 3000)
    else:
        data[24:30] = (2999).to_bytes(3, "little") * 2
    path.write_bytes(data)
    with pytest.raises(ValueError, match="frames of 3000x3000 pixels"):
        lfgmm.load(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mov"])
def test_undecodable_frames_in_mid_file_are_refused(tmp_path, name):
    frames = np.random.default_rng(0).integers(0, 256, FRAMES.shape, np.uint8)
    data = bytearray(write_video(path := tmp_path / name, frames=frames).read_bytes())
    start, length = len(data) // 2, len(data) // 6
    data[start : start + length] = bytes(length)
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"only the first \d+ frames"):
        list(iterate_frames(path))
