// Both scans' MIPs and slices, at one scale and with the same place in the middle, and the plot over time.
const CHANGE_COLOURS = { new: "#e0189c", larger: "#f0462f", similar: "#e39b00", smaller: "#12b25a", gone: "#0a9bff", was_there: "#8a6ad0", still_there: "#8a6ad0", outside: "#8a94a3" };
const PLANES = { axial: [0, 1, 2, "R", "L"], coronal: [0, 2, 1, "R", "L"], sagittal: [1, 2, 0, "A", "P"] };
const clicks = new Map();

async function loadScan(scan, number) {
  [scan.suv, scan.mips] = await Promise.all([bytesOf(`suv${number}`), bytesOf(`mips${number}`)]);
  const [, ny, nz] = scan.whole, strides = (scan.strides = [scan.shape[1] * scan.shape[2], scan.shape[2], 1]);
  scan.labels = new Int32Array(scan.suv.length);
  for (const [id, { runs }] of Object.entries(scan.lesions)) {
    for (let n = 0; n < runs.length; n += 2) {
      for (let at = runs[n]; at < runs[n] + runs[n + 1]; at++) {
        const voxel = transformed(scan.fromWhole, [Math.floor(at / nz / ny), Math.floor(at / nz) % ny, at % nz]);
        scan.labels[voxel.reduce((flat, v, axis) => flat + clamp(Math.round(v), 0, scan.shape[axis] - 1) * strides[axis], 0)] = id;
      }
    }
  }
}

// Clears a canvas, and draws bytes on it so that `middle`, in their pixels, lies in its middle. Returns the way there.
function drawBytes(canvas, [width, height], byteAt, scale, middle, zoom) {
  const size = [canvas.clientWidth, canvas.clientHeight], context = canvas.getContext("2d"), image = new ImageData(width, height);
  const greys = suvOfBytes(scale).map((suv) => 255 * (1 - Math.min(suv / view.window, 1)));
  for (let n = 0; n < width * height; n++) image.data.fill(greys[byteAt(n % width, Math.floor(n / width))], 4 * n, 4 * n + 3)[4 * n + 3] = 255;
  const sheet = new OffscreenCanvas(width, height), onScreen = (point) => point.map((v, n) => (v - middle[n]) * zoom[n] + size[n] / 2);
  sheet.getContext("2d").putImageData(image, 0, 0);
  [canvas.width, canvas.height] = size.map((side) => side * devicePixelRatio);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.fillStyle = "#fff";
  context.fillRect(0, 0, ...size);
  context.save();
  context.transform(zoom[0], 0, 0, zoom[1], ...onScreen([-0.5, -0.5]));
  context.drawImage(sheet, 0, 0);
  context.restore();
  Object.assign(context, { font: "600 12px system-ui, sans-serif", fillStyle: "#234" });
  return { context, size, onScreen, inPixels: (point) => point.map((v, n) => (v - size[n] / 2) / zoom[n] + middle[n]) };
}

function writeSides({ context, size }, [left, right]) {
  context.fillStyle = "#234";
  context.fillText(left, 4, size[1] / 2);
  context.fillText(right, size[0] - 4 - context.measureText(right).width, size[1] / 2);
}

function drawMip(side, scan, middleMm, pixelsPerMm) {
  const { rows, columns, pixelMm, count, stored, middle } = scan.views, angle = Math.round(view.turn * count) % count, canvas = $(`mip${side}`);
  const [cos, sin] = [Math.cos, Math.sin].map((of) => of((2 * Math.PI * angle) / count));
  const project = (mm) => {
    const [x, y, z] = transformed(scan.inverse, mm).map((v, axis) => ((v - middle[axis]) * scan.spacing[axis]) / pixelMm);
    return [x * cos + y * sin + (columns - 1) / 2, (rows - 1) / 2 - z];
  };
  const byteAt = (column, row) => scan.mips[((angle % stored) * rows + row) * columns + (angle < stored ? column : columns - 1 - column)];
  const drawn = drawBytes(canvas, [columns, rows], byteAt, scan.views, project(middleMm), Array(2).fill(pixelMm * pixelsPerMm)), { context } = drawn;
  const marks = idsOf(scan).map((id) => [id, ...drawn.onScreen(project(scan.lesions[id].peak))]);
  for (const [id, x, y] of marks) {
    const chosen = view.chosen[side] === id;
    context.strokeStyle = context.fillStyle = CHANGE_COLOURS[matchOf(side, id).change];
    context.lineWidth = chosen ? 3 : 1.3;
    context.beginPath();
    context.arc(x, y, chosen ? 10 : 7, 0, 2 * Math.PI);
    context.stroke();
    if (chosen || marks.length <= 25) context.fillText(id, x + 11, y - 3);
  }
  writeSides(drawn, sidesAt(cos, sin));
  clicks.set(canvas, (point) => {
    const away = ([, x, y]) => Math.hypot(x - point[0], y - point[1]), [nearest] = marks.filter((mark) => away(mark) < 14).sort((a, b) => away(a) - away(b));
    if (nearest) choose(side, nearest[0]);
  });
}

