// The scan's pixels and geometry. A voxel is an index into the box round the body, with axes that run left, posterior
// and superior. "Flat" is its place in that box's array.
const [NX, NY, NZ] = data.shape;
const STRIDES = [NY * NZ, NZ, 1];
const pixels = {};

async function loadPet() {
  const [low, high, hot] = await Promise.all([bytesOf("low"), bytesOf("high"), inflated("hot")]);
  const exact = new Float32Array(hot), suv = (pixels.suv = new Float32Array(low.length));
  const { steps, exactFrom } = data.suv, mark = steps * exactFrom;
  for (let n = 0, next = 0; n < suv.length; n++) {
    const code = 256 * high[n] + low[n];
    suv[n] = code === mark ? exact[next++] : code / steps;
  }
  [pixels.mips, pixels.organs] = await Promise.all([bytesOf("mips"), bytesOf("organs")]);
}

// Each sheet is a JPEG of axial slices, one above the other.
async function loadCt() {
  const [width, height, count] = data.ct.shape, ct = new Uint8Array(width * height * count);
  await Promise.all(data.ct.firsts.map(async (first) => {
    const sheet = await createImageBitmap(decoded(`ct${first}`));
    const context = new OffscreenCanvas(sheet.width, sheet.height).getContext("2d", { willReadFrequently: true });
    context.drawImage(sheet, 0, 0);
    const colours = context.getImageData(0, 0, sheet.width, sheet.height).data, start = first * width * height;
    for (let n = 0; n < colours.length / 4; n++) ct[start + n] = colours[4 * n];
    sheet.close();
  }));
  pixels.ct = ct;
}

const toVoxel = (mm) => transformed(data.inverse, [mm.left, mm.posterior, mm.superior]).map(Math.round);
function toWorld(voxel) {
  const [left, posterior, superior] = transformed(data.affine, voxel);
  return { left, posterior, superior };
}
const flatOf = (voxel) => Math.round(voxel[0]) * STRIDES[0] + Math.round(voxel[1]) * NZ + Math.round(voxel[2]);
const indexOf = (flat, axis) => Math.floor(flat / STRIDES[axis]) % data.shape[axis];
const voxelOf = (flat) => [indexOf(flat, 0), indexOf(flat, 1), flat % NZ];
const inBox = (voxel) => voxel.every((v, axis) => v >= -0.5 && v < data.shape[axis] - 0.5);
const mmBetween = (a, b) => Math.hypot(...a.map((v, axis) => (v - b[axis]) * data.spacing[axis]));

// The CT has a grid of its own, given in the PET's voxels.
const ctStrides = data.ct && [1, data.ct.shape[0], data.ct.shape[0] * data.ct.shape[1]];
const ctIndex = (at, axis) => Math.round((at - data.ct.origin[axis]) / data.ct.step[axis]);
function huAt(voxel) {
  const at = voxel.map(ctIndex);
  if (at.some((index, axis) => index < 0 || index >= data.ct.shape[axis])) return null;
  return data.ct.hu[pixels.ct[at.reduce((flat, index, axis) => flat + index * ctStrides[axis], 0)]];
}

// Stored outlines are runs of flat indices into the whole scan: a first one and a length, again and again.
function voxelsOfRuns(runs) {
  const [, ny, nz] = data.whole, [i0, j0, k0] = data.first, voxels = [];
  for (let n = 0; n < runs.length; n += 2) {
    for (let at = runs[n]; at < runs[n] + runs[n + 1]; at++) {
      voxels.push((Math.floor(at / nz / ny) - i0) * STRIDES[0] + ((Math.floor(at / nz) % ny) - j0) * NZ + (at % nz) - k0);
    }
  }
  return Int32Array.from(voxels);
}

function runsOf(voxels) {
  const [, ny, nz] = data.whole, [i0, j0, k0] = data.first, runs = [];
  let last = -2;
  for (const flat of voxels) {
    const at = ((indexOf(flat, 0) + i0) * ny + indexOf(flat, 1) + j0) * nz + (flat % NZ) + k0;
    if (at === last + 1) runs[runs.length - 1]++;
    else runs.push(at, 1);
    last = at;
  }
  return runs;
}
