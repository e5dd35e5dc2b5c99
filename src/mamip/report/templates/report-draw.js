// Draws the MIP and the close-ups. The patient's left is on the right of a view from the front or from below.
const COLOURS = { open: "#f0462f", accepted: "#12b25a", rejected: "#8a94a3", candidate: "#e39b00", "first-read": "#b060ff" };
const SELECTED = "#0a9bff";
const PLANES = {
  axial: { across: 0, down: 1, up: 1, through: 2, sides: ["R", "L", "A", "P"] },
  coronal: { across: 0, down: 2, up: -1, through: 1, sides: ["R", "L", "S", "I"] },
  sagittal: { across: 1, down: 2, up: -1, through: 0, sides: ["A", "P", "S", "I"] },
};

function picture(width, height, colourAt) {
  const image = new ImageData(width, height), canvas = new OffscreenCanvas(width, height);
  for (let row = 0; row < height; row++) for (let column = 0; column < width; column++) image.data.set(colourAt(column, row), 4 * (row * width + column));
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

const greys = (window) => suvOfByte.map((suv) => {
  const grey = 255 * (1 - Math.min(suv / window, 1));
  return [grey, grey, grey, 255];
});
const hots = (window) => suvOfByte.map((suv) => {
  const t = Math.min(suv / window, 1);
  return [255, 400 * t, 900 * (t - 0.72), 215 * Math.min(2.2 * t, 1) ** 1.5];
});

function label(context, text, x, y, colour, size, align = "center") {
  Object.assign(context, { font: `600 ${size}px system-ui, sans-serif`, textAlign: align, textBaseline: "middle", fillStyle: colour });
  context.fillText(text, x, y);
}

// A finding's box in a view, in the view's pixels.
function boxOf(finding, view) {
  finding.boxes ??= [];
  if (!finding.boxes[view]) {
    const box = [Infinity, Infinity, -Infinity, -Infinity];
    for (const flat of finding.voxels) {
      const [x, y] = project(view, voxelOf(flat));
      box.splice(0, 4, Math.min(box[0], x - 1.2), Math.min(box[1], y - 1.2), Math.max(box[2], x + 2.2), Math.max(box[3], y + 2.2));
    }
    finding.boxes[view] = box;
  }
  return finding.boxes[view];
}

// Returns the zoom and offset from the view's pixels to the canvas's.
function drawMip(canvas, { view, window, selected }, marked) {
  const { rows, columns } = data.views, ratio = devicePixelRatio, context = canvas.getContext("2d"), colours = greys(window);
  const width = (canvas.width = canvas.clientWidth * ratio), height = (canvas.height = canvas.clientHeight * ratio);
  const zoom = Math.min(width / columns, height / rows), left = (width - columns * zoom) / 2, top = (height - rows * zoom) / 2;
  context.imageSmoothingQuality = "high";
  context.drawImage(picture(columns, rows, (c, r) => colours[pixels.mips[mipIndex(view, c, r)]]), left, top, columns * zoom, rows * zoom);
  for (const finding of marked) {
    const [x0, y0, x1, y1] = boxOf(finding, view).map((value, n) => value * zoom + (n % 2 ? top : left));
    const chosen = finding === selected, colour = chosen ? SELECTED : COLOURS[stateOf(finding)];
    Object.assign(context, { strokeStyle: colour, lineWidth: (chosen ? 2.5 : 1.25) * ratio });
    context.setLineDash(counts(finding) ? [] : [3 * ratio, 3 * ratio]);
    context.beginPath();
    context.roundRect(x0, y0, x1 - x0, y1 - y0, 4 * ratio);
    context.stroke();
    if (chosen || marked.length <= 25) label(context, finding.id, x1 + 3 * ratio, Math.max(y0 + 4 * ratio, 8 * ratio), colour, 12 * ratio, "left");
  }
  const cos = Math.cos(angleOf(view)), sin = Math.sin(angleOf(view));
  const side = (x, y) => (x > 0.38 ? "L" : x < -0.38 ? "R" : "") + (y > 0.38 ? "P" : y < -0.38 ? "A" : "");
  label(context, side(-cos, -sin), 8 * ratio, height / 2, "#234", 16 * ratio, "left");
  label(context, side(cos, sin), width - 8 * ratio, height / 2, "#234", 16 * ratio, "right");
  return { zoom, left, top };
}

function drawCloseup(canvas, plane, { cursor, window, selected, fused }, marked) {
  const { across, down, up, sides } = PLANES[plane], context = canvas.getContext("2d"), size = canvas.width;
  const fieldMm = selected ? Math.max(190, 36 * Math.cbrt(selected.volume_ml)) : 420;
  const scale = data.spacing.map((mm) => (mm * size) / fieldMm);
  const x = (index) => size / 2 + (index - cursor[across]) * scale[across], y = (index) => size / 2 + up * (index - cursor[down]) * scale[down];
  const layer = (bytes, grid, colours) => {
    const { origin, step, shape } = grid, point = [...cursor];
    const image = picture(shape[across], shape[down], (column, row) => {
      point[across] = origin[across] + column * step[across];
      point[down] = origin[down] + row * step[down];
      return colours[byteAt(bytes, grid, point)];
    });
    context.setTransform(step[across] * scale[across], 0, 0, up * step[down] * scale[down], x(origin[across]), y(origin[down]));
    context.drawImage(image, -0.5, -0.5);
    context.resetTransform();
  };
  Object.assign(context, { fillStyle: fused ? "#000" : "#fff", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, size, size);
  if (fused) layer(pixels.ct, data.ct, suvOfByte.map((_, b) => [b, b, b, 255]));
  layer(pixels.volume, data.volume, (fused ? hots : greys)(window));
  for (const finding of marked) {
    Object.assign(context, { strokeStyle: finding === selected ? SELECTED : COLOURS[stateOf(finding)], lineWidth: 2.2, lineCap: "square" });
    context.beginPath();
    for (const flat of finding.voxels) {
      const voxel = voxelOf(flat), a = voxel[across], d = voxel[down];
      if (voxel[PLANES[plane].through] !== cursor[PLANES[plane].through]) continue;
      for (const [da, dd] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
        [voxel[across], voxel[down]] = [a + da, d + dd];
        if (inImage(voxel) && finding.voxels.has(flatOf(voxel))) continue;
        context.moveTo(x(a + (da - dd) / 2), y(d + (dd - da) / 2));
        context.lineTo(x(a + (da + dd) / 2), y(d + (dd + da) / 2));
      }
    }
    context.stroke();
  }
  [[16, size / 2], [size - 16, size / 2], [size / 2, 18], [size / 2, size - 16]].forEach(([left, top], n) => {
    context.fillStyle = "#0e1116b0";
    context.fillRect(left - 12, top - 14, 24, 26);
    label(context, sides[n], left, top, "#fff", 19);
  });
}
