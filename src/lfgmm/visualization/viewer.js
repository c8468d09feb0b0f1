"use strict";
const getElement = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const data = JSON.parse(getElement("data").textContent);
const [rowCount, columnCount, height, width] = data.shape;
const mainCanvas = getElement("image");
const focusSlider = getElement("focus");
const apertureSlider = getElement("aperture");
const splitSlider = getElement("split");
const sliders = [focusSlider, apertureSlider, splitSlider];
const referenceView = [rowCount >> 1, columnCount >> 1];
const viewpoint = [...referenceView]; // (row, column) in the grid
const cursor = [height >> 1, width >> 1]; // the pixel that the slices pass through
const OUTSIDE_FRAME_WEIGHT = 1e-6; // matters only at pixels that no view covers
const MIN_DRAG_DISTANCE = 4; // pixels; a shorter movement is a click
const ARROW_KEYS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
// Views are averaged in linear light; this is rendering/gamma.py for values from 0 to 1.
const decodeSrgb = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
const encodeSrgb = (light) => (light <= 0.0031308 ? 12.92 * light : 1.055 * light ** (1 / 2.4) - 0.055);
const toLight = Float32Array.from({ length: 256 }, (_, byte) =>
  data.isSrgb ? decodeSrgb(byte / 255) : byte / 255,
);
const toByte = (light) => 255 * (data.isSrgb ? encodeSrgb(light) : light);
let mosaics; // RGBA bytes of each light field, with the views tiled
let disparityBytes;
let drag = null;
let isRedrawPending = false;

async function decodeImage(url) {
  const image = Object.assign(new Image(), { src: url });
  await image.decode();
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
  context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, image.width, image.height).data;
}

// The byte offset of line y of a view in a mosaic.
const getLineOffset = (row, column, y) => 4 * width * ((row * height + y) * columnCount + column);
const getGridIndex = (viewIndex) => [Math.floor(viewIndex / columnCount), viewIndex % columnCount];

