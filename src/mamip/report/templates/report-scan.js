// The scan's pixels and geometry. A point is a voxel index, with axes running left, posterior and superior.
const data = JSON.parse(document.getElementById("data").textContent);
const suvOfByte = Array.from({ length: 256 }, (_, b) => data.scale.softness * Math.expm1(b / data.scale.steps));
const middle = data.shape.map((n) => (n - 1) / 2);
const pixels = {};

const decoded = (text) => {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let n = 0; n < binary.length; n++) bytes[n] = binary.charCodeAt(n);
  return new Blob([bytes]);
};
const inflated = (text) => new Response(decoded(text).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();

async function loadPixels() {
  pixels.mips = new Uint8Array(await inflated(data.views.mips));
  pixels.depths = new Int8Array(await inflated(data.views.depths));
  pixels.volume = new Uint8Array(await inflated(data.volume.data));
  if (!data.ct) return;
  const sheet = await createImageBitmap(decoded(data.ct.data));
  const context = new OffscreenCanvas(sheet.width, sheet.height).getContext("2d", { willReadFrequently: true });
  context.drawImage(sheet, 0, 0);
  const [width, height, count] = data.ct.shape;
  pixels.ct = new Uint8Array(width * height * count);
  for (let k = 0; k < count; k++) {
    const tile = context.getImageData((k % data.ct.across) * width, Math.floor(k / data.ct.across) * height, width, height).data;
    for (let j = 0; j < height; j++) for (let i = 0; i < width; i++) pixels.ct[(i * height + j) * count + k] = tile[4 * (j * width + i)];
  }
}

const transformed = (matrix, p) => matrix.slice(0, 3).map((row) => row[0] * p[0] + row[1] * p[1] + row[2] * p[2] + row[3]);
const toVoxel = (mm) => transformed(data.inverse, [mm.left, mm.posterior, mm.superior]).map(Math.round);
const toWorld = (voxel) => {
  const [left, posterior, superior] = transformed(data.affine, voxel);
  return { left, posterior, superior };
};
const flatOf = ([i, j, k]) => (i * data.shape[1] + j) * data.shape[2] + k;
const voxelOf = (n) => [Math.floor(n / data.shape[2] / data.shape[1]), Math.floor(n / data.shape[2]) % data.shape[1], n % data.shape[2]];
const inImage = (voxel) => voxel.every((v, axis) => v >= 0 && v < data.shape[axis]);

// The byte at a point of the PET or the CT, which have grids of their own; 0 outside.
function byteAt(bytes, { origin, step, shape }, point) {
  const i = Math.round((point[0] - origin[0]) / step[0]), j = Math.round((point[1] - origin[1]) / step[1]), k = Math.round((point[2] - origin[2]) / step[2]);
  return i < 0 || j < 0 || k < 0 || i >= shape[0] || j >= shape[1] || k >= shape[2] ? 0 : bytes[(i * shape[1] + j) * shape[2] + k];
}
const suvAt = (point) => suvOfByte[byteAt(pixels.volume, data.volume, point)];

const angleOf = (view) => (2 * Math.PI * view) / data.views.count;

// Where a pixel of a view is stored. The second half of the views mirrors the first.
function mipIndex(view, column, row) {
  const { stored, rows, columns } = data.views;
  return ((view % stored) * rows + row) * columns + (view < stored ? column : columns - 1 - column);
}

function project(view, voxel) {
  const { rows, columns, pixelMm } = data.views, angle = angleOf(view);
  const [x, y, z] = voxel.map((v, axis) => (v - middle[axis]) * data.spacing[axis]);
  return [(x * Math.cos(angle) + y * Math.sin(angle)) / pixelMm + (columns - 1) / 2, (rows - 1) / 2 - z / pixelMm];
}

// The voxel that a pixel of a view shows, by the depth of its maximum.
function voxelShown(view, column, row) {
  const { stored, rows, columns, pixelMm, depthStep } = data.views, angle = angleOf(view);
  const depth = pixels.depths[mipIndex(view, column, row)] * depthStep * (view < stored ? 1 : -1);
  const across = (column - (columns - 1) / 2) * pixelMm;
  const mm = [across * Math.cos(angle) - depth * Math.sin(angle), across * Math.sin(angle) + depth * Math.cos(angle), ((rows - 1) / 2 - row) * pixelMm];
  return mm.map((value, axis) => Math.min(Math.max(Math.round(value / data.spacing[axis] + middle[axis]), 0), data.shape[axis] - 1));
}

function* neighbours([i, j, k]) {
  for (let n = 0; n < 27; n++) {
    const next = [i + (n % 3) - 1, j + (Math.floor(n / 3) % 3) - 1, k + Math.floor(n / 9) - 1];
    if (n !== 13 && inImage(next)) yield next;
  }
}

// The hottest voxel within a few mm of a click.
function nearestPeak(voxel) {
  const start = voxel, away = (p) => Math.hypot(...p.map((v, axis) => (v - start[axis]) * data.spacing[axis]));
  for (;;) {
    const best = [...neighbours(voxel)].filter((p) => away(p) <= 9).reduce((a, b) => (suvAt(b) > suvAt(a) ? b : a), voxel);
    if (best === voxel) return voxel;
    voxel = best;
  }
}

// A first guess at an added lesion, grown downhill. `mamip review` draws and measures the real outline.
function estimate(peak, taken) {
  const top = suvAt(peak);
  const ring = [...neighbours(peak)].map((p) => suvAt(p.map((v, axis) => peak[axis] + ((v - peak[axis]) * 14) / data.spacing[axis])));
  const around = Math.min(ring.sort((a, b) => a - b)[ring.length >> 1], 0.6 * top), level = around + data.fraction * (top - around);
  const voxels = new Set([flatOf(peak)]);
  let sum = 0;
  for (const flat of voxels) {
    const here = suvAt(voxelOf(flat));
    sum += here;
    if (voxels.size * data.voxelMl > 500) continue;
    for (const p of neighbours(voxelOf(flat))) if (suvAt(p) >= level && suvAt(p) <= here && !taken(flatOf(p))) voxels.add(flatOf(p));
  }
  return { voxels, volume_ml: voxels.size * data.voxelMl, suv_max: top, suv_mean: sum / voxels.size, suv_peak: null, tla: sum * data.voxelMl };
}
