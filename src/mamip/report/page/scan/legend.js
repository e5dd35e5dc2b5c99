// Says what the colours and the marks in the pictures mean.
import { byId, element } from "#page/common/dom.js";

/**
 * Make a small square in a colour.
 * @param {string} colour
 */
export function swatch(colour) {
  const square = element("i", { className: "swatch" });
  square.style.background = colour;
  return square;
}

/** @param {[words: string, colour: string][]} colours */
export function showLegend(colours) {
  const entries = colours.map(([words, colour]) => element("span", {}, swatch(colour), words));
  const ring = element("span", {}, element("i", { className: "swatch ring" }, "?"), "Equivocal");
  const box = element("span", {}, element("i", { className: "swatch box" }), "To check");
  byId("legend").replaceChildren(...entries, box, ring);
}
