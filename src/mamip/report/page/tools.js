// What the pointer does on a picture. A tool's `press` may return what follows: `move` and `release`.
function findingAt(pane, point) {
  const voxel = pane.voxelAt(point), shown = listed().sort((a, b) => counts(b) - counts(a));
  const within = inBox(voxel) && shown.find((f) => f.voxels.includes(flatOf(voxel)));
  if (within || pane !== mip || !view.marks) return within;
  const area = (f) => {
    const [left, top, right, bottom] = mip.boxOf(f);
    return left <= point[0] && point[0] <= right && top <= point[1] && point[1] <= bottom ? (right - left) * (bottom - top) : 0;
  };
  return shown.filter((f) => area(f) && area(f) < 900).sort((a, b) => area(a) - area(b))[0];
}

// The peak that a click means, or undefined after saying why there is none.
function peakAt(pane, point, ownId = null) {
  const voxel = pane.voxelAt(point);
  if (!inBox(voxel) || pixels.suv[flatOf(voxel)] < 0.05) return void say("There is no uptake there.", true);
  const owner = ownersOf(lesionsOf(view.read)), isFree = (flat) => !owner[flat] || owner[flat] === ownId;
  const peak = [nearestPeak(voxel), flatOf(voxel)].find(isFree);
  if (!isFree(flatOf(voxel))) return void say(`That is lesion ${owner[flatOf(voxel)]} already.`, true);
  return peak;
}

function addAt(pane, point) {
  const peak = peakAt(pane, point);
  if (peak === undefined) return;
  const known = view.read.findings.find((f) => !f.remarks.merged_into && f.voxels.includes(peak));
  if (known) act(`Accepted finding ${known.id}`, (read) => decided(read, [known.id], "accepted"));
  else act(`Added lesion ${lastId + 1}`, (read) => added(read, peak));
  select(known?.id ?? lastId);
}

function panning(pane, start) {
  const center = pane.center;
  return { move: (point) => { pane.center = center.map((mm, n) => mm - (point[n] - start[n]) / pane.scale); } };
}

function zooming(pane, start) {
  const scale = pane.scale;
  return { move: (point) => pane.zoom((scale * Math.exp((start[1] - point[1]) / 150)) / pane.scale, start) };
}

function looking(pane, start) {
  const click = (point) => {
    const finding = findingAt(pane, point), voxel = pane.voxelAt(point);
    if (finding) select(finding.id, pane === mip);
    if (inBox(voxel) && !(finding && pane === mip)) lookAt(voxel, pane === mip ? null : pane);
  };
  if (pane !== mip) {
    click(start);
    return { move: (point) => lookAt(pane.voxelAt(point), pane) };
  }
  let moved = Boolean(view.player);
  const angle = view.angle;
  play(false);
  return {
    move(point) {
      moved ||= Math.abs(point[0] - start[0]) > 4;
      if (moved) turn(angle + Math.round(((start[0] - point[0]) * data.views.count) / 500));
    },
    release: (point) => moved || click(point),
  };
}

// A line or a box that follows the pointer. Its ends stay in place when the picture is moved.
function sketching(pane, start, trace, release) {
  const from = pane.inPlane(start);
  return {
    move(point) {
      const to = pane.inPlane(point);
      pane.sketch = () => trace(pane.onScreen(from), pane.onScreen(to), Math.hypot(to[0] - from[0], to[1] - from[1]));
    },
    release(point) {
      if (!release) return;
      pane.sketch = null;
      if (Math.hypot(point[0] - start[0], point[1] - start[1]) > 4) release(point);
    },
  };
}
const traceLine = (pane, from, to) => pane.stroke(GUIDE, 1.5, (line) => { line.moveTo(...from); line.lineTo(...to); });

function brushing(pane, start, erases) {
  if (pane === mip) return void say("The brush and the eraser work on the slices.", true);
  const id = view.selected, gesture = Symbol(), swept = new Set(), radius = $("brush-mm").value / 2;
  let last = start;
  const move = (point) => {
    const count = Math.ceil(Math.hypot(point[0] - last[0], point[1] - last[1]) / pane.scale / Math.max(radius / 2, 1)) || 1;
    for (let n = 1; n <= count; n++) {
      const at = pane.voxelAt(last.map((v, axis) => v + ((point[axis] - v) * n) / count));
      for (const flat of ball(at, radius, $("brush-ball").checked ? -1 : pane.through)) swept.add(flat);
    }
    last = point;
    act(`${erases ? "Erased from" : "Painted into"} lesion ${id}`, (read) => {
      const own = findingOf(read, id).voxels, voxels = erases ? own.filter((flat) => !swept.has(flat)) : united(own, swept);
      return voxels.length === own.length ? null : voxels.length ? drawn(read, id, voxels) : decided(read, [id], "rejected");
    }, gesture);
  };
  move(start);
  return { move };
}

