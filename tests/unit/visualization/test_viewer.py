"""The viewer, in headless Chromium."""

import shutil

import numpy as np
import pytest
from support import convert_to_uint8, render_scene

import lfgmm

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

LF, DISPARITY = render_scene(size=(64, 96), disparity=(-1.5, 1.5), layers=2)
LF = convert_to_uint8(LF)
READ_CANVAS_SCRIPT = """async (canvas) => {
  await new Promise(requestAnimationFrame);
  return [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data];
}"""


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(has_touch=True), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


def load_viewer(page, viewer):
    page.set_content(viewer.html)
    page.wait_for_selector("#image[data-viewpoint]")
    return page.locator("#image")


def read_canvas(canvas):
    return np.reshape(
        canvas.evaluate(READ_CANVAS_SCRIPT), (-1, int(canvas.get_attribute("width")), 4)
    )[..., :3]


def test_dragging_and_keys_move_the_viewpoint(page):
    canvas = load_viewer(page, lfgmm.show(LF))
    assert DISPARITY.min() < float(page.input_value("#focus")) < DISPARITY.max()
    page.fill("#focus", "0")
    np.testing.assert_array_equal(read_canvas(canvas), LF[2, 2])
    np.testing.assert_array_equal(read_canvas(page.locator("#xu")), LF[2, :, 32])
    np.testing.assert_array_equal(read_canvas(page.locator("#yv")), LF[:, 2, :, 48].swapaxes(0, 1))
    canvas.drag_to(canvas, source_position={"x": 20, "y": 300}, target_position={"x": 400, "y": 10})
    np.testing.assert_array_equal(read_canvas(canvas), LF[4, 0])
    canvas.press("ArrowRight")
    np.testing.assert_array_equal(read_canvas(canvas), LF[4, 1])


@pytest.mark.parametrize("gesture", ["click", "tap"])
def test_a_click_focuses_as_refocus_does(page, gesture):
    canvas, truth = load_viewer(page, lfgmm.show(LF)), DISPARITY[2, 2]
    for y, x in ((20, 20), (40, 70)):
        getattr(canvas, gesture)(position={"x": (x + 0.5) * 512 / 96, "y": (y + 0.5) * 512 / 96})
        plane = float(page.input_value("#focus"))
        assert plane == pytest.approx(truth[y, x], abs=0.15)
        assert (
            abs(
                read_canvas(canvas) - 255 * lfgmm.refocus(LF, plane, smooth=False, gamma="srgb")
            ).mean()
            < 1.5
        )
    page.fill("#aperture", "0.3")
    assert (
        abs(read_canvas(canvas) - 255 * lfgmm.refocus(LF, plane, aperture=0.3, gamma="srgb")).mean()
        < 1.5
    )


def test_slices_align_with_the_image_and_fit_the_iframe(page):
    viewer = lfgmm.show(LF, LF, title="A title")
    canvas = load_viewer(page, viewer).bounding_box()
    assert page.locator("#yv").bounding_box()["height"] == pytest.approx(canvas["height"], abs=1)
    assert page.locator("#xu").bounding_box()["width"] == pytest.approx(canvas["width"], abs=1)
    assert page.locator("main").bounding_box()["height"] < viewer.height


def test_comparison_slider_splits_the_image(page):
    canvas = load_viewer(page, lfgmm.show(LF // 2, LF))
    page.fill("#split", "0.25")
    np.testing.assert_array_equal(
        read_canvas(canvas), np.hstack([LF[2, 2, :, :24] // 2, LF[2, 2, :, 24:]])
    )


def test_dim_data_is_brightened_and_large_data_reduced(page):
    canvas = load_viewer(page, lfgmm.show(LF.astype(np.uint16) * 16, size=48))
    assert read_canvas(canvas).shape == (32, 48, 3)
    assert read_canvas(canvas).max() > 200
    assert "shown as" in page.inner_text("main")


def test_viewers_share_a_page_and_text_stays_text(page):
    text = '</title></script><img src=x onerror="document.body.remove()">$data&amp;'
    page.set_content(
        "".join(
            lfgmm.show(lf, lf, title=text, labels=(text, "b"))._repr_html_() for lf in (LF, LF // 2)
        )
    )
    first, second = (page.frame_locator(f"iframe >> nth={n}") for n in (0, 1))
    first.locator("#image[data-viewpoint]").press("ArrowUp")
    first.locator("#focus").fill("0")
    np.testing.assert_array_equal(read_canvas(first.locator("#image")), LF[1, 2])
    assert second.locator("#image[data-viewpoint]").get_attribute("data-viewpoint") == "2,2"
    assert first.locator("h1").text_content() == text
    assert first.locator("img").count() == 0


def test_the_command_writes_a_page_without_external_requests(page, run_cli, tmp_path):
    lfgmm.save("a&b.h5", LF)
    run_cli("view", "a&b.h5", "page.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "page.html").as_uri())
    page.wait_for_selector("#image[data-viewpoint]")
    assert page.title() == "a&b.h5"
    assert len([url for url in requests if not url.startswith("data:")]) == 1


@pytest.mark.parametrize(("gamma", "expected"), [(None, 56), ("linear", 10)])
def test_eight_bit_colour_is_averaged_in_linear_light(page, gamma, expected):
    lf = np.zeros((5, 5, 24, 24, 3), np.uint8)
    lf[:, :, 12, 12] = 255
    canvas = load_viewer(page, lfgmm.show(lf, gamma=gamma))
    page.fill("#aperture", "1")
    page.fill("#focus", "1")
    assert read_canvas(canvas)[10:15, 10:15] == pytest.approx(expected, abs=1)


def test_volume_with_second_array_is_refused():
    volume = np.zeros((4, 6, 6))
    with pytest.raises(ValueError, match="excludes after="):
        lfgmm.show(volume, volume, voxel_size=(1, 1, 1))
