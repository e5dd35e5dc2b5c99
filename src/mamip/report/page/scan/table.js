/** @import { Column } from "#page/scan/columns.js" */
/** @import { Toolbox } from "#page/scan/tools.js" */
/** @import { Finding } from "#page/scan/types.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */
import { buttonById, byId, contextOf, element, inputById, setText } from "#page/common/dom.js";
import { siteColourOf, TO_DECIDE } from "#page/scan/colours.js";
import { columnsOf, commentOf, tracksOf } from "#page/scan/columns.js";
import { isToDecide, noveltyOf, pointOf, stateOf } from "#page/scan/findings.js";
import { GroupHeading } from "#page/scan/group-heading.js";
import { groupsOf, LESIONS } from "#page/scan/groups.js";

/** In pixels: a cell's padding, the coloured edge of a row, and the widest that a column gets. */
const [PADDING, EDGE, WIDEST] = [11, 4, 600];
/** A table with so many lesions begins grouped by region. A shorter one is read at a glance. */
const GROUPED_FROM = 8;

/** @param {Finding} finding */
const isUnlikely = ({ status, equivocal }) => status === "candidate" && !equivocal;

/** The table of findings. An update touches only the rows that it changes. */
export class Table {
  #station;
  #toolbox;
  #columns;
  /** @type {Map<number, {row: HTMLTableRowElement, shown: Finding | null}>} */
  #rows = new Map();
  /** @type {Map<string, GroupHeading>} */
  #headings = new Map();
  /** @type {HTMLTableRowElement | undefined} */
  #selectedRow;
  /** @type {number[]} Each column is as wide as the longest text that it has held. */
  #widths = [];
  /** The width of the list, as it last showed. */
  #room = byId("list").clientWidth;
  #ruler = contextOf(new OffscreenCanvas(1, 1));

