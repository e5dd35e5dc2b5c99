// The table, the controls and the keys. Text only ever enters the page through textContent.
const $ = (id) => document.getElementById(id);
const state = { view: 0, window: 8, selected: null, cursor: middle.map(Math.round), fused: Boolean(data.ct), sort: null, direction: 1, player: 0 };
const STATES = { open: "To check", accepted: "Accepted", rejected: "Rejected", candidate: "Candidate", "first-read": "First read only" };
const figure = (key, digits) => ({ value: (f) => f[key] ?? -1, text: (f) => (f[key] == null ? "–" : (f.estimated ? "≈" : "") + f[key].toFixed(digits)) });
const wording = (text) => ({ value: text, text, words: true });
const novelty = (f) => (f.origin === "first_read" ? 1 : isCandidate(f) ? 3 : f.in_first_read ? 2 : 0);
const COLUMNS = {
  "#": { value: (f) => f.id, text: (f) => f.id },
  Status: wording((f) => (f.origin === "reader" && counts(f) ? "Added" : STATES[stateOf(f)])),
  ...(data.firstRead && { "Found by": wording((f) => (f.origin === "reader" ? "Reader" : f.origin === "first_read" ? "First read" : f.in_first_read ? "Both" : "Only mamip")) }),
  Score: figure("score", 2), SUVmax: figure("suv_max", 1), SUVmean: figure("suv_mean", 1), SUVpeak: figure("suv_peak", 1),
  mL: figure("volume_ml", 2), TLA: figure("tla", 1),
  Site: wording((f) => SITES[f.site] ?? ""),
  Comment: wording((f) => [f.touches_edge && "Cut by the image's edge.", f.comment].filter(Boolean).join(" ")),
};
let placement;

function listed() {
  const value = state.sort ? COLUMNS[state.sort].value : (f) => (data.firstRead ? novelty(f) : 0);
  return findings
    .filter((f) => $("show-candidates").checked || !isCandidate(f))
    .sort((a, b) => state.direction * ((value(a) > value(b)) - (value(a) < value(b))) || a.id - b.id);
}
const marked = () => ($("marks").checked ? listed() : []);

function showMip() {
  placement = drawMip($("mip"), state, marked());
  $("angle").value = state.view;
  $("angle-text").textContent = `${Math.round((360 * state.view) / data.views.count)}°`;
}

function showPictures() {
  showMip();
  for (const plane in PLANES) drawCloseup($(plane), plane, state, marked());
  $("window-text").textContent = `0–${state.window.toFixed(state.window < 10 ? 1 : 0)}`;
}

function showTable() {
  $("rows").replaceChildren(...listed().map((finding) => {
    const row = Object.assign(document.createElement("tr"), { className: stateOf(finding), onclick: () => select(finding) });
    row.dataset.id = finding.id;
    row.style.setProperty("--mark", COLOURS[stateOf(finding)]);
    row.setAttribute("aria-selected", finding === state.selected);
    for (const column of Object.values(COLUMNS)) Object.assign(row.insertCell(), { textContent: column.text(finding), className: column.words ? "text" : "" });
    return row;
  }));
  $("empty").hidden = $("rows").children.length > 0;
  const { count, volume, tla, suv, open, estimated } = totals(), about = estimated ? "≈" : "";
  const shown = { count, open, volume: about + volume.toFixed(1), tla: about + tla.toFixed(1), suv: suv?.toFixed(1) ?? "–" };
  for (const key in shown) $(`total-${key}`).textContent = shown[key];
}

function show() {
  const finding = state.selected;
  $("chosen").textContent = finding ? `Finding ${finding.id}` : "None chosen";
  for (const id of ["accept", "reject", "site", "comment"]) $(id).disabled = !finding;
  $("site").value = finding?.site ?? "";
  $("comment").value = finding?.comment ?? "";
  showTable();
  showPictures();
  $("rows").querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
}

function select(finding) {
  state.selected = finding ?? null;
  if (finding) state.cursor = [...finding.peak];
  show();
}

