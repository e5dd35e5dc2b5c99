// What the reader looks at, and the steps that they can take back.
const view = {
  read: null, selected: null, cursor: data.shape.map((n) => n >> 1), angle: 0, window: 8, mode: "pet", ctWindow: "Soft tissue", marks: true,
  tool: "look", organ: null, order: [], sort: null, direction: 1, player: 0, frame: 0, stale: new Set(),
};
const steps = { done: [], undone: [], timer: 0 };
const selected = () => findingOf(view.read, view.selected);

// Pictures are drawn once for each frame.
function redraw(which = panes) {
  for (const pane of which) view.stale.add(pane);
  view.frame ||= requestAnimationFrame(drawNow);
}

function drawNow() {
  const marked = listed();
  for (const pane of view.stale) pane.draw(marked);
  view.stale.clear();
  cancelAnimationFrame(view.frame);
  view.frame = 0;
}

function showAll() {
  showTable();
  showChosen();
  showTotals();
  showSaving();
  redraw();
}

function lookAt(voxel, from = null) {
  view.cursor = voxel.map((v, axis) => clamp(v, 0, data.shape[axis] - 1));
  for (const pane of panes) if (pane !== from) pane.keepInSight(view.cursor, pane === mip || from ? 0 : 0.2);
  showProbe(view.cursor);
  redraw();
}

function select(id, goThere = true) {
  if (id !== view.selected) {
    if ($("chosen").contains(document.activeElement)) document.activeElement.blur();
    endGesture();
  }
  view.selected = findingOf(view.read, id)?.id ?? null;
  if (selected() && goThere) lookAt(peakOf(selected()));
  showAll();
  $("rows").querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
}

// Edits with the same `gesture`, such as the letters of a comment, are one step. `edit` is given the read before them.
function act(name, edit, gesture = null) {
  const last = steps.done.at(-1), goesOn = gesture && last?.gesture === gesture;
  const read = edit(goesOn ? last.read : view.read);
  if (!read) return false;
  if (!goesOn) steps.done.push({ name, gesture, read: view.read, selected: view.selected });
  steps.undone = [];
  take(read);
  say(`${name}.`);
  return true;
}

const endGesture = () => { if (steps.done.length) steps.done.at(-1).gesture = null; };

function take(read) {
  view.read = read;
  stored.pending++;
  clearTimeout(steps.timer);
  steps.timer = setTimeout(keepDraft, 250);
  showAll();
}

function keepDraft() {
  clearTimeout(steps.timer);
  showSaving(true);
  return remember(view.read).catch((error) => say(`These edits are not kept, so save them before you close the page: ${error.message}`, true));
}

function travel(from, to, verb) {
  const step = from.pop();
  if (!step) return say(`There is nothing to ${verb.toLowerCase()}.`);
  to.push({ name: step.name, read: view.read, selected: step.selected, after: view.selected });
  take(step.read);
  const place = [verb === "Redo" && step.after, step.selected, view.selected].find((id) => findingOf(view.read, id));
  select(place ?? listed()[0]?.id, place !== view.selected);
  say(`${verb}ne: ${step.name}.`);
}
const undo = () => travel(steps.done, steps.undone, "Undo");
const redo = () => travel(steps.undone, steps.done, "Redo");

// Both decisions stay on their finding, so that no later key or comment can reach another.
function decide(decision) {
  const finding = selected();
  if (!finding) return;
  const name = (own) => `${{ accepted: "Accepted", rejected: "Rejected", unreviewed: "Took back the decision on" }[own]} finding ${finding.id}`;
  if (decision === "unreviewed" && ["accepted", "rejected"].some((own) => steps.done.at(-1)?.name === name(own))) return undo();
  if (finding.decision === decision) return say(decision === "unreviewed" ? `Finding ${finding.id} has no decision.` : `${name(decision)}.`);
  act(name(decision), (read) => decided(read, [finding.id], decision));
  if (decision === "accepted" && !counts(selected())) say(`Finding ${finding.id} lies inside other lesions, and does not count a second time.`, true);
}

function acceptAll(findings) {
  const ids = findings.filter(isOpen).map((f) => f.id);
  if (ids.length) act(`Accepted ${ids.length} finding${ids.length > 1 ? "s" : ""}`, (read) => decided(read, ids, "accepted"));
  else say("None of those is still to check.");
}

function step(by) {
  const list = listed();
  select(list[clamp(list.indexOf(selected()) + by, 0, list.length - 1)]?.id);
}

function nextToCheck() {
  const list = listed(), at = list.indexOf(selected()) + 1, next = [...list.slice(at), ...list.slice(0, at)].find(isOpen);
  if (next) select(next.id);
  else say("Every finding is checked.");
}

function remark(remarks, gesture = null) {
  const id = view.selected;
  if (id) act(`Changed the ${Object.keys(remarks)[0].replace("_", " ")} of finding ${id}`, (read) => remarked(read, id, remarks), gesture);
}

function turn(angle) {
  view.angle = ((angle % data.views.count) + data.views.count) % data.views.count;
  $("angle").value = view.angle;
  $("angle-text").textContent = `${Math.round((360 * view.angle) / data.views.count)}°`;
  redraw([mip]);
}

function play(on = !view.player) {
  clearInterval(view.player);
  view.player = on ? setInterval(() => turn(view.angle + 1), 4000 / data.views.count) : 0;
  $("play").textContent = on ? "Pause" : "Play";
}

function scroll(pane, by) {
  const axis = pane.through, size = view.mode === "ct" ? Math.min(1, data.ct.step[axis]) : 1, cursor = [...view.cursor];
  cursor[axis] = (size < 1 ? cursor[axis] : pane.slice) + by * size;
  pane.sketch = null;
  lookAt(cursor, pane);
}
