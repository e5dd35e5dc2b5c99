// The findings as the page was last told them, and the order in which it lists them.
/** @import { Decision, LesionView } from "#page/protocol.js" */
/** @import { Finding, State, Update } from "#page/scan/types.js" */
import { CANDIDATES, EQUIVOCAL, groupOf, LESIONS } from "#page/scan/groups.js";

/**
 * @param {Finding} finding
 * @returns {State}
 */
export function stateOf({ status }) {
  if (status === "proposed") return "open";
  return status === "first_read" ? "first-read" : status;
}

/** @param {Finding} finding */
export const labelOf = (finding) => (finding.figures ? String(finding.id) : finding.label);

/**
 * The point at which a finding is shown.
 * @param {Finding} finding
 */
export const pointOf = (finding) => (finding.figures ? finding.figures.peak_mm : finding.point_mm);

/**
 * Beside a first read, what only mamip found comes first, then what only that read has, then what both have.
 * @param {Finding} finding
 */
export function noveltyOf(finding) {
  if (finding.origin === "first_read") return 1;
  if (finding.status === "candidate") return 3;
  return finding.in_first_read ? 2 : 0;
}

/**
 * @param {Finding} finding
 * @param {Decision} decision
 */
export const statusAfter = (finding, decision) => (decision === "unreviewed" ? finding.undecided_status : decision);

/**
 * Whether a finding is equivocal: neither accepted nor rejected.
 * @param {Pick<LesionView, "status" | "equivocal">} finding
 */
export const isToDecide = ({ status, equivocal }) => status === "candidate" && equivocal;

/**
 * An equivocal finding that the reader has given PSMA-RADS 3 is left so on purpose.
 * @param {Pick<LesionView, "status" | "equivocal" | "remarks">} finding
 */
export function isToCheck(finding) {
  if (isToDecide(finding)) return !finding.remarks.certainty?.startsWith("3");
  return finding.status === "proposed" || finding.status === "first_read";
}

/** @param {string | null | undefined} certainty It is a PSMA-RADS grade. */
export const isBenign = (certainty) => certainty === "1" || certainty === "2";

export class Findings {
  showsCandidates = false;
  /** The keys of the groups, in the table's order. */
  groupOrder = [LESIONS, EQUIVOCAL, CANDIDATES];
  /** @type {Set<string>} The groups whose rows are hidden. */
  folded = new Set();
  #isByRegion = false;
  /** @type {number | null} */
  #selectedId = null;
  /** The selected finding stays in this group until the reader leaves it, whatever they say of it. */
  #selectedGroup = "";
  /** @type {Map<number, Finding>} */
  #byId = new Map();
  /** @type {Map<number, number>} Only `sort` changes it, so that no row moves away under the reader's hand. */
  #ranks = new Map();
  /** @type {Set<{ids: number[], decision: Decision}>} */
  #unanswered = new Set();

