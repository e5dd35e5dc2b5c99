// The worklist. It asks the server again and again what to show, and more often while scans are being added.
/** @import { IntakeLimits, View } from "#page/worklist/types.js" */
import { byId, embedded, setText } from "#page/common/dom.js";
import { showArrivals } from "#page/worklist/arrivals.js";
import { takeDrops } from "#page/worklist/dropping.js";
import { asked, isRestored, showFilters } from "#page/worklist/filters.js";
import { showPacs } from "#page/worklist/pacs.js";
import { showRows } from "#page/worklist/rows.js";
import { ask, attempt, say, wordsOf } from "#page/worklist/server.js";

const [LOOK_EVERY_MS, WHILE_ADDING_MS] = [1000, 100];
const NOTHING_UNREAD = "There is no other unread scan that nobody has open.";

/** @type {IntakeLimits | null} It is null where the worklist shows a single scan. */
const limits = embedded("intake");
let [timer, lastLook] = [0, 0];

/** @param {View} view */
function show({ arrivals, table, pacs }) {
  showArrivals(arrivals);
  showPacs(pacs);
  byId("loading").hidden = table !== null;
  byId("welcome").hidden = !limits || table?.total !== 0 || arrivals.some((arrival) => arrival.is_under_way);
  byId("list").hidden = byId("next-unread").hidden = !table?.total;
  if (table) {
    const [toCheck, total] = [table.to_check, table.total].map((count) => count.toLocaleString("en"));
    setText(byId("heading"), table.total ? `Worklist: ${toCheck} of ${total} scans to check` : "Worklist");
    byId("no-match").hidden = table.matching > 0;
    showFilters(table);
    showRows(table.rows);
  }
  document.body.dataset.ready = "";
  lookAfter(arrivals.some((arrival) => arrival.is_under_way) ? WHILE_ADDING_MS : LOOK_EVERY_MS);
}

/** @param {number} ms */
function lookAfter(ms) {
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(look, ms);
}

/** Only the answer to the latest question is shown, since the search may have changed meanwhile. */
async function look() {
  clearTimeout(timer);
  const number = ++lastLook;
  try {
    const view = await ask("rows", asked);
    if (number !== lastLook) return;
    byId("connection").hidden = true;
    show(view);
  } catch (error) {
    if (number !== lastLook) return;
    Object.assign(byId("connection"), { hidden: false, textContent: `This list is out of date. ${wordsOf(error)}` });
    lookAfter(LOOK_EVERY_MS);
  }
}

addEventListener("worklist-changed", look);
document.addEventListener("visibilitychange", () => lookAfter(0));
for (const button of document.querySelectorAll("[data-closes]")) {
  button.addEventListener("click", () => button.closest("dialog")?.close());
}
byId("message").onclick = () => say("");
addEventListener("pagehide", () => say(""));
byId("next-unread").onclick = () =>
  attempt(async () => {
    const address = await ask("first-unread", asked.query);
    if (address) location.assign(address);
    else say(byId("clear-filters").hidden ? NOTHING_UNREAD : "None of the scans that match is unread and free.");
  });
if (location.hash === "#nothing-unread") {
  say(NOTHING_UNREAD);
  history.replaceState(null, "", location.pathname);
}
if (limits) takeDrops(limits);
if (isRestored) look();
else show(embedded("first-view"));
