/** @import { Comparing } from "#page/comparison/comparing.js" */

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

/**
 * Plot the volumes of three or more scans, over their dates where all have one.
 * Those of the shown pair are the ones in its table.
 * @param {Comparing} comparing
 */
export function drawPlot({ allScans: scans, data, update, pairNumber }) {
  const { pairs } = update.view;
  document.getElementById("plot")?.toggleAttribute("hidden", pairs.length < 2);
  const volumes = scans.map((_, n) => (n <= pairNumber ? pairs[n].volumes_ml[0] : pairs[n - 1].volumes_ml[1]));
  const days = data.scans.map(({ date }) => Date.parse(date));
  const isDated = days.every((day, n) => n === 0 || day > days[n - 1]);
  const times = days.map((day, n) => (isDated ? day - days[0] : n));
  const most = Math.max(...volumes, 1e-6);
  const points = volumes.map((ml, n) => [45 + (330 * times[n]) / Math.max(...times), 68 - (48 * ml) / most]);
  const marks = points.flatMap(([x, y], n) => [
    shape("circle", { cx: x, cy: y, r: 3.5 }),
    shape("text", { x, y: y - 8 }, `${volumes[n].toFixed(1)} mL`),
    shape("text", { x, y: 83 }, scans[n].name),
  ]);
  const lines = [shape("polyline", { points: points.join(" ") }), shape("line", { x1: 20, x2: 400, y1: 68, y2: 68 })];
  document.getElementById("plot")?.replaceChildren(...lines, ...marks);
}
