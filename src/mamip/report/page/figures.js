// What is measured of voxels, as domain/measurements.py and domain/reference.py measure it.
// An outline is an ascending Int32Array of flat indices, and is never changed.
function remembered(work) {
  const known = new WeakMap();
  return Object.assign((key) => known.get(key) ?? known.set(key, work(key)).get(key), { known });
}

const hottest = (voxels) => voxels.reduce((best, flat) => (pixels.suv[flat] > pixels.suv[best] ? flat : best));

const extentOf = remembered((voxels) => {
  const low = [...data.shape], high = [0, 0, 0];
  for (const flat of voxels) {
    for (let axis = 0; axis < 3; axis++) {
      const index = indexOf(flat, axis);
      if (index < low[axis]) low[axis] = index;
      if (index > high[axis]) high[axis] = index;
    }
  }
  return { low, high };
});

function suvPeak(voxels) {
  const { offsets, weights } = data.peakSphere, suv = pixels.suv, steps = Int32Array.from(offsets, flatOf);
  const reach = offsets.reduce((most, offset) => most.map((own, axis) => Math.max(own, offset[axis])));
  const whole = weights.reduce((a, b) => a + b);
  let best = 0;
  for (const flat of voxels) {
    const voxel = voxelOf(flat), clear = voxel.every((v, axis) => v >= reach[axis] && v < data.shape[axis] - reach[axis]);
    let total = 0, weight = whole;
    for (let n = 0; n < steps.length; n++) {
      if (clear || inBox(voxel.map((v, axis) => v + offsets[n][axis]))) total += weights[n] * suv[flat + steps[n]];
      else weight -= weights[n];
    }
    best = Math.max(best, total / weight);
  }
  return best;
}

function diameters(voxels) {
  const [dx, dy, dz] = data.spacing, counts = new Int32Array(NZ), { low, high } = extentOf(voxels);
  for (const flat of voxels) counts[flat % NZ]++;
  const largest = counts.indexOf(Math.max(...counts)), plane = Array.from(voxels.filter((flat) => flat % NZ === largest), voxelOf);
  const rim = plane.filter(([i], n) => plane[n - 1]?.[0] !== i || plane[n + 1]?.[0] !== i).map(([i, j]) => [i * dx, j * dy]);
  let chord = [0, 0], longest = 0;
  for (const a of rim) {
    for (const b of rim) {
      const square = Math.round(((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2) * 1000);
      if (square > longest) [chord, longest] = [[a[0] - b[0], a[1] - b[1]], square];
    }
  }
  const length = Math.hypot(...chord), across = rim.map(([x, y]) => x * chord[1] - y * chord[0]);
  const width = length && (Math.max(...across) - Math.min(...across)) / length;
  return { long_axis_mm: length + (dx + dy) / 2, short_axis_mm: width + (dx + dy) / 2, height_mm: (high[2] - low[2] + 1) * dz };
}

const measured = remembered((voxels) => {
  const center = [0, 0, 0], { low, high } = extentOf(voxels), peak = hottest(voxels), volume_ml = voxels.length * data.voxelMl;
  let total = 0;
  for (const flat of voxels) {
    total += pixels.suv[flat];
    for (let axis = 0; axis < 3; axis++) center[axis] += indexOf(flat, axis) / voxels.length;
  }
  return {
    volume_ml, suv_max: pixels.suv[peak], suv_mean: total / voxels.length, suv_peak: suvPeak(voxels), tla: total * data.voxelMl,
    center_mm: toWorld(center), peak_mm: toWorld(voxelOf(peak)), ...diameters(voxels),
    touches_edge: data.first.some((first, axis) => first + low[axis] === 0 || first + high[axis] === data.whole[axis] - 1),
  };
});
const peakOf = (finding) => toVoxel(measured(finding.voxels).peak_mm);

function totalsOf(findings) {
  const all = findings.map((f) => measured(f.voxels)), sum = (key) => all.reduce((total, own) => total + own[key], 0);
  const totals = { lesion_count: all.length, volume_ml: sum("volume_ml"), tla: sum("tla") };
  if (!all.length) return { ...totals, suv_max: null, suv_mean: null, dmax_mm: null };
  let square = 0;
  for (const { center_mm: a } of all) {
    for (const { center_mm: b } of all) square = Math.max(square, (a.left - b.left) ** 2 + (a.posterior - b.posterior) ** 2 + (a.superior - b.superior) ** 2);
  }
  return { ...totals, suv_max: Math.max(...all.map((own) => own.suv_max)), suv_mean: totals.tla / totals.volume_ml, dmax_mm: Math.sqrt(square) };
}

// The voxels whose centres lie within some mm of a point. With an axis, only those in the point's slice across it.
function ball(center, radiusMm, flatAxis = -1) {
  const voxels = [], reach = data.spacing.map((mm, axis) => (axis === flatAxis ? 0 : Math.ceil(radiusMm / mm)));
  const middle = center.map(Math.round), at = center.map((v, axis) => (axis === flatAxis ? middle[axis] : v));
  for (let i = middle[0] - reach[0]; i <= middle[0] + reach[0]; i++) {
    for (let j = middle[1] - reach[1]; j <= middle[1] + reach[1]; j++) {
      for (let k = middle[2] - reach[2]; k <= middle[2] + reach[2]; k++) {
        const voxel = [i, j, k];
        if (inBox(voxel) && (mmBetween(voxel, at) <= radiusMm + 1e-6 || flatOf(voxel) === flatOf(middle))) voxels.push(flatOf(voxel));
      }
    }
  }
  return voxels;
}

const uptakeIn = remembered((sphere) => {
  const suv = ball(toVoxel(sphere.center_mm), sphere.diameter_mm / 2).map((flat) => pixels.suv[flat]);
  const mean = (values) => values.reduce((a, b) => a + b, 0) / values.length, suv_mean = mean(suv);
  return { suv_mean, suv_sd: Math.sqrt(mean(suv.map((own) => (own - suv_mean) ** 2))) };
});
