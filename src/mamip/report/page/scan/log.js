// The log of a scan: who opened, changed, signed and sent what, and when.
import { element, tableRow } from "#page/common/dom.js";
import { sayFault } from "#page/common/messages.js";
import { request } from "#page/common/requests.js";
import { openDialog } from "#page/common/signing.js";

/** @typedef {{time: string, part: string, login: string, name: string, details: string}} LoggedEvent */

export async function showLog() {
  try {
    /** @type {{events: LoggedEvent[], signed: number[]}} */
    const { events, signed } = await (await request("log")).json();
    const close = element("button", { onclick: () => dialog.close() }, "Close");
    const head = element("div", { className: "row" }, element("h2", {}, "Log"), ...signed.map(signedReport), close);
    head.style.cssText = "gap: 16px; justify-content: space-between";
    const dialog = openDialog("log-dialog", head, logTable(events));
    dialog.style.cssText = "width: 860px; max-width: 90vw";
  } catch (error) {
    sayFault(/** @type {Error} */ (error).message);
  }
}

/** @param {number} number */
function signedReport(number) {
  const words = number === 1 ? "The first signed report" : `Amendment ${number - 1}`;
  return element("a", { href: `signed/${number}/report.pdf`, target: "_blank" }, words);
}

/**
 * The latest event comes first.
 * @param {LoggedEvent[]} events
 */
function logTable(events) {
  const head = element("tr", {}, ...["When", "Who", "In", "What"].map((name) => element("th", {}, name)));
  const rows = events.map(({ time, name, login, part, details }) => {
    return tableRow(time.slice(0, 19), name ? `${name} (${login})` : login, part, details);
  });
  const table = element("table", {}, head, ...rows.reverse());
  table.style.cssText = "width: 100%; table-layout: auto";
  for (const cell of table.querySelectorAll("td, th")) {
    cell.setAttribute("style", `text-align: left; white-space: ${cell.nextSibling ? "nowrap" : "normal"}`);
  }
  return table;
}
