// The totals, the review's state and its buttons, and the tabs.
/** @import { Workstation } from "#page/scan/workstation.js" */
import { byId, element, fill, setText } from "#page/common/dom.js";
import { say } from "#page/common/messages.js";
import { fixed } from "#page/common/numbers.js";
import { showProgress } from "#page/common/progress.js";
import { isToDecide } from "#page/scan/findings.js";

const MOST_EARLIER_SCANS = 2;

/**
 * Returns the function that shows the header.
 * @param {Workstation} station
 */
export function wireHeader(station) {
  /** @type {Record<string, () => unknown>} */
  const buttons = {
    save: () => station.save(),
    "to-decide": () => station.select(station.findings.nextOpen(isToDecide)?.id ?? station.findings.selectedId),
    undo: () => station.takeBack("undo"),
    redo: () => station.takeBack("redo"),
    discard: () => confirm("Discard all changes since the last Save?") && station.takeBack("discard"),
  };
  for (const [id, action] of Object.entries(buttons)) byId(id).onclick = () => station.turns.take(action);
  const tabs = [...byId("tabs").querySelectorAll("button")];
  for (const tab of tabs) {
    tab.onclick = () => {
      for (const other of tabs) {
        other.ariaPressed = String(other === tab);
        byId(other.value).hidden = other !== tab;
      }
    };
  }
  return () => showHeader(station);
}

/** @param {Workstation} station */
function showHeader({ view, update, findings }) {
  const toDecide = findings.all.filter(isToDecide);
  const { totals } = view;
  const texts = {
    "total-count": String(totals.lesion_count),
    "total-volume": fixed(totals.volume_ml, 1),
    "total-tla": fixed(totals.tla, 1),
    "total-suv": fixed(totals.suv_max, 1),
    "total-open": String(view.to_check),
    "total-equivocal": String(toDecide.length),
    "tracer-name": view.tracer,
    state: update.progress.has_unsaved_edits ? "" : update.state_words,
    "draft-text": update.state_words,
  };
  for (const [id, text] of Object.entries(texts)) setText(byId(id), text);
  byId("to-decide").hidden = !toDecide.length;
  showProgress(update.progress);
  fill(byId("other-pages"), update.earlier.slice(0, MOST_EARLIER_SCANS), ({ name, date }) => {
    const href = `follow-up/${encodeURIComponent(name)}/report.html`;
    return element("a", { href, onclick: () => say("Opening the comparison…") }, `Compare with ${date || name}`);
  });
}
