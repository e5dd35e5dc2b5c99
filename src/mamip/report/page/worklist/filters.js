// The search, the filters, the order and the page. They are kept while the tab lives, and never in an address.
/** @import { Query, Table } from "#page/worklist/types.js" */
import { buttonById, byId, element, fill, inputById, selectById, setText, setValue } from "#page/common/dom.js";
import { changed } from "#page/worklist/server.js";

const NO_FILTER = { search: "", state: "", tracer: "", reader: "" };
const FILTERS = /** @type {const} */ (["search", "state", "tracer", "reader"]);
const LARGEST_FIRST = ["date", "stage", "lesions"];
const KEPT_AS = `mamip-worklist ${location.pathname}`;
const kept = sessionStorage.getItem(KEPT_AS);

/** Whether the tab shows what it showed before, and not the first page that the server sends with it. */
export const isRestored = kept !== null;

/** @type {{query: Query, page: number}} */
export const asked = kept ? JSON.parse(kept) : { query: { ...NO_FILTER, sort: "date", descending: true }, page: 0 };

/**
 * @param {Partial<Query>} changes
 * @param {number} page
 */
function change(changes, page = 0) {
  Object.assign(asked, { query: { ...asked.query, ...changes }, page });
  sessionStorage.setItem(KEPT_AS, JSON.stringify(asked));
  changed();
}

/** @param {Table} table */
export function showFilters(table) {
  const { query } = asked;
  offer("state", Object.entries({ "": "Every state", to_check: "Still to check", ...table.states }));
  offer("tracer", [["", "Every tracer"], ...asTheyAre(table.tracers, query.tracer)]);
  offer("reader", [["", "Every reader"], ...asTheyAre(table.readers, query.reader)]);
  byId("clear-filters").hidden = FILTERS.every((name) => !query[name]);
  for (const heading of headings) {
    heading.ariaSort = heading.dataset.column !== query.sort ? null : query.descending ? "descending" : "ascending";
  }
  asked.page = table.page;
  const first = table.page * table.rows_a_page;
  const last = first + table.rows.length;
  setText(byId("shown"), `${first + 1} to ${last} of ${table.matching.toLocaleString("en")}`);
  byId("paging").hidden = table.matching <= table.rows_a_page;
  buttonById("previous-page").disabled = first === 0;
  buttonById("next-page").disabled = last >= table.matching;
}

/**
 * The chosen value stays on offer, even if no scan has it any longer.
 * @param {string[]} values
 * @param {string} chosen
 */
const asTheyAre = (values, chosen) => [...new Set([...values, chosen])].filter(Boolean).map((value) => [value, value]);

/**
 * @param {"state" | "tracer" | "reader"} name
 * @param {string[][]} options Each is a value and its words.
 */
function offer(name, options) {
  fill(selectById(name), options, ([value, words]) => element("option", { value }, words));
  setValue(selectById(name), asked.query[name]);
}

const headings = [...byId("scans").querySelectorAll("th")].filter((heading) => heading.dataset.column);
for (const heading of headings) {
  const sort = heading.dataset.column ?? "";
  heading.addEventListener("click", () => {
    change({ sort, descending: asked.query.sort === sort ? !asked.query.descending : LARGEST_FIRST.includes(sort) });
  });
}
for (const name of FILTERS) {
  const control = name === "search" ? inputById(name) : selectById(name);
  control.addEventListener("input", () => change({ [name]: control.value }));
}
inputById("search").value = asked.query.search;
byId("clear-filters").onclick = () => {
  inputById("search").value = "";
  change(NO_FILTER);
};
byId("previous-page").onclick = () => change({}, Math.max(asked.page - 1, 0));
byId("next-page").onclick = () => change({}, asked.page + 1);
