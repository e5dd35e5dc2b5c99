/** @import { Group } from "#page/scan/groups.js" */
/** @import { Finding } from "#page/scan/types.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */
import { element, setText } from "#page/common/dom.js";
import { fixed } from "#page/common/numbers.js";
import { SITE_COLOURS } from "#page/scan/colours.js";
import { CANDIDATES, EQUIVOCAL, LESIONS } from "#page/scan/groups.js";
import { swatch } from "#page/scan/legend.js";

/** The row above a group of findings. It has their totals, folds them away, and decides on them together. */
export class GroupHeading {
  #station;
  #key;
  #fold = element("button", { className: "fold", title: "Fold or unfold this group (G)" });
  #totals = element("span", { className: "grows totals" });
  #open = element("span", { className: "open" });
  #accept = element("button", { title: "Accept all of this group that are still to check (Shift+A)" }, "Accept");
  #reject = element("button", { title: "Reject all of this group that are still to check (Shift+R)" }, "Reject");

  /**
   * @param {Workstation} station
   * @param {string} key
   * @param {Group} group
   */
  constructor(station, key, { name, site }) {
    const { turns } = station;
    this.#station = station;
    this.#key = key;
    this.#fold.append(site ? swatch(SITE_COLOURS[site]) : "", name);
    this.#fold.onclick = () => station.fold(key);
    this.#accept.onclick = () => turns.take(() => station.decideOnGroup(key, "accepted"));
    this.#reject.onclick = () => turns.take(() => station.decideOnGroup(key, "rejected"));
    const cell = element("th", { scope: "rowgroup" }, this.#fold, this.#totals, this.#open, this.#accept, this.#reject);
    this.row = element("tr", { className: "group" }, cell);
    this.row.dataset.group = key;
  }

  /** @param {Finding[]} members */
  show(members) {
    const { findings } = this.#station;
    const open = members.filter((finding) => findings.isOpen(finding)).length;
    this.#fold.ariaExpanded = String(!findings.folded.has(this.#key));
    setText(this.#totals, this.#totalWords());
    setText(this.#open, open ? `${open} to ${this.#key === EQUIVOCAL ? "decide" : "check"}` : "");
    this.#accept.hidden = !findings.acceptableAmong(members).length;
    this.#reject.hidden = !open;
  }

  #totalWords() {
    const { view } = this.#station;
    if (this.#key === EQUIVOCAL || this.#key === CANDIDATES) return "";
    const totals = this.#key === LESIONS ? view.totals : view.by_region[this.#key];
    if (!totals?.lesion_count) return "none counted";
    return `${totals.lesion_count} ${totals.lesion_count === 1 ? "lesion" : "lesions"}, ${fixed(totals.volume_ml, 1)} mL`;
  }
}
