// The colour of each kind of change.
import { DISTINCT, NEUTRAL, TO_DECIDE } from "#page/scan/colours.js";

/** @type {Record<string, string>} */
const COLOURS = {
  new: DISTINCT.orange,
  larger: DISTINCT.yellow,
  similar: DISTINCT.blue,
  smaller: DISTINCT.green,
  gone: DISTINCT.violet,
};

/** @type {[words: string, colour: string][]} */
export const LEGEND = [
  ["New", COLOURS.new],
  ["Larger", COLOURS.larger],
  ["Similar", COLOURS.similar],
  ["Smaller", COLOURS.smaller],
  ["Gone", COLOURS.gone],
  ["Other", NEUTRAL],
];

/** @param {string | undefined} change */
export const colourOfChange = (change) => (change === "equivocal" ? TO_DECIDE : (COLOURS[change ?? ""] ?? NEUTRAL));