  get all() {
    return [...this.#byId.values()];
  }

  get selectedId() {
    return this.#selectedId;
  }

  set selectedId(id) {
    if (id === this.#selectedId) return;
    this.#selectedId = id;
    this.#noteSelectedGroup();
  }

  get isByRegion() {
    return this.#isByRegion;
  }

  set isByRegion(isOn) {
    this.#isByRegion = isOn;
    this.#noteSelectedGroup();
  }

  get selected() {
    return this.get(this.selectedId);
  }

  /** The findings of the table and the pictures, in the table's order. */
  get listed() {
    /** @param {Finding} finding */
    const isListed = ({ id, status, merged_into, equivocal, found_only_by }) => {
      const isFolded = status === "candidate" && !equivocal && found_only_by !== "second_reader";
      return !merged_into && (this.showsCandidates || !isFolded || id === this.selectedId);
    };
    return this.all
      .filter(isListed)
      .map((finding) => {
        return {
          finding,
          group: this.groupOrder.indexOf(this.groupOf(finding)),
          rank: this.#ranks.get(finding.id) ?? 0,
        };
      })
      .sort((first, second) => first.group - second.group || first.rank - second.rank)
      .map(({ finding }) => finding);
  }

  /** The listed findings by the key of their group, in the table's order. */
  get groups() {
    /** @type {Map<string, Finding[]>} */
    const groups = new Map();
    for (const finding of this.listed) {
      const key = this.groupOf(finding);
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key)?.push(finding);
    }
    return groups;
  }

  /** @param {Finding} finding */
  groupOf(finding) {
    return finding.id === this.#selectedId ? this.#selectedGroup : groupOf(finding, this.#isByRegion);
  }

  /**
   * The selected finding has a row even in a folded group.
   * @param {Finding} finding
   */
  hasRow(finding) {
    return finding.id === this.#selectedId || !this.folded.has(this.groupOf(finding));
  }

  /** @param {number | null | undefined} id */
  get(id) {
    return this.#byId.get(id ?? 0);
  }

  /**
   * Say why a finding can no longer be selected, if that is so.
   * @param {number} id
   */
  whyGone(id) {
    const finding = this.get(id);
    if (!finding) return `${id < 0 ? "That marker" : `Lesion ${id}`} has been removed.`;
    return finding.merged_into ? `Lesion ${id} has been merged into lesion ${finding.merged_into}.` : "";
  }

  /** @param {Pick<Update, "whole" | "removed"> & {view: {lesions: Finding[]}}} update */
  follow({ view, whole, removed }) {
    if (whole) this.#byId.clear();
    for (const id of removed) this.#byId.delete(id);
    for (const finding of view.lesions) {
      this.#byId.set(finding.id, finding);
      if (!this.#ranks.has(finding.id)) this.#ranks.set(finding.id, this.#ranks.size);
    }
    if (!this.selected || this.selected.merged_into) this.selectedId = null;
  }

  /**
   * @param {(finding: Finding) => number | string} keyOf
   * @param {number} direction It is 1 for ascending, and -1 for descending.
   */
  sort(keyOf, direction = 1) {
    const keyed = this.all.map((finding) => ({ id: finding.id, key: keyOf(finding) }));
    keyed.sort(
      (a, b) => direction * (Number(a.key > b.key) - Number(a.key < b.key)) || Math.abs(a.id) - Math.abs(b.id),
    );
    this.#ranks = new Map(keyed.map(({ id }, rank) => [id, rank]));
  }

  /**
   * Remember a decision while it is on its way, so that the reader's next key does not find these still to check.
   * @template Result
   * @param {number[]} ids
   * @param {Decision} decision
   * @param {Promise<Result>} answer
   */
  expecting(ids, decision, answer) {
    const expected = { ids, decision };
    this.#unanswered.add(expected);
    return answer.finally(() => this.#unanswered.delete(expected));
  }

  /**
   * Whether the reader has still to decide on a finding, once their edits so far are answered.
   * @param {Finding} finding
   */
  isOpen(finding) {
    const expected = [...this.#unanswered].findLast(({ ids }) => ids.includes(finding.id));
    return isToCheck(expected ? { ...finding, status: statusAfter(finding, expected.decision) } : finding);
  }

  /**
   * Those that may be accepted together. An equivocal candidate needs a decision of its own.
   * @param {Finding[]} findings
   */
  acceptableAmong(findings) {
    return findings.filter((finding) => this.isOpen(finding) && finding.undecided_status !== "candidate");
  }

  /**
   * The first finding to check after the selected one, going round the end of the table.
   * @param {(finding: Finding) => boolean} isWanted
   */
  nextOpen(isWanted = () => true) {
    const { listed } = this;
    const next = listed.findIndex(({ id }) => id === this.selectedId) + 1;
    return [...listed.slice(next), ...listed.slice(0, next)].find(
      (finding) => this.isOpen(finding) && isWanted(finding),
    );
  }

  /**
   * The finding so many rows from the selected one, or that one at an end of the table.
   * @param {number} rows
   */
  neighbour(rows) {
    const shown = this.listed.filter((finding) => this.hasRow(finding));
    return shown[Math.max(shown.findIndex(({ id }) => id === this.selectedId) + rows, 0)] ?? this.selected;
  }

  /**
   * The first finding of the group that is so many groups from the selected finding's.
   * @param {number} steps
   */
  inNeighbouringGroup(steps) {
    const { groups } = this;
    const position = this.selected ? [...groups.keys()].indexOf(this.#selectedGroup) : -1;
    return [...groups.values()][Math.max(position + steps, 0)]?.[0] ?? this.selected;
  }

  #noteSelectedGroup() {
    this.#selectedGroup = this.selected ? groupOf(this.selected, this.#isByRegion) : "";
  }
}