function drawSlice(side, scan) {
  const [across, down, through, ...sides] = PLANES[$("plane").value], canvas = $(`slice${side}`), voxel = transformed(scan.inverse, view.cursors[side]);
  const slice = Math.round(voxel[through]), size = [scan.shape[across], scan.shape[down]], isImaged = slice >= 0 && slice < scan.shape[through];
  const within = (column, row) => isImaged && column >= 0 && row >= 0 && column < size[0] && row < size[1];
  const at = (values, column, row) => (within(column, row) ? values[slice * scan.strides[through] + column * scan.strides[across] + row * scan.strides[down]] : 0);
  const zoom = [scan.spacing[across], (down === 2 ? -1 : 1) * scan.spacing[down]].map((mm) => (mm * canvas.clientWidth) / view.fieldMm);
  const drawn = drawBytes(canvas, size, (column, row) => at(scan.suv, column, row), scan.scale, [voxel[across], voxel[down]], zoom), { context } = drawn;
  context.lineWidth = 1.6;
  for (let n = 0; n < size[0] * size[1]; n++) {
    const column = n % size[0], row = Math.floor(n / size[0]), id = at(scan.labels, column, row);
    if (!id) continue;
    context.strokeStyle = CHANGE_COLOURS[matchOf(side, id).change];
    context.beginPath();
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]].filter(([dx, dy]) => at(scan.labels, column + dx, row + dy) !== id)) {
      context.moveTo(...drawn.onScreen([column + (dx - dy) / 2, row + (dy - dx) / 2]));
      context.lineTo(...drawn.onScreen([column + (dx + dy) / 2, row + (dy + dx) / 2]));
    }
    context.stroke();
  }
  context.fillStyle = "#0a9bff";
  for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) context.fillRect(drawn.size[0] / 2 + 26 * dx - 1 - 6 * dx * dx, drawn.size[1] / 2 + 26 * dy - 1 - 6 * dy * dy, 2 + 12 * dx * dx, 2 + 12 * dy * dy);
  writeSides(drawn, sides);
  if (!isImaged) context.fillText("This scan does not reach here.", 30, 40);
  clicks.set(canvas, (point) => {
    [voxel[across], voxel[down]] = drawn.inPixels(point).map(Math.round);
    const id = at(scan.labels, voxel[across], voxel[down]);
    if (id) choose(side, id);
    else lookAt(side, transformed(scan.affine, voxel));
  });
}

function drawPictures() {
  const scans = scansOf(view.pair), heights = scans.map(({ views }) => views.rows * views.pixelMm), longer = heights[1] > heights[0] ? 1 : 0;
  const middle = transformed(scans[longer].affine, scans[longer].views.middle), canvas = $("mip0");
  const pixelsPerMm = Math.min(canvas.clientHeight / heights[longer], canvas.clientWidth / 480);
  scans.forEach((scan, side) => {
    drawMip(side, scan, side === longer ? middle : mapped(longer, middle), pixelsPerMm);
    drawSlice(side, scan);
  });
}

// The whole volume of each scan, over its date where all have one.
function drawPlot() {
  const svg = (tag, attributes, text = "") => {
    const made = Object.assign(document.createElementNS($("plot").namespaceURI, tag), { textContent: text });
    for (const name in attributes) made.setAttribute(name, attributes[name]);
    return made;
  };
  const days = data.scans.map(({ date }) => Date.parse(date)), isDated = days.every((day, n) => !n || day > days[n - 1]), times = isDated ? days : days.map((_, n) => n);
  const most = Math.max(...data.scans.map((scan) => scan.volume_ml), 1e-6);
  const points = data.scans.map((scan, n) => [45 + (330 * (times[n] - times[0])) / (times.at(-1) - times[0]), 68 - (48 * scan.volume_ml) / most]);
  $("plot").replaceChildren(svg("polyline", { points: points.join(" ") }), svg("line", { x1: 20, x2: 400, y1: 68, y2: 68 }), ...points.flatMap(([x, y], n) => [
    svg("circle", { cx: x, cy: y, r: 3.5 }), svg("text", { x, y: y - 8 }, `${data.scans[n].volume_ml.toFixed(1)} mL`), svg("text", { x, y: 83 }, nameOf(data.scans[n])),
  ]));
}
