// The header, the response, the pictures' frames and the table of lesions.
/** @import { Comparing } from "#page/comparison/comparing.js" */
/** @import { Row, Side } from "#page/comparison/types.js" */
/** @import { Plane } from "#page/scan/types.js" */
import { byId, element, fill, selectById, setText, tableRow } from "#page/common/dom.js";
import { showWarning, warning } from "#page/common/messages.js";
import { showProgress } from "#page/common/progress.js";
import { colourOfChange } from "#page/comparison/changes.js";
import { SIDE_WORDS, SIDES } from "#page/comparison/comparing.js";

const PDF_LAGS = "The PDF does not have your latest changes until you save.";

/**
 * Returns the functions that show the panels.
 * @param {Comparing} comparing
 */
export function wirePanels(comparing) {
  const { allScans, turns } = comparing;
  const [pairs, plane] = ["pair", "plane"].map(selectById);
  pairs.append(...allScans.slice(1).map((later, n) => new Option(`${allScans[n].name} → ${later.name}`, String(n))));
  Object.assign(pairs, { selectedIndex: comparing.pairNumber, hidden: pairs.length < 2 });
  pairs.onchange = () => turns.take(() => comparing.showPair(pairs.selectedIndex));
  plane.onchange = () => {
    for (const { viewer } of allScans) viewer.plane = /** @type {Plane} */ (plane.value);
    byId("panes").dataset.layout = plane.value;
    comparing.views?.arrange();
  };
  /** @type {Record<string, () => unknown>} */
  const buttons = {
    undo: () => comparing.takeBack("undo"),
    redo: () => comparing.takeBack("redo"),
    discard: () =>
      confirm("Discard all changes since the last Save, in the links and in the scans?") && comparing.discard(),
    save: () => comparing.save(),
  };
  for (const [id, action] of Object.entries(buttons)) byId(id).onclick = () => turns.take(action);
  return [showPictures, showResponse, showRows].map((show) => () => show(comparing));
}

/** @param {Comparing} comparing */
function showPictures({ allScans, scans }) {
  for (const [number, scan] of allScans.entries()) {
    const side = scans.indexOf(scan);
    for (const kind of ["mip", "slice"]) {
      const figure = byId(`${kind}${number}-figure`);
      figure.hidden = side < 0;
      figure.style.gridArea = `${kind}${side}`;
      setText(byId(`${kind}${number}-name`), `${SIDE_WORDS[side]}: ${scan.name}`);
    }
  }
  const links = scans.map(({ address }, side) => ({ address, side })).filter(({ address }) => address);
  fill(byId("other-pages"), links, ({ address, side }) => {
    return element("a", { href: address }, `Open the ${SIDE_WORDS[side].toLowerCase()} scan alone`);
  });
  document.body.classList.toggle(
    "has-ct",
    scans.some(({ viewer }) => viewer.ct),
  );
}

/** @param {Comparing} comparing */
function showResponse({ pair, update, review, history, scans }) {
  const open = scans.flatMap(({ findings }) => findings.all.filter((finding) => findings.isOpen(finding)));
  setText(byId("recip"), pair.recip);
  byId("recip").classList.toggle("proposed", open.length > 0);
  setText(byId("ppp"), pair.ppp);
  setText(byId("volume-rule"), pair.volume_rule);
  setText(byId("total-open"), String(open.length));
  fill(byId("farther"), pair.farther, ([heading, text]) => element("p", {}, element("b", {}, heading), ` ${text}`));
  fill(byId("cautions"), pair.cautions, (text) => warning(text));
  fill(byId("sites"), pair.sites, ({ name, cells }) => tableRow(name, ...cells));
  fill(byId("corrections"), update.corrections ?? [], (words) => element("li", {}, words));
  showWarning("out-of-date", update.out_of_date ?? "");
  document.body.classList.toggle("out-of-date", Boolean(update.out_of_date || update.is_updating));
  showProgress(history.progress);
  showWarning("outdated", review.isLive && history.progress.has_unsaved_edits ? PDF_LAGS : "");
}

/** @param {Comparing} comparing */
function showRows(comparing) {
  const { rows, scans } = comparing;
  const items = rows.map((row) => {
    return { row, statuses: SIDES.map((side) => row.ids[side].map((id) => scans[side].findings.get(id)?.status)) };
  });
  fill(byId("rows"), items, ({ row }) => tableRowOf(comparing, row));
  byId("empty").hidden = rows.length > 0;
  for (const [n, shown] of [...byId("rows").children].entries()) {
    const isSelected = comparing.holdsLead(rows[n]);
    if (shown.ariaSelected === String(isSelected)) continue;
    shown.ariaSelected = String(isSelected);
    if (isSelected) shown.scrollIntoView({ block: "nearest" });
  }
}

/**
 * @param {Comparing} comparing
 * @param {Row} row
 */
function tableRowOf(comparing, row) {
  /** @type {(side: Side, id: number) => HTMLElement} */
  const lesionButton = (side, id) => {
    const className = comparing.scans[side].findings.get(id)?.status ?? "";
    const button = element("button", { id: `lesion${side}-${id}`, className }, String(id));
    button.onclick = () => comparing.turns.take(() => comparing.choose(side, id));
    return button;
  };
  const lesions = SIDES.map((side) => element("span", {}, ...row.ids[side].map((id) => lesionButton(side, id))));
  const change = element("div", {}, row.change_words, element("div", { className: "note" }, row.place));
  const shown = tableRow(...lesions, change, ...row.cells);
  shown.onclick = ({ target }) => {
    if (!(target instanceof HTMLButtonElement)) comparing.turns.take(() => comparing.chooseRow(row));
  };
  shown.classList.toggle("to-decide", row.change === "equivocal");
  shown.style.setProperty("--mark", colourOfChange(row.change));
  return shown;
}
