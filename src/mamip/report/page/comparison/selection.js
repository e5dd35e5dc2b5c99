// The controls of the selected lesion and its partner: the decisions on each, and the link between them.
/** @import { Comparing } from "#page/comparison/comparing.js" */
/** @import { Side } from "#page/comparison/types.js" */
/** @import { Seen } from "#page/protocol.js" */
import { buttonById, byId, selectById, setText, setValue } from "#page/common/dom.js";
import { SIDE_WORDS, SIDES } from "#page/comparison/comparing.js";
import { statusOf } from "#page/scan/columns.js";
import { addAt } from "#page/scan/gestures.js";

/**
 * Returns the function that shows the controls.
 * @param {Comparing} comparing
 */
export function wireSelection(comparing) {
  const seen = selectById("seen");
  /** @type {Record<string, () => unknown>} */
  const buttons = {
    link: () => (comparing.isLinking ? comparing.cancelLink() : comparing.beginLink()),
    unlink: () => comparing.unlink(),
    next: () => comparing.nextToCheck(),
  };
  for (const side of SIDES) {
    buttons[`accept${side}`] = () => comparing.decide("accepted", side);
    buttons[`reject${side}`] = () => comparing.decide("rejected", side);
    buttons[`add${side}`] = () => addAt(comparing.scans[side], comparing.scans[side].viewer.cursor);
  }
  for (const [id, action] of Object.entries(buttons)) byId(id).onclick = () => comparing.turns.take(action);
  seen.onchange = () => {
    const value = /** @type {Seen} */ (seen.value);
    comparing.turns.take(() => comparing.noteSeen(value));
  };
  return () => {
    for (const side of SIDES) showSide(comparing, side);
    showLink(comparing);
  };
}

/**
 * @param {Comparing} comparing
 * @param {Side} side
 */
function showSide({ scans, lead }, side) {
  const { findings, review } = scans[side];
  const { selected } = findings;
  const words = selected ? `lesion ${selected.id}, ${statusOf(selected).toLowerCase()}` : "no lesion here";
  setText(byId(`chosen${side}`), `${SIDE_WORDS[side]} scan: ${lead ? words : "nothing selected"}`);
  byId(`side${side}`).ariaCurrent = String(lead?.side === side);
  for (const verb of ["accept", "reject", "add"]) {
    Object.assign(buttonById(verb + side), {
      hidden: (verb === "add") === Boolean(selected),
      disabled: !review.isLive,
    });
  }
}

/** @param {Comparing} comparing */
function showLink({ pair, scans, lead, match, isLinking }) {
  /** @param {number[]} link A reader's link stays on record when one of its lesions is rejected. */
  const holds = (link) => SIDES.every((side) => link[side] in scans[side].outlines);
  const isLinked = Boolean(lead && pair.links.some((link) => link[lead.side] === lead.id && holds(link)));
  const noted = lead && pair.relinking[lead.side ? "seen_earlier" : "seen_later"][lead.id];
  Object.assign(buttonById("link"), { disabled: !match, ariaPressed: String(isLinking) });
  buttonById("unlink").disabled = !isLinked;
  selectById("seen").disabled = !match || isLinked;
  setText(selectById("seen").options[0], isLinked ? "It is linked to the other scan" : "What the other scan shows…");
  setValue(selectById("seen"), isLinked ? "" : (noted ?? match?.seen ?? ""));
}
