// The table of matches, and the reader's links.
const view = { pair: data.pairs.at(-1), matches: [], chosen: [null, null], cursors: [], turn: 0, window: 8, fieldMm: 380, player: 0, undone: [], isLinking: false };
const nameOf = (scan) => scan.date || `Scan ${data.scans.indexOf(scan) + 1}`;
const matchOf = (side, id) => view.byId[side].get(id);
const mapped = (side, mm) => fieldAt(view.pair.warps[side], mm).map((shift, axis) => mm[axis] + shift);
const linksFile = () => ({ format: 1, pairs: Object.fromEntries(data.pairs.map(({ key, relinking }) => [key, relinking])) });
const chosenMatch = () => matchOf(1, view.chosen[1]) ?? matchOf(0, view.chosen[0]);
let saved = JSON.stringify(linksFile());

function lookAt(side, mm) {
  view.cursors[side] = mm;
  view.cursors[1 - side] = mapped(side, mm);
  drawPictures();
}

function choose(side, id) {
  const scans = scansOf(view.pair), first = view.chosen[1 - side];
  if (view.isLinking) {
    view.isLinking = false;
    if (first === null) return say("That is no lesion of the other scan.", true);
    const link = side ? [first, id] : [id, first];
    view.chosen = link;
    relink(`Linked earlier ${link[0]} with later ${link[1]}`, { linked: [...view.pair.relinking.linked, link], unlinked: view.pair.relinking.unlinked.filter((own) => !isAmong([link], own)) });
  } else view.chosen = matchOf(side, id).ids.map((ids, own) => (own === side ? id : ids[0] ?? null));
  view.lead = side;
  view.cursors = view.chosen.map((own, n) => (own === null ? mapped(side, scans[side].lesions[id].peak) : scans[n].lesions[own].peak));
  show();
  $("rows").querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
}

function relink(name, changes) {
  view.undone.push([view.pair, view.pair.relinking]);
  view.pair.relinking = { ...view.pair.relinking, ...changes };
  show();
  say(`${name}.`);
}

// The lesion that was chosen last leaves its match.
function unlink() {
  const id = view.chosen[view.lead], cut = linksOf(view.pair).filter((link) => link[view.lead] === id), { linked, unlinked } = view.pair.relinking;
  view.chosen[1 - view.lead] = null;
  relink(`Unlinked ${view.lead ? "later" : "earlier"} ${id}`, { linked: linked.filter((link) => !isAmong(cut, link)), unlinked: [...unlinked, ...cut] });
}

const fromTo = (before, after, key) => `${fixed(before[key], 1)} → ${fixed(after[key], 1)}`;
const share = (before, after) => (before.volume_ml ? `${after.volume_ml >= before.volume_ml ? "+" : ""}${(100 * (after.volume_ml / before.volume_ml - 1)).toFixed(0)}%` : "");
const changeCells = (before, after) => [fromTo(before, after, "volume_ml"), share(before, after), fromTo(before, after, "suv_max"), fromTo(before, after, "tla")];

function showMatches() {
  $("rows").replaceChildren(...view.matches.map((match) => {
    const buttons = match.ids.map((ids, side) => element("span", {}, ...ids.map((id) => element("button", {
      id: `lesion${side}-${id}`, textContent: id, onclick: (event) => { event.stopPropagation(); choose(side, id); },
    }))));
    const row = cells(...buttons, data.changes[match.change], ...changeCells(match.before, match.after), match.lesion.place);
    const side = view.isLinking ? 1 - view.lead : Number(match.ids[1].length > 0);
    row.onclick = () => match.ids[side].length && choose(side, match.ids[side][0]);
    row.style.setProperty("--mark", CHANGE_COLOURS[match.change]);
    row.ariaSelected = match === chosenMatch();
    return row;
  }));
}

function show() {
  const { pair } = view, scans = scansOf(pair), order = Object.keys(data.changes);
  view.matches = matchesOf(pair).sort((a, b) => order.indexOf(a.change) - order.indexOf(b.change));
  view.byId = [0, 1].map((side) => new Map(view.matches.flatMap((match) => match.ids[side].map((id) => [id, match]))));
  const { whole, recip: category, ppp } = responseOf(pair, view.matches), match = chosenMatch(), isAlone = match?.ids.some((ids) => !ids.length);
  $("recip").textContent = category ? `${category}, ${data.recipWords[category]}` : "None: neither scan has disease";
  $("ppp").textContent = data.pppWords[ppp];
  $("warnings").replaceChildren(...pair.cautions.map((textContent) => element("p", { className: "warning", role: "alert", textContent })));
  const atSite = (site) => scans.map((scan, side) => figuresOf(pair, side, idsOf(scan).filter((id) => scan.lesions[id].site === site)));
  const parts = [["Whole body", whole], ...[...Object.entries(data.sites), [null, "No site"]].map(([site, name]) => [name, atSite(site)])];
  $("sites").replaceChildren(...parts.filter(([, own], n) => !n || own.some((figures) => figures.volume_ml)).map(([name, own]) => cells(name, ...changeCells(...own))));
  scans.forEach((scan, side) => { $(`name${side}`).textContent = `${side ? "Later" : "Earlier"}: ${nameOf(scan)}`; });
  $("link").disabled = !match;
  $("unlink").disabled = !match || isAlone;
  $("seen").disabled = !isAlone;
  $("seen").value = !isAlone ? "" : ["new", "gone"].includes(match.change) ? "nothing" : match.change === "outside" ? "outside" : "uptake";
  $("undo").disabled = !view.undone.length;
  $("draft-text").hidden = JSON.stringify(linksFile()) === saved;
  showMatches();
  drawPictures();
}

