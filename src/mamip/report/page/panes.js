// Draws the MIP and the slices. The patient's left is on the right of a view from the front or from below.
const COLOURS = { open: "#f0462f", accepted: "#12b25a", rejected: "#8a94a3", candidate: "#e39b00", "first-read": "#b060ff" };
const SELECTED = "#0a9bff", GUIDE = "#e8a500";
const CT_WINDOWS = { "Soft tissue": [-160, 240], Bone: [-300, 1300], Lung: [-1350, 150], Liver: [-20, 160] };
const SHADES = 1024;

const packed = (r, g, b, a = 255) => new Uint32Array(Uint8ClampedArray.of(r, g, b, a).buffer)[0];
const palette = (length, colourAt) => Uint32Array.from({ length }, (_, n) => packed(...colourAt(n)));
const GREYS = palette(SHADES, (n) => Array(3).fill(255 * (1 - n / (SHADES - 1))));
const HOTS = palette(SHADES, (n) => [255, (235 * n) / SHADES, 0, 215 * Math.min((2.2 * n) / SHADES, 1) ** 1.5]);
const ctGreys = remembered(([dark, bright]) => palette(256, (n) => Array(3).fill((255 * (data.ct.hu[n] - dark)) / (bright - dark))));
const shadeOf = (suv) => Math.min(Math.floor((suv / view.window) * SHADES), SHADES - 1);
const colourOf = (finding) => (finding.id === view.selected ? SELECTED : COLOURS[stateOf(finding)]);

// A pane shows a plane of mm: to the right and down. `center` and `scale`, in pixels a mm, place that on the screen.
class Pane {
  constructor(id) {
    Object.assign(this, { id, canvas: $(id), center: [0, 0], scale: 1, sheets: {}, sketch: null });
    this.context = this.canvas.getContext("2d", { alpha: false });
  }

  get size() { return [this.canvas.clientWidth, this.canvas.clientHeight]; }
  onScreen(mm) { return mm.map((v, n) => (v - this.center[n]) * this.scale + this.extent[n] / 2); }
  inPlane(point) { return point.map((v, n) => (v - this.extent[n] / 2) / this.scale + this.center[n]); }
  toScreen(voxel) { return this.onScreen(this.project(voxel)); }

  fit() {
    this.extent = this.size;
    this.center = this.project(data.shape.map((n) => (n - 1) / 2));
    this.scale = Math.max(Math.min(...this.fieldMm.map((mm, n) => this.extent[n] / mm)), 0.05);
  }

  zoom(factor, about = this.toScreen(view.cursor)) {
    const fixed = this.inPlane(about);
    this.scale = clamp(this.scale * factor, 0.05, 30);
    this.center = fixed.map((mm, n) => mm - (about[n] - this.extent[n] / 2) / this.scale);
  }

  keepInSight(voxel, margin) {
    const at = this.toScreen(voxel), mm = this.project(voxel);
    this.center = this.center.map((own, n) => (Math.abs(at[n] / this.extent[n] - 0.5) > 0.5 - margin ? mm[n] : own));
  }

  // Fills an image of a width and a height, and draws it with its first pixel's centre and its steps in mm.
  paint(name, [width, height], first, steps, fill) {
    let sheet = this.sheets[name];
    if (!sheet) sheet = this.sheets[name] = { canvas: new OffscreenCanvas(width, height), image: new ImageData(width, height) };
    fill(new Uint32Array(sheet.image.data.buffer));
    sheet.canvas.getContext("2d").putImageData(sheet.image, 0, 0);
    this.context.save();
    this.context.transform(steps[0] * this.scale, 0, 0, steps[1] * this.scale, ...this.onScreen(first));
    this.context.drawImage(sheet.canvas, -0.5, -0.5);
    this.context.restore();
  }

