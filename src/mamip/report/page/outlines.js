// Grows outlines down to a threshold, as clinical/volume_rules.py does.
const REACH_MM = 9, MOST_GROWTH_ML = 2500;
const STEPS_26 = Array.from({ length: 27 }, (_, n) => [Math.floor(n / 9) - 1, (Math.floor(n / 3) % 3) - 1, (n % 3) - 1]).filter((step) => step.some(Boolean));
const STEPS_18 = STEPS_26.filter((step) => !step.every(Boolean));
const scratch = { owner: new Int32Array(NX * NY * NZ), painted: new Map(), stamps: new Int32Array(NX * NY * NZ), stamp: 0, uphill: new Int32Array(NX * NY * NZ) };

function eachNeighbour(flat, steps, visit) {
  const i = Math.floor(flat / STRIDES[0]), j = Math.floor(flat / NZ) % NY, k = flat % NZ;
  for (let n = 0; n < steps.length; n++) {
    const a = i + steps[n][0], b = j + steps[n][1], c = k + steps[n][2];
    if (a >= 0 && b >= 0 && c >= 0 && a < NX && b < NY && c < NZ) visit((a * NY + b) * NZ + c);
  }
}

function highestNeighbour(flat) {
  if (!scratch.uphill[flat]) {
    let best = flat;
    eachNeighbour(flat, STEPS_26, (at) => { if (pixels.suv[at] > pixels.suv[best]) best = at; });
    scratch.uphill[flat] = best + 1;
  }
  return scratch.uphill[flat] - 1;
}

// The id of the finding that each voxel lies in. The array is good until the next call.
function ownersOf(findings) {
  const { owner, painted } = scratch, wanted = new Map(findings.map((f) => [f.voxels, f.id]));
  for (const [voxels, id] of painted) if (wanted.get(voxels) !== id) for (const flat of voxels) owner[flat] = 0;
  for (const [voxels, id] of wanted) if (painted.get(voxels) !== id) for (const flat of voxels) owner[flat] = id;
  scratch.painted = wanted;
  return owner;
}

// All that is joined to an outline above a level, but for the slopes of other lesions and of normal organs.
function regrown(own, level, owner, mostMl = Infinity) {
  const { suv, organs } = pixels, { stamps } = scratch, stamp = ++scratch.stamp, { hotter, asHot, takesUp } = data.growth;
  const peak = hottest(own), id = owner[peak], kept = Array.from(own).filter((flat) => suv[flat] >= level || flat === peak);
  const visit = (at) => {
    if (suv[at] < level || owner[at] || stamps[at] === stamp) return;
    stamps[at] = stamp;
    let top = at;
    while (!owner[top] && highestNeighbour(top) !== top) top = highestNeighbour(top);
    const isNormal = takesUp[organs[top]] && !(organs[top] === organs[peak] && suv[top] >= asHot * suv[peak]);
    if (owner[top] === id || !(owner[top] || isNormal || suv[top] > hotter * suv[peak])) kept.push(at);
  };
  for (let done = 0; done < kept.length && (kept.length - own.length) * data.voxelMl < mostMl; done++) eachNeighbour(kept[done], STEPS_18, visit);
  return Int32Array.from(kept).sort();
}

// The top that a click meant. On the slope of something far hotter, it is the click itself.
function nearestPeak(voxel) {
  let flat = flatOf(voxel);
  for (let next; (next = highestNeighbour(flat)) !== flat; flat = next) {
    if (mmBetween(voxelOf(next), voxel) > REACH_MM) return pixels.suv[next] > 2 * pixels.suv[flatOf(voxel)] ? flatOf(voxel) : flat;
  }
  return flat;
}

// The median SUV a little beyond where a peak has fallen to half.
function backgroundOf(peak) {
  const voxel = voxelOf(peak), top = pixels.suv[peak];
  const around = STEPS_26.map((step) => {
    const at = (mm) => pixels.suv[flatOf(voxel.map((v, axis) => clamp(v + (step[axis] * mm) / Math.hypot(...step) / data.spacing[axis], 0, data.shape[axis] - 1)))];
    let mm = 2;
    while (mm < 90 && at(mm) >= top / 2) mm += 2;
    return at(mm < 90 ? mm + 9 : 17);
  });
  return Math.min(around.sort((a, b) => a - b)[around.length >> 1], 0.6 * top);
}

// A new outline from a peak. `levelOf` gives the threshold for an outline's hottest voxel, which may lie further on.
function grownFrom(peak, levelOf, id, others) {
  let voxels = Int32Array.of(peak);
  for (let round = 0; round < 4; round++) {
    const top = hottest(voxels);
    voxels = regrown(voxels, levelOf(top), ownersOf([...others, { id, voxels }]), MOST_GROWTH_ML);
    if (hottest(voxels) === top) break;
  }
  return voxels;
}

const united = (a, b) => Int32Array.from(new Set([...a, ...b])).sort();
const sameVoxels = (a, b) => a === b || (a.length === b.length && a.every((flat, n) => flat === b[n]));