function fillCanvas(id, canvasHeight, canvasWidth, getValue) {
  const canvas = Object.assign(getElement(id), { height: canvasHeight, width: canvasWidth });
  const image = new ImageData(canvasWidth, canvasHeight);
  for (let y = 0, offset = 0; y < canvasHeight; y++) {
    for (let x = 0; x < canvasWidth; x++, offset += 4) {
      for (let channel = 0; channel < 3; channel++) {
        image.data[offset + channel] = getValue(y, x, channel);
      }
      image.data[offset + 3] = 255;
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// The weights of lfgmm.refocus, for a square aperture centred on the viewpoint.
function computeViewWeights() {
  const radius = (apertureSlider.value * (Math.max(rowCount, columnCount) - 1)) / 2;
  const getOffset = (index) => getGridIndex(index).map((value, axis) => value - viewpoint[axis]);
  const getAxisWeight = (offset) => clamp(radius + 1 - Math.abs(offset), 0, 1);
  const weights = data.validViews.map((isValid, index) => {
    const [dy, dx] = getOffset(index);
    return isValid * getAxisWeight(dy) * getAxisWeight(dx);
  });
  if (!weights.some(Boolean)) {
    const distances = data.validViews.map((isValid, index) =>
      isValid ? Math.hypot(...getOffset(index)) : Infinity,
    );
    weights[distances.indexOf(Math.min(...distances))] = 1;
  }
  return weights;
}

// Add the pixels from xStart to xStop of one shifted view to sums of (red, green, blue, weight).
// This is rendering/shift_and_add.py with bilinear interpolation, for interactive frame rates.
function accumulateView(sums, mosaic, [row, column], viewWeight, xStart, xStop) {
  const plane = focusSlider.value * data.scale;
  const dy = -plane * (row - referenceView[0]);
  const dx = -plane * (column - referenceView[1]);
  const integerDy = Math.floor(dy);
  const integerDx = Math.floor(dx);
  const v = dy - integerDy;
  const u = dx - integerDx;
  for (let y = 0; y < height; y++) {
    const top = getLineOffset(row, column, clamp(y + integerDy, 0, height - 1));
    const bottom = getLineOffset(row, column, clamp(y + integerDy + 1, 0, height - 1));
    const isRowInside = y + dy >= -0.5 && y + dy <= height - 0.5;
    for (let x = xStart, offset = 4 * (y * width + xStart); x < xStop; x++, offset += 4) {
      const isInside = isRowInside && x + dx >= -0.5 && x + dx <= width - 0.5;
      const weight = isInside ? viewWeight : viewWeight * OUTSIDE_FRAME_WEIGHT;
      const left = 4 * clamp(x + integerDx, 0, width - 1);
      const right = 4 * clamp(x + integerDx + 1, 0, width - 1);
      for (let c = 0; c < 3; c++) {
        const upper =
          toLight[mosaic[top + left + c]] * (1 - u) + toLight[mosaic[top + right + c]] * u;
        const lower =
          toLight[mosaic[bottom + left + c]] * (1 - u) + toLight[mosaic[bottom + right + c]] * u;
        sums[offset + c] += weight * (upper + v * (lower - upper));
      }
      sums[offset + 3] += weight;
    }
  }
}

function drawCanvases() {
  isRedrawPending = false;
  const weights = computeViewWeights();
  const sums = new Float32Array(4 * height * width);
  const splitX = mosaics.length > 1 ? Math.round(splitSlider.value * width) : width;
  weights.forEach((weight, index) => {
    if (!weight) return;
    accumulateView(sums, mosaics[0], getGridIndex(index), weight, 0, splitX);
    accumulateView(sums, mosaics.at(-1), getGridIndex(index), weight, splitX, width);
  });
  fillCanvas("image", height, width, (y, x, channel) => {
    const offset = 4 * (y * width + x);
    return toByte(sums[offset + channel] / sums[offset + 3]);
  });
  const [viewRow, viewColumn] = viewpoint.map(Math.round);
  const getPixel = (row, column, y, x, channel) =>
    mosaics[x < splitX ? 0 : 1][getLineOffset(row, column, y) + 4 * x + channel];
  fillCanvas("xu", columnCount, width, (column, x, c) => getPixel(viewRow, column, cursor[0], x, c));
  fillCanvas("yv", height, rowCount, (y, row, c) => getPixel(row, viewColumn, y, cursor[1], c));
  fillCanvas("weights", rowCount, columnCount, (row, column, channel) => {
    return 225 - weights[row * columnCount + column] * [200, 120, 20][channel];
  });
  getElement("divider").style.left = `${100 * splitSlider.value}%`;
  for (const slider of sliders) slider.nextSibling.value = Number(slider.value).toFixed(2);
  mainCanvas.dataset.viewpoint = viewpoint;
}

function requestRedraw() {
  if (!isRedrawPending) requestAnimationFrame(drawCanvases);
  isRedrawPending = true;
}

function setViewpoint(row, column) {
  viewpoint[0] = clamp(row, 0, rowCount - 1);
  viewpoint[1] = clamp(column, 0, columnCount - 1);
  requestRedraw();
}

function setCursor(y, x) {
  cursor[0] = clamp(Math.floor(y), 0, height - 1);
  cursor[1] = clamp(Math.floor(x), 0, width - 1);
  requestRedraw();
}

function focusAtCursor() {
  const [low, high] = data.disparityRange;
  const fraction = disparityBytes[4 * (cursor[0] * width + cursor[1])] / 255;
  focusSlider.value = (low + fraction * (high - low)) / data.scale;
  if (!Number(apertureSlider.value)) apertureSlider.value = 1; // a pinhole has no focal plane
  requestRedraw();
}

function addEventListeners() {
  mainCanvas.onpointerdown = (event) => {
    mainCanvas.setPointerCapture(event.pointerId);
    drag = { y: event.clientY, x: event.clientX, start: [...viewpoint], hasMoved: false };
  };
  mainCanvas.onpointermove = (event) => {
    if (!drag) return;
    const dy = event.clientY - drag.y;
    const dx = event.clientX - drag.x;
    const viewsPerPixel = (2 * Math.max(rowCount, columnCount)) / mainCanvas.clientWidth;
    drag.hasMoved ||= Math.hypot(dy, dx) > MIN_DRAG_DISTANCE;
    if (!drag.hasMoved) return;
    // The foreground follows the pointer, so the camera moves in the opposite direction.
    setViewpoint(drag.start[0] - dy * viewsPerPixel, drag.start[1] - dx * viewsPerPixel);
  };
  mainCanvas.onpointerup = (event) => {
    if (drag && !drag.hasMoved) {
      const y = (event.offsetY / mainCanvas.clientHeight) * height;
      const x = (event.offsetX / mainCanvas.clientWidth) * width;
      setCursor(y, x);
      focusAtCursor();
    }
    drag = null;
  };
  mainCanvas.onpointercancel = () => (drag = null);
  mainCanvas.onkeydown = (event) => {
    const direction = ARROW_KEYS[event.key];
    if (event.key === "Enter") {
      focusAtCursor();
    } else if (!direction) {
      return;
    } else if (event.shiftKey) {
      setCursor(cursor[0] + 4 * direction[0], cursor[1] + 4 * direction[1]);
    } else {
      setViewpoint(Math.round(viewpoint[0]) + direction[0], Math.round(viewpoint[1]) + direction[1]);
    }
    event.preventDefault();
  };
  for (const slider of sliders) slider.oninput = requestRedraw;
}

Promise.all([data.disparity, ...data.mosaics].map(decodeImage)).then((images) => {
  [disparityBytes, ...mosaics] = images;
  document.body.classList.toggle("single", mosaics.length < 2);
  const displayWidth = (512 * width) / Math.max(width, height);
  getElement("canvases").style.gridTemplate = `auto 54px / minmax(0, ${displayWidth}px) 54px`;
  getElement("frame").style.aspectRatio = width / height;
  focusSlider.min = Math.floor(Math.min(data.disparityRange[0] / data.scale - 0.5, 0));
  focusSlider.max = Math.ceil(Math.max(data.disparityRange[1] / data.scale + 0.5, 0));
  focusSlider.value = data.subjectDisparity / data.scale;
  addEventListeners();
  drawCanvases();
});
