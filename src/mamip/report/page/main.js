// Saving, the keys, and the start.
async function save() {
  if ($("save").disabled) return;
  endGesture();
  clearTimeout(steps.timer);
  const read = view.read, file = decisionsFile(read);
  if (!served) {
    for (const { id, runs } of file.decisions) if (runs) stored.sent.add(id);
    stored.downloaded = read;
    remember(read, file).catch(() => { stored.pending = 0; });
    say(`Saved. To apply it: mamip review SCAN_FOLDER ${download(file)}. With \`mamip open\`, Save does that itself.`);
    return showSaving(true);
  }
  $("save").disabled = document.querySelector("main").inert = true;
  say("Saving…");
  try {
    const { reading, notes, sendable } = await post("review", file);
    Object.assign(stored, { reading, read: readOf(reading), draftId: randomKey(), sent: new Set(), pending: 0 });
    if (reading.revision !== file.revision + 1) steps.done = steps.undone = [];
    served.sendable = sendable;
    view.read = stored.read;
    showRules();
    select(view.selected, false);
    say(["Saved and applied.", ...notes].join(" "));
  } catch (error) {
    await keepDraft();
    say(`Not applied: ${error.message}`, true);
    offer(file, "These edits were not applied. ", false);
  }
  $("save").disabled = document.querySelector("main").inert = false;
}

// A draft that an earlier report left is never shown as if it were stored, and never dropped unasked.
function offer(draft, text = null, isKept = true) {
  const sameRun = draft.run === data.run, when = draft.saved ? ` of ${new Date(draft.saved).toLocaleString()}` : "";
  const textContent = text ?? `A draft${when}${sameRun ? "" : " for another run of this scan"} has edits that are not applied. `;
  const notice = element("p", { className: "warning", role: "alert", textContent });
  const button = (name, onclick) => notice.append(element("button", { textContent: name, onclick }), " ");
  const drop = () => { if (isKept) drafts.drop(draft); notice.remove(); };
  if (sameRun && isKept) button("Restore it", () => { act("Restored the draft", () => restored(draft)); keepDraft().then(drop); });
  else button("Save it as a file", () => say(`To apply it: mamip review SCAN_FOLDER ${download(draft)}`));
  button(isKept ? "Discard it" : "Close", drop);
  $("drafts").append(notice);
}

function setMode(mode) {
  if (pixels.ct) $("mode").value = view.mode = mode;
  redraw();
}

function setWindow(suv) {
  view.window = suv;
  $("window").value = Math.log10(suv);
  $("window-text").textContent = `0–${suv.toFixed(suv < 10 ? 1 : 0)}`;
  redraw();
}

const zoomSlices = (factor) => { for (const pane of slices) pane.zoom(factor); redraw(); };
const fitAll = () => { for (const pane of panes) pane.fit(); redraw(); };
const scrolled = () => (slices.includes(view.hovered) ? view.hovered : slices[0]);
const KEYS = {
  arrowleft: () => turn(view.angle - 1), arrowright: () => turn(view.angle + 1), arrowup: () => step(-1), arrowdown: () => step(1),
  pageup: () => scroll(scrolled(), 1), pagedown: () => scroll(scrolled(), -1), " ": () => play(), escape: () => useTool("look"),
  a: () => decide("accepted"), r: () => decide("rejected"), u: () => decide("unreviewed"), n: nextToCheck, s: save,
  h: () => $("marks").click(), c: () => $("show-candidates").click(), "?": () => $("help").togglePopover(),
  f: () => setMode({ fused: "pet", pet: "ct", ct: "fused" }[view.mode]), "+": () => zoomSlices(1.25), "-": () => zoomSlices(0.8), 0: fitAll,
  ...Object.fromEntries(Object.keys(data.sites).map((site, n) => [n + 1, () => remark({ site, region: null })])),
  ...Object.fromEntries(Object.entries(TOOLS).filter(([, tool]) => tool.key).map(([name, { key }]) => [key, () => useTool(name)])),
};

// A focused control keeps the keys that it uses itself.
function onKey(event) {
  const key = event.key.toLowerCase(), { target } = event, types = target.matches("input[type=text], textarea");
  if ((key === "escape" && target.matches("input, textarea, select")) || (key === "enter" && target.matches("input[type=text]"))) return target.blur();
  let action = KEYS[key];
  if (event.ctrlKey || event.metaKey) action = { s: save, ...(!types && { z: event.shiftKey ? redo : undo, y: redo }) }[key];
  else if (types || target.matches("select") || (target.matches("[type=range]") && /^(arrow|page)/.test(key)) || (target.matches("button, input, a") && key === " ")) return;
  if (!action || event.altKey || $("save").disabled || (key === "escape" && $("help").matches(":popover-open"))) return;
  event.preventDefault();
  action();
}