function step(by) {
  const list = listed();
  select(list[Math.min(Math.max(list.indexOf(state.selected) + by, 0), list.length - 1)]);
}

function changed() {
  $("draft").hidden = !hasDraft();
  $("status").textContent = remember() ? "Decisions are kept in this browser. Save them to apply them." : "This browser stores nothing: save your decisions before closing the page.";
}

function decide(decision) {
  const finding = state.selected;
  if (!finding) return;
  const list = listed(), at = list.indexOf(finding);
  finding.decision = finding.origin === "reader" && decision === "unreviewed" ? "rejected" : decision;
  if (finding.estimated && !counts(finding)) findings = findings.filter((f) => f !== finding);
  changed();
  // Accepting stays on the finding, for its site and comment. Rejecting moves on.
  const next = [...list.slice(at + 1), ...list.slice(0, at)].find((f) => stateOf(f) === "open");
  select((decision === "rejected" && next) || (listed().includes(finding) ? finding : listed()[0]));
}

function remark(key, value) {
  if (!state.selected) return;
  state.selected[key] = value;
  $("site").value = state.selected.site ?? "";
  changed();
  showTable();
}

function turn(view) {
  state.view = ((view % data.views.count) + data.views.count) % data.views.count;
  showMip();
}

function play(on = !state.player) {
  clearInterval(state.player);
  state.player = on ? setInterval(() => turn(state.view + 1), 4000 / data.views.count) : 0;
  $("play").textContent = on ? "Pause" : "Play";
}

function clickMip(event) {
  const x = (event.offsetX * devicePixelRatio - placement.left) / placement.zoom, y = (event.offsetY * devicePixelRatio - placement.top) / placement.zoom;
  const area = (f) => { const [x0, y0, x1, y1] = boxOf(f, state.view); return x0 <= x && x <= x1 && y0 <= y && y <= y1 ? (x1 - x0) * (y1 - y0) : 0; };
  const column = Math.floor(x), row = Math.floor(y);
  const inside = column >= 0 && row >= 0 && column < data.views.columns && row < data.views.rows;
  const peak = inside && pixels.mips[mipIndex(state.view, column, row)] && nearestPeak(voxelShown(state.view, column, row));
  const hit = (peak && findings.find((f) => f.voxels.has(flatOf(peak)))) || marked().filter(area).sort((a, b) => area(a) - area(b))[0];
  if (hit && isCandidate(hit)) {  // a click on a hidden candidate adds it, as it would add any other uptake
    if (!listed().includes(hit)) hit.decision = "accepted";
    changed();
  }
  if (hit) return select(hit);
  if (!peak || suvAt(peak) === 0) return;
  select(addFinding(peak));
  changed();
  $("status").textContent = "Added, with estimated figures. R removes it.";
}

function save(file = decisionsFile()) {
  if (file.draft === draftId) remember(file);
  $("status").textContent = `Saved. To apply: mamip review SCAN_FOLDER ${download(file)}`;
}

// A draft that an earlier report left in this browser is never shown as if it were stored, and never dropped unasked.
function offer([key, draft]) {
  const sameRun = draft.run === data.run, when = draft.saved ? ` of ${new Date(draft.saved).toLocaleString()}` : "";
  const textContent = `This browser keeps a draft${when}${sameRun ? "" : " for another run of this scan"}, with edits that are not applied. `;
  const notice = Object.assign(document.createElement("p"), { className: "warning", role: "alert", textContent });
  const button = (text, onclick) => notice.append(Object.assign(document.createElement("button"), { textContent: text, onclick }), " ");
  const drop = () => { localStorage.removeItem(key); notice.remove(); };
  if (sameRun) button("Restore it", () => { restore(draft); drop(); changed(); select(listed()[0]); });
  else button("Save it", () => save(draft));
  button("Discard it", drop);
  $("drafts").append(notice);
}

