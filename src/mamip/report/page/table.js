// The table of findings.
const STATES = { open: "To check", accepted: "Accepted", rejected: "Rejected", candidate: "Candidate", "first-read": "First read only" };
const figure = (valueOf, digits) => ({ value: (f) => valueOf(f) ?? -1, text: (f) => fixed(valueOf(f), digits) });
const measure = (key, digits) => figure((f) => measured(f.voxels)[key], digits);
const wording = (text) => ({ value: text, text, words: true });
const novelty = (f) => (f.origin === "first_read" ? 1 : isCandidate(f) ? 3 : f.in_first_read ? 2 : 0);
const COLUMNS = {
  "#": figure((f) => f.id, 0),
  Status: wording((f) => (f.origin === "reader" && counts(f) ? "Added" : STATES[stateOf(f)])),
  ...(data.firstRead && { "Found by": wording((f) => (f.origin === "reader" ? "Reader" : f.origin === "first_read" ? "First read" : f.in_first_read ? "Both" : "Only mamip")) }),
  Score: figure((f) => f.score, 2), SUVmax: measure("suv_max", 1), mL: measure("volume_ml", 2), Place: wording((f) => describePlace(placeOf(f))),
  Expression: figure((f) => scoreOf(f, view.read.references), 0), SUVmean: measure("suv_mean", 1), SUVpeak: measure("suv_peak", 1), TLA: measure("tla", 1),
  Comment: wording((f) => [measured(f.voxels).touches_edge && "Cut by the image's edge.", f.remarks.comment].filter(Boolean).join(" ")),
};
const rows = new Map();

// Only a click on a heading changes the order, so that no row moves away under the reader's hand.
function sortRows() {
  const value = view.sort ? COLUMNS[view.sort].value : (f) => (data.firstRead ? novelty(f) : 0);
  const sorted = [...view.read.findings].sort((a, b) => view.direction * ((value(a) > value(b)) - (value(a) < value(b))) || a.id - b.id);
  view.order = new Map(sorted.map((f, n) => [f.id, n]));
}

function listed() {
  const rank = (f) => view.order.get(f.id) ?? view.order.size + f.id, all = $("show-candidates").checked;
  return view.read.findings.filter((f) => !f.remarks.merged_into && (all || !isCandidate(f) || f.id === view.selected)).sort((a, b) => rank(a) - rank(b));
}

function rowOf(finding) {
  const { id } = finding, { references } = view.read;
  if (!rows.has(id)) {
    const onclick = () => {
      if (view.tool !== "merge") return select(id);
      mergeWith(findingOf(view.read, id));
      useTool("look", true);
    };
    rows.set(id, { row: element("tr", { onclick }, ...Object.values(COLUMNS).map((column) => element("td", { className: column.words ? "text" : "" }))) });
  }
  const known = rows.get(id), { row } = known;
  if (known.finding !== finding || known.references !== references) {
    Object.assign(known, { finding, references });
    Object.values(COLUMNS).forEach((column, n) => { if (row.cells[n].textContent !== column.text(finding)) row.cells[n].textContent = column.text(finding); });
    row.dataset.id = id;
    row.className = stateOf(finding);
    row.style.setProperty("--mark", COLOURS[stateOf(finding)]);
  }
  if (row.ariaSelected !== String(id === view.selected)) row.ariaSelected = id === view.selected;
  return row;
}

function showTable() {
  const wanted = listed().map(rowOf), shown = $("rows").children;
  if (wanted.length !== shown.length || wanted.some((row, n) => row !== shown[n])) $("rows").replaceChildren(...wanted);
  $("empty").hidden = wanted.length > 0;
}

function wireTable() {
  for (const [name, column] of Object.entries(COLUMNS)) {
    const cell = element("th", { textContent: name, className: column.words ? "text" : "" });
    cell.onclick = () => {
      view.direction = view.sort === name ? -view.direction : column.words || name === "#" ? 1 : -1;
      view.sort = name;
      for (const other of $("columns").children) other.ariaSort = other !== cell ? null : view.direction > 0 ? "ascending" : "descending";
      sortRows();
      select(view.selected, false);
    };
    $("columns").append(cell);
  }
  $("show-candidates").onchange = () => select(view.selected ?? listed()[0]?.id, !view.selected);
}