const TOOLS = {
  look: { name: "Look", key: "v", hint: "Click to move the crosshair. Drag to turn the MIP. Double-click to add a lesion.", press: looking },
  pan: { name: "Pan", key: "p", hint: "Drag to move a picture. Shift or the middle button do that with any tool, and the right button zooms.", press: panning },
  ruler: {
    name: "Ruler", key: "l", hint: "Drag to measure.",
    press: (pane, start) => sketching(pane, start, (from, to, mm) => {
      traceLine(pane, from, to);
      pane.write(`${mm.toFixed(1)} mm`, [to[0] + 12, to[1] - 12], GUIDE, "left", true);
      say(`${mm.toFixed(1)} mm`);
    }),
  },
  add: { name: "Add", key: "i", hint: "Click the uptake, on a slice or the MIP.", press: addAt, once: true },
  point: {
    name: "Move point", key: "m", hint: "Click where the chosen lesion's outline should grow from.", edits: true, once: true,
    press(pane, point) {
      const id = view.selected, peak = peakAt(pane, point, id);
      if (peak !== undefined && act(`Moved the point of lesion ${id}`, (read) => movedTo(read, id, peak))) select(id);
    },
  },
  brush: { name: "Brush", key: "b", hint: "Drag on a slice to add voxels to the chosen lesion.", edits: true, press: (pane, start) => brushing(pane, start, false) },
  eraser: { name: "Eraser", key: "e", hint: "Drag on a slice to take voxels from the chosen lesion.", edits: true, press: (pane, start) => brushing(pane, start, true) },
  split: {
    name: "Split", key: "x", hint: "Draw a line across the chosen lesion. It cuts through all its slices.", edits: true, once: true,
    press: (pane, start) => sketching(pane, start, (from, to) => traceLine(pane, from, to), (end) => {
      const id = view.selected, isLeft = (flat) => {
        const [x, y] = pane.toScreen(voxelOf(flat));
        return (x - start[0]) * (end[1] - start[1]) > (y - start[1]) * (end[0] - start[0]);
      };
      if (!act(`Split lesion ${lastId + 1} off lesion ${id}`, (read) => split(read, id, isLeft))) say(`That line does not cross lesion ${id}.`, true);
    }),
  },
  merge: {
    name: "Merge", key: "j", hint: "Click the finding to join to the chosen lesion, on a picture or in the table.", edits: true, once: true,
    press: (pane, point) => mergeWith(findingAt(pane, point)),
  },
  box: {
    name: "Accept box", key: "o", hint: "Draw a box round the findings to accept.", once: true,
    press: (pane, start) => sketching(pane, start, (from, to) => pane.stroke(GUIDE, 1.5, (line) => line.rect(...from, to[0] - from[0], to[1] - from[1])), (end) => {
      acceptAll(listed().filter((f) => pane.crosses(f) && pane.toScreen(peakOf(f)).every((at, n) => (at - start[n]) * (at - end[n]) <= 0)));
    }),
  },
  sphere: {
    hint: "Click on a slice, in the middle of normal tissue.", once: true,
    press(pane, point) {
      const voxel = pane.voxelAt(point).map(Math.round), name = view.organ;
      if (!inBox(voxel)) return;
      const sphere = { center_mm: toWorld(voxel), diameter_mm: view.read.references[name]?.diameter_mm ?? data.diametersMm[name], placed_by: "reader" };
      act(`Placed the ${name.replace("_", " ")}'s sphere`, (read) => ({ ...read, references: { ...read.references, [name]: sphere } }));
    },
  },
};

function mergeWith(other) {
  const id = view.selected;
  if (!other || other.id === id) say("That is no other finding.", true);
  else act(`Merged finding ${other.id} into lesion ${id}`, (read) => merged(read, id, other.id));
}

function useTool(name, quietly = false) {
  if (TOOLS[name].edits && !selected()) return say("Choose a finding first, or add one.", true);
  view.tool = document.body.dataset.tool = name;
  for (const button of $("tools").children) button.ariaPressed = button.id === `tool-${name}`;
  $("brush-options").hidden = !["brush", "eraser"].includes(name);
  for (const pane of panes) pane.sketch = null;
  if (!quietly) say(TOOLS[name].hint);
  redraw();
}

function wirePane(pane) {
  const { canvas } = pane, pointOf = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  let drag = null;
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    const tool = event.button === 2 ? { press: zooming } : event.button || event.shiftKey ? TOOLS.pan : TOOLS[view.tool];
    document.activeElement.blur();
    if (tool.edits && !selected()) return useTool("look");
    canvas.setPointerCapture(event.pointerId);
    drag = { ...tool.press(pane, pointOf(event)), tool };
  };
  canvas.onpointermove = (event) => {
    const point = pointOf(event);
    view.hovered = pane;
    showProbe(pane.voxelAt(point));
    if (pane !== mip && !$("brush-options").hidden) pane.sketch = () => pane.stroke(GUIDE, 1, (line) => line.arc(...point, ($("brush-mm").value / 2) * pane.scale, 0, 2 * Math.PI));
    drag?.move?.(point);
    if (drag || pane.sketch) redraw([pane]);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    drag?.release?.(pointOf(event));
    if (drag?.tool.once) useTool("look", true);
    drag = null;
    redraw([pane]);
  };
  canvas.onpointerleave = () => {
    if (!$("brush-options").hidden) pane.sketch = null;
    showProbe(view.cursor);
    redraw([pane]);
  };
  canvas.ondblclick = (event) => view.tool === "look" && !counts(findingAt(pane, pointOf(event)) || {}) && addAt(pane, pointOf(event));
  canvas.onwheel = (event) => {
    event.preventDefault();
    const by = -Math.sign(event.deltaY);
    if (event.ctrlKey || event.metaKey) pane.zoom(1.15 ** by, pointOf(event));
    else if (pane === mip) turn(view.angle - by);
    else scroll(pane, by);
    redraw([pane]);
  };
  new ResizeObserver(() => {
    const size = pane.size;
    if (!size[0] || !size[1]) return;
    pane.scale *= Math.sqrt((size[0] * size[1]) / (pane.fitted ??= size).reduce((a, b) => a * b));
    pane.fitted = pane.extent = size;
    redraw([pane]);
  }).observe(canvas);
}