async function save() {
  const file = linksFile();
  try {
    say(served ? "Saving…" : `Saved. To apply it, run mamip compare again with --links ${downloadAs("links.json", file)}`);
    if (served) await post("links", file).then(() => say("Saved and applied."));
    saved = JSON.stringify(file);
    show();
  } catch (error) {
    say(`Not applied: ${error.message} They are saved as ${downloadAs("links.json", file)}.`, true);
  }
}

function turn(by) {
  view.turn = (view.turn + by / data.scans[0].views.count + 1) % 1;
  drawPictures();
}

function showPair(pair) {
  Object.assign(view, { pair, chosen: [null, null], cursors: scansOf(pair).map((scan) => transformed(scan.affine, scan.views.middle)) });
  view.cursors[1] = mapped(0, view.cursors[0]);
  show();
  $("rows").firstChild?.click();
}

function wireCanvas(canvas, side, isMip) {
  let last = null, moved = false;
  canvas.onpointerdown = (event) => { [last, moved] = [event.clientX, false]; canvas.setPointerCapture(event.pointerId); };
  canvas.onpointermove = (event) => {
    const by = last === null || !isMip ? 0 : Math.trunc((last - event.clientX) / 12);
    if (!by) return;
    [last, moved] = [last - 12 * by, true];
    turn(by);
  };
  canvas.onpointerup = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    if (last !== null && !moved) clicks.get(canvas)([event.clientX - left, event.clientY - top]);
    last = null;
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    const by = -Math.sign(event.deltaY), through = PLANES[$("plane").value][2];
    if (isMip) return turn(-by);
    if (event.ctrlKey) view.fieldMm = clamp(view.fieldMm * 0.87 ** by, 60, 900);
    else for (const cursor of (view.cursors = view.cursors.map((mm) => [...mm]))) cursor[through] += by * scansOf(view.pair)[side].spacing[through];
    drawPictures();
  };
}

Promise.all(data.scans.map(loadScan)).then(() => {
  for (const side of [0, 1]) for (const name of ["mip", "slice"]) wireCanvas($(name + side), side, name === "mip");
  $("pair").append(...data.pairs.map((pair, n) => new Option(scansOf(pair).map(nameOf).join(" → "), n, false, pair === view.pair)));
  $("pair").hidden = data.pairs.length < 2;
  $("pair").onchange = () => showPair(data.pairs[$("pair").value]);
  $("plane").onchange = drawPictures;
  $("window").oninput = () => { view.window = 10 ** $("window").value; $("window-text").textContent = `0–${view.window.toFixed(0)}`; drawPictures(); };
  $("play").onclick = () => {
    view.player = view.player ? clearInterval(view.player) : setInterval(() => turn(1), 110);
    $("play").textContent = view.player ? "Pause" : "Play";
  };
  $("link").onclick = () => {
    view.isLinking = true;
    view.chosen[1 - view.lead] = null;
    show();
    say(`Click its partner in the ${view.lead ? "earlier" : "later"} scan, on a picture or in the table.`);
  };
  $("unlink").onclick = unlink;
  $("seen").onchange = () => {
    const key = SEEN_IN_OTHER[view.lead];
    relink("Noted what the other scan shows", { [key]: { ...view.pair.relinking[key], [view.chosen[view.lead]]: $("seen").value } });
  };
  $("undo").onclick = () => {
    const [pair, relinking] = view.undone.pop();
    pair.relinking = relinking;
    show();
    say("Undone.");
  };
  $("save").onclick = save;
  $("worklist").hidden = !served?.inWorklist;
  addEventListener("keydown", (event) => ["ArrowLeft", "ArrowRight"].includes(event.key) && !event.target.matches("input, select") && turn(event.key === "ArrowLeft" ? -1 : 1));
  addEventListener("beforeunload", (event) => JSON.stringify(linksFile()) === saved || event.preventDefault());
  showPair(view.pair);
  drawPlot();
  new ResizeObserver(drawPictures).observe($("panes"));
  document.body.dataset.ready = "true";
});