function wireControls() {
  $("tools").append(...Object.entries(TOOLS).filter(([, tool]) => tool.name).map(([name, tool]) => (
    element("button", { id: `tool-${name}`, textContent: tool.name, title: `${tool.hint} (${tool.key.toUpperCase()})`, onclick: () => useTool(name) }))));
  $("ct-window").append(...Object.keys(CT_WINDOWS).map((name) => new Option(name)));
  $("angle").max = data.views.count - 1;
  $("angle").oninput = () => turn(Number($("angle").value));
  $("window").oninput = () => setWindow(10 ** $("window").value);
  $("mode").onchange = () => setMode($("mode").value);
  $("ct-window").onchange = () => { view.ctWindow = $("ct-window").value; redraw(); };
  $("marks").onchange = () => { view.marks = $("marks").checked; redraw(); };
  const discard = () => confirm("Discard the edits that are not applied?") && act("Discarded the edits", () => stored.read) && select(view.selected ?? listed()[0]?.id, false);
  const send = () => post("send", {}).then(({ message }) => { served.sendable = false; showSaving(); say(message); }, (error) => say(error.message, true));
  const buttons = { play: () => play(), save, undo, redo, discard, send, fit: fitAll, "zoom-in": () => zoomSlices(1.25), "zoom-out": () => zoomSlices(0.8) };
  for (const id in buttons) $(id).onclick = () => buttons[id]();
  for (const pane of panes) $(`${pane.id}-large`).onclick = () => pane.canvas.parentElement.classList.toggle("large");
  // After a choice with the mouse, the keys belong to the reading again.
  for (const control of document.querySelectorAll("select, [type=range], [type=checkbox], button")) {
    control.addEventListener("pointerdown", () => { control.dataset.byMouse = "yes"; });
    control.addEventListener("keydown", () => delete control.dataset.byMouse);
    control.addEventListener(control.matches("button") ? "click" : "change", () => control.dataset.byMouse && !control.matches("[type=range]") && control.blur());
  }
  $("worklist").hidden = !served;
  $("earlier").append(...(served?.earlier ?? []).map(({ name, date }) => element("a", { href: `follow-up/${encodeURIComponent(name)}/report.html`, textContent: `Compare with ${date || name}` })));
}

async function start() {
  await Promise.all([loadPet(), data.ct && loadCt()]);
  view.read = stored.read = readOf(stored.reading);
  const { own, earlier } = recall();
  if (own) view.read = restored(own);
  if (own?.downloaded) stored.downloaded = view.read;
  earlier.forEach((draft) => offer(draft));
  for (const wire of [wireControls, wireTable, wireChosen, wireStage, sortRows, fitAll]) wire();
  panes.forEach(wirePane);
  if (listed().length) for (const pane of slices.slice(1)) pane.scale = Math.min(pane.extent[0] / slices[1].fieldMm[0], pane.extent[1] / 240);
  setWindow(view.window);
  setMode("fused");
  turn(0);
  useTool("look");
  addEventListener("keydown", onKey);
  addEventListener("storage", (event) => event.key === ownKey() && location.reload());
  if (otherTabs) otherTabs.onmessage = (event) => event.data === ownKey() && location.reload();
  addEventListener("beforeunload", (event) => {
    if (!stored.pending) return;
    try {
      if (served) throw new Error();
      localStorage.setItem(ownKey(), JSON.stringify(decisionsFile(view.read)));
    } catch {
      keepDraft();
      event.preventDefault();
    }
  });
  if (data.firstRead) {
    const number = (rank) => view.read.findings.filter((f) => f.origin !== "reader" && novelty(f) === rank).length;
    say(`Only mamip: ${number(0)}. Only the first read: ${number(1)}. Both: ${number(2)}.`);
  }
  lookAt(view.cursor);
  select((listed().find(isOpen) ?? listed()[0])?.id);
  showSaving(true);
  drawNow();
  document.body.dataset.ready = "true";
}

start().catch((error) => {
  say(`This browser cannot show the report: ${error.message}. The findings are in report.pdf too.`, true);
  throw error;
});