  /**
   * @param {Workstation} station
   * @param {Toolbox<Workstation>} toolbox
   */
  constructor(station, toolbox) {
    const { findings, turns, data } = station;
    this.#station = station;
    this.#toolbox = toolbox;
    this.#columns = columnsOf(data, findings.all);
    this.#ruler.font = "13px system-ui, sans-serif";
    for (const [key, group] of groupsOf(data)) this.#headings.set(key, new GroupHeading(station, key, group));
    findings.groupOrder = [...this.#headings.keys()];
    this.#group(!data.firstRead && findings.all.filter(({ status }) => status !== "candidate").length >= GROUPED_FROM);
    inputById("by-region").onchange = () => {
      this.#group(inputById("by-region").checked);
      station.show();
      this.#scrollToSelection();
    };
    byId("columns").append(...this.#columns.map((column) => this.#heading(column)));
    byId("accept-rest").onclick = () => turns.take(() => station.acceptOpen(findings.all));
    inputById("show-candidates").onchange = () => turns.take(() => this.#showCandidates());
    new ResizeObserver(([{ contentRect }]) => {
      this.#room = contentRect.width || this.#room;
      requestAnimationFrame(() => this.#layOut());
    }).observe(byId("list"));
  }

  show() {
    const { findings } = this.#station;
    const body = byId("rows");
    const { groups } = findings;
    const rows = [...groups].flatMap(([key, members]) => {
      const needsHeading = groups.size > 1 || key !== LESIONS || findings.folded.has(key);
      const heading = needsHeading ? this.#headings.get(key) : undefined;
      heading?.show(members);
      const shown = members.filter((finding) => findings.hasRow(finding));
      return [...(heading ? [heading.row] : []), ...shown.map((finding) => this.#rowOf(finding))];
    });
    const wanted = new Set(/** @type {Element[]} */ (rows));
    for (const row of [...body.children]) if (!wanted.has(row)) row.remove();
    let next = body.firstElementChild;
    for (const row of rows) {
      if (row === next) next = row.nextElementSibling;
      else body.insertBefore(row, next);
    }
    this.#layOut();
    this.#showSelection();
    byId("empty").hidden = findings.all.some(({ status }) => status !== "candidate");
    buttonById("accept-rest").disabled = !findings.acceptableAmong(findings.all).length;
    setText(byId("candidate-count"), String(findings.all.filter(isUnlikely).length));
  }

  /**
   * Within a region, the rows run from head to foot.
   * @param {boolean} isByRegion
   */
  #group(isByRegion) {
    const { findings, data } = this.#station;
    findings.isByRegion = inputById("by-region").checked = isByRegion;
    for (const heading of byId("columns").children) heading.ariaSort = null;
    if (isByRegion) findings.sort((finding) => pointOf(finding)[2], -1);
    else findings.sort((finding) => (data.firstRead ? noveltyOf(finding) : 0));
  }

  #layOut() {
    const { style } = byId("list");
    const tracks = tracksOf(this.#columns, this.#widths, this.#room);
    style.setProperty("--columns", tracks.filter(Boolean).join(" "));
    for (const [n, track] of tracks.entries()) style.setProperty(`--column-${n}`, track ? "block" : "none");
  }

  /**
   * @param {"th" | "td"} tag
   * @param {Column} column
   */
  #cell(tag, column) {
    const cell = element(tag, { className: column.isWords ? "text" : "" });
    cell.style.display = `var(--column-${this.#columns.indexOf(column)})`;
    return cell;
  }

  /**
   * @param {Column} column
   * @param {string} text
   */
  #makeRoom(column, text) {
    const n = this.#columns.indexOf(column);
    const width = Math.ceil(this.#ruler.measureText(text).width) + PADDING + (n ? 0 : EDGE);
    this.#widths[n] = Math.min(Math.max(this.#widths[n] ?? 0, width), WIDEST);
  }

  #showSelection() {
    const row = this.#rows.get(this.#station.findings.selectedId ?? 0)?.row;
    if (row === this.#selectedRow) return;
    this.#selectedRow?.setAttribute("aria-selected", "false");
    this.#selectedRow = row;
    row?.setAttribute("aria-selected", "true");
    this.#scrollToSelection();
  }

  /** Rows that were out of sight get their true height only once they are drawn, so it scrolls once more then. */
  #scrollToSelection() {
    const scroll = () => this.#selectedRow?.scrollIntoView({ block: "nearest" });
    scroll();
    requestAnimationFrame(() => requestAnimationFrame(scroll));
  }

  #showCandidates() {
    const { findings } = this.#station;
    findings.showsCandidates = inputById("show-candidates").checked;
    this.#station.select(findings.selectedId ?? findings.listed[0]?.id, { goesThere: !findings.selected });
  }

  /** @param {Column} column */
  #heading(column) {
    const heading = this.#cell("th", column);
    heading.append(column.name);
    heading.title = `${column.meaning ?? ""} Click to sort.`.trim();
    this.#makeRoom(column, column.name);
    heading.onclick = () => {
      const isAscending = heading.ariaSort ? heading.ariaSort === "descending" : column.isWords || column.name === "#";
      this.#group(false);
      heading.ariaSort = isAscending ? "ascending" : "descending";
      this.#makeRoom(column, `${column.name} ▲`);
      this.#station.findings.sort(column.key, isAscending ? 1 : -1);
      this.show();
      byId("list").scrollTop = 0;
    };
    return heading;
  }

  /** @param {Finding} finding */
  #rowOf(finding) {
    const known = this.#rows.get(finding.id) ?? { row: this.#emptyRow(finding.id), shown: null };
    const { row, shown } = known;
    if (shown === finding) return row;
    this.#rows.set(finding.id, { row, shown: finding });
    for (const [n, column] of this.#columns.entries()) {
      setText(row.cells[n], column.text(finding));
      this.#makeRoom(column, row.cells[n].textContent);
      if (column.hint) row.cells[n].title = column.hint(finding);
    }
    setText(row.cells[this.#columns.length], commentOf(finding));
    row.className = isToDecide(finding) ? "to-decide" : stateOf(finding);
    row.style.setProperty("--mark", isToDecide(finding) ? TO_DECIDE : siteColourOf(finding));
    return row;
  }

  /** @param {number} id */
  #emptyRow(id) {
    const cells = this.#columns.map((column) => this.#cell("td", column));
    cells.push(element("td", { className: "text comment" }));
    const row = element("tr", { onclick: () => this.#click(id), ariaSelected: "false" }, ...cells);
    row.dataset.id = String(id);
    return row;
  }

  /** @param {number} id */
  #click(id) {
    const station = this.#station;
    if (this.#toolbox.tool.id !== "merge") return station.turns.take(() => station.select(id));
    this.#toolbox.putDown();
    station.turns.take(() => station.mergeWith(station.findings.get(id)));
  }
}