  stroke(colour, width, trace, dashed = false) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width });
    this.context.setLineDash(dashed ? [3, 3] : []);
    this.context.beginPath();
    trace(this.context);
    this.context.stroke();
  }

  write(text, [x, y], colour, align = "center", backed = false) {
    Object.assign(this.context, { font: "600 12px system-ui, sans-serif", textAlign: align, textBaseline: "middle" });
    if (backed) {
      const width = this.context.measureText(text).width + 8;
      this.context.fillStyle = "#0e1116c0";
      this.context.fillRect(x - (align === "center" ? width / 2 : 4), y - 9, width, 18);
    }
    this.context.fillStyle = colour;
    this.context.fillText(text, x, y);
  }

  draw(marked) {
    const [width, height] = (this.extent = this.size), { canvas, context } = this;
    if (!width || !height) return;
    const pixelSize = [width, height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== pixelSize[0] || canvas.height !== pixelSize[1]) [canvas.width, canvas.height] = pixelSize;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.fillStyle = this.isDark ? "#000" : "#fff";
    context.fillRect(0, 0, width, height);
    this.drawImage();
    if (view.marks) {
      this.drawFindings(marked);
      const [x, y] = this.toScreen(view.cursor);
      this.stroke(`${SELECTED}90`, 1, (line) => {
        for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) { line.moveTo(x + 22 * dx, y + 22 * dy); line.lineTo(x + 4000 * dx, y + 4000 * dy); }
      });
    }
    this.sketch?.();
    const places = [[12, height / 2], [width - 12, height / 2], [width / 2, 11], [width / 2, height - 11]];
    this.sides.forEach((side, n) => this.write(side, places[n], "#fff", "center", true));
  }
}

class SlicePane extends Pane {
  constructor(id, across, down, through, sides) {
    super(id);
    Object.assign(this, { across, down, through, sides, up: down === 2 ? -1 : 1 });
    this.fieldMm = [across, down].map((axis) => data.shape[axis] * data.spacing[axis]);
  }

  get isDark() { return view.mode !== "pet"; }
  get slice() { return Math.round(view.cursor[this.through]); }
  project(voxel) { return [voxel[this.across] * data.spacing[this.across], this.up * voxel[this.down] * data.spacing[this.down]]; }
  crosses(finding) { return extentOf(finding.voxels).low[this.through] <= this.slice && this.slice <= extentOf(finding.voxels).high[this.through]; }

  voxelAt(point) {
    const [x, y] = this.inPlane(point), voxel = [...view.cursor];
    [voxel[this.across], voxel[this.down]] = [x / data.spacing[this.across], (this.up * y) / data.spacing[this.down]];
    return voxel;
  }

  layer(name, { origin, step, shape }, strides, slice, colourAt) {
    const { across, down, through } = this, [width, height] = [shape[across], shape[down]];
    if (slice < 0 || slice >= shape[through]) return;
    this.paint(name, [width, height], this.project(origin), this.project(step), (out) => {
      for (let row = 0, n = 0; row < height; row++) {
        for (let column = 0, at = slice * strides[through] + row * strides[down]; column < width; column++, at += strides[across]) out[n++] = colourAt(at);
      }
    });
  }

  drawImage() {
    if (view.mode !== "pet") {
      const greys = ctGreys(CT_WINDOWS[view.ctWindow]), { ct } = pixels;
      this.layer("ct", data.ct, ctStrides, ctIndex(view.cursor[this.through], this.through), (at) => greys[ct[at]]);
    }
    const colours = view.mode === "pet" ? GREYS : HOTS, grid = { origin: [0, 0, 0], step: [1, 1, 1], shape: data.shape };
    if (view.mode !== "ct") this.layer("pet", grid, STRIDES, this.slice, (at) => colours[shadeOf(pixels.suv[at])]);
  }

  // Along the voxels' own edges, so that what is drawn is what is saved.
  drawFindings(marked) {
    const { across, down, through, slice } = this, [x0, y0] = this.toScreen([0, 0, 0]), [dx, dy] = this.project([1, 1, 1]).map((mm) => mm * this.scale);
    for (const finding of marked.filter((f) => this.crosses(f))) {
      const inside = new Set(finding.voxels.filter((flat) => indexOf(flat, through) === slice));
      this.stroke(colourOf(finding), finding.id === view.selected ? 2 : 1.4, (line) => {
        for (const flat of inside) {
          const a = indexOf(flat, across), d = indexOf(flat, down);
          for (const [da, dd] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
            const isImaged = a + da >= 0 && a + da < data.shape[across] && d + dd >= 0 && d + dd < data.shape[down];
            if (isImaged && inside.has(flat + da * STRIDES[across] + dd * STRIDES[down])) continue;
            line.moveTo(x0 + (a + (da - dd) / 2) * dx, y0 + (d + (dd - da) / 2) * dy);
            line.lineTo(x0 + (a + (da + dd) / 2) * dx, y0 + (d + (dd + da) / 2) * dy);
          }
        }
      }, !counts(finding));
    }
    for (const [name, sphere] of Object.entries(view.read.references).filter(([, own]) => own)) {
      const center = toVoxel(sphere.center_mm), away = (center[through] - slice) * data.spacing[through];
      const radius = Math.sqrt((sphere.diameter_mm / 2) ** 2 - away ** 2) * this.scale, [x, y] = this.toScreen(center);
      if (!(radius > 0)) continue;
      this.stroke("#14b8c4", 1.2, (line) => line.arc(x, y, radius, 0, 2 * Math.PI));
      this.write(name.replace("_", " "), [x, y - radius - 8], "#14b8c4");
    }
  }
}