function wireMip() {
  let drag;
  $("mip").onpointerdown = (event) => {
    if (event.button) return;
    drag = { x: event.clientX, view: state.view, moved: Boolean(state.player) };
    play(false);
    $("mip").setPointerCapture(event.pointerId);
  };
  $("mip").onpointermove = (event) => {
    if (!drag) return;
    drag.moved ||= Math.abs(event.clientX - drag.x) > 4;
    if (drag.moved) turn(drag.view + Math.round(((drag.x - event.clientX) * data.views.count) / 500));
  };
  $("mip").onpointerup = (event) => {
    if (drag && !drag.moved) clickMip(event);
    drag = null;
  };
  new ResizeObserver(showMip).observe($("mip"));
}

function wireControls() {
  for (const [name, column] of Object.entries(COLUMNS)) {
    const cell = Object.assign(document.createElement("th"), { textContent: name, className: column.words ? "text" : "" });
    cell.onclick = () => {
      state.direction = state.sort === name ? -state.direction : column.words || name === "#" ? 1 : -1;
      state.sort = name;
      for (const other of $("columns").children) other.ariaSort = other !== cell ? null : state.direction > 0 ? "ascending" : "descending";
      showTable();
    };
    $("columns").append(cell);
  }
  $("site").append(new Option("Site…", ""), ...Object.entries(SITES).map(([value, text]) => new Option(text, value)));
  $("angle").max = data.views.count - 1;
  $("window").value = Math.log10(state.window);
  $("fuse-label").hidden = !data.ct;
  $("angle").oninput = () => turn(Number($("angle").value));
  $("window").oninput = () => { state.window = 10 ** $("window").value; showPictures(); };
  $("fuse").onchange = () => { state.fused = $("fuse").checked; showPictures(); };
  $("marks").onchange = showPictures;
  $("show-candidates").onchange = () => select(listed().includes(state.selected) ? state.selected : listed()[0]);
  $("site").onchange = () => { remark("site", $("site").value || null); $("site").blur(); };
  $("comment").oninput = () => remark("comment", $("comment").value);
  $("play").onclick = () => play();
  $("accept").onclick = () => decide("accepted");
  $("reject").onclick = () => decide("rejected");
  $("save").onclick = () => save();
  $("discard").onclick = () => { if (confirm("Discard the edits that are not applied?")) { restore(JSON.parse(stored)); changed(); select(listed()[0]); } };
  for (const [plane, { through }] of Object.entries(PLANES)) {
    $(plane).onwheel = (event) => {
      event.preventDefault();
      state.cursor[through] = Math.min(Math.max(state.cursor[through] - Math.sign(event.deltaY), 0), data.shape[through] - 1);
      showPictures();
    };
  }
}

const KEYS = {
  arrowleft: () => turn(state.view - 1), arrowright: () => turn(state.view + 1), arrowup: () => step(-1), arrowdown: () => step(1),
  a: () => decide("accepted"), r: () => decide("rejected"), u: () => decide("unreviewed"), " ": () => play(), s: () => save(),
  h: () => $("marks").click(), c: () => $("show-candidates").click(),
  ...Object.fromEntries(Object.keys(SITES).map((site, n) => [n + 1, () => remark("site", site)])),
};

function onKey(event) {
  if (event.target === $("comment") && ["Enter", "Escape"].includes(event.key)) return $("comment").blur();
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#comment, select")) return;
  event.preventDefault();
  action();
}

loadPixels().then(() => {
  recall().forEach(offer);
  $("draft").hidden = !hasDraft();
  wireControls();
  wireMip();
  addEventListener("keydown", onKey);
  addEventListener("storage", (event) => event.key === storageKey && location.reload());
  if (data.firstRead) {
    const number = (rank) => findings.filter((f) => f.origin !== "reader" && novelty(f) === rank).length;
    $("status").textContent = `Only mamip: ${number(0)}. Only the first read: ${number(1)}. Both: ${number(2)}.`;
  }
  select(listed()[0]);
  document.body.dataset.ready = "true";
});