class MipPane extends Pane {
  constructor(id) {
    super(id);
    const { rows, columns, pixelMm } = data.views;
    this.fieldMm = [columns * pixelMm, rows * pixelMm];
    this.suvOfByte = suvOfBytes(data.views);
    this.boxes = remembered(() => []);
  }

  get heading() {
    const angle = (2 * Math.PI * view.angle) / data.views.count;
    return [Math.cos(angle), Math.sin(angle)];
  }

  get sides() { return sidesAt(...this.heading); }

  project(voxel) {
    const [cos, sin] = this.heading, [x, y, z] = voxel.map((v, axis) => (v - data.views.middle[axis]) * data.spacing[axis]);
    return [x * cos + y * sin, -z];
  }

  crosses() { return true; }

  // The hottest voxel on the ray through a point.
  voxelAt(point) {
    const [across, down] = this.inPlane(point), [cos, sin] = this.heading, reach = Math.hypot(NX * data.spacing[0], NY * data.spacing[1]) / 2;
    let best = [-1, -1, -1], highest = -1;
    for (let depth = -reach; depth < reach; depth += data.spacing[0] / 2) {
      const voxel = [across * cos - depth * sin, across * sin + depth * cos, -down].map((mm, axis) => Math.round(mm / data.spacing[axis] + data.views.middle[axis]));
      if (inBox(voxel) && pixels.suv[flatOf(voxel)] > highest) [best, highest] = [voxel, pixels.suv[flatOf(voxel)]];
    }
    return best;
  }

  // The second half of the views mirrors the first.
  drawImage() {
    const { rows, columns, pixelMm, stored: unique } = data.views, side = view.angle < unique ? 1 : -1, start = (view.angle % unique) * rows * columns;
    const greys = this.suvOfByte.map((suv) => GREYS[shadeOf(suv)]), first = [(side * (1 - columns) * pixelMm) / 2, ((1 - rows) * pixelMm) / 2];
    this.paint("mip", [columns, rows], first, [side * pixelMm, pixelMm], (out) => {
      for (let n = 0; n < out.length; n++) out[n] = greys[pixels.mips[start + n]];
    });
  }

  boxOf({ voxels }) {
    const boxes = this.boxes(voxels);
    if (!boxes[view.angle]) {
      const [cos, sin] = this.heading, { low, high } = extentOf(voxels), zero = this.project([0, 0, 0])[0];
      let left = Infinity, right = -Infinity;
      for (const flat of voxels) {
        const mm = zero + indexOf(flat, 0) * data.spacing[0] * cos + indexOf(flat, 1) * data.spacing[1] * sin;
        [left, right] = [Math.min(left, mm), Math.max(right, mm)];
      }
      boxes[view.angle] = [[left - 5, this.project(high)[1] - 5], [right + 5, this.project(low)[1] + 5]];
    }
    return boxes[view.angle].flatMap((corner) => this.onScreen(corner));
  }

  drawFindings(marked) {
    for (const finding of marked) {
      const [left, top, right, bottom] = this.boxOf(finding), chosen = finding.id === view.selected;
      this.stroke(colourOf(finding), chosen ? 2 : 1, (line) => line.rect(Math.floor(left) + 0.5, Math.floor(top) + 0.5, Math.ceil(right - left), Math.ceil(bottom - top)), !counts(finding));
      if (chosen || marked.length <= 25) this.write(finding.id, [right + 3, top + 4], colourOf(finding), "left");
    }
  }
}

const mip = new MipPane("mip");
const slices = [new SlicePane("axial", 0, 1, 2, ["R", "L", "A", "P"]), new SlicePane("coronal", 0, 2, 1, ["R", "L", "S", "I"]), new SlicePane("sagittal", 1, 2, 0, ["A", "P", "S", "I"])];
const panes = [mip, ...slices];
