// The values of a comparison's draft are named "PAIR/link/EARLIER/LATER" and "PAIR/seen/SIDE/LESION".
/** @import { Shelf, Values } from "#page/common/draft.js" */
/** @import { Answer } from "#page/common/types.js" */
/** @import { ComparisonReview, Update } from "#page/comparison/types.js" */
/** @import { ComparisonView, LinkEdit, PairView, Seen } from "#page/protocol.js" */
import { Draft } from "#page/common/draft.js";
import { NEEDS_MAMIP_OPEN, progressOf, withStorageFault } from "#page/common/on-disk.js";

const SIDE_WORDS = ["earlier", "later"];
/** @type {Record<Seen, string>} */
const SEEN_WORDS = { nothing: "shows nothing", uptake: "shows uptake", outside: "does not reach" };
const OUT_OF_DATE =
  "The table and the response are out of date, since this page was opened from a file. Press Save to download your " +
  "corrections, and apply them with `mamip compare --links`. In `mamip open`, the response follows at once.";

/**
 * The review in a comparison on disk. It collects the reader's corrections for links.json.
 * @implements {ComparisonReview}
 */
export class DiskReview {
  isLive = false;
  #saved;
  #draft;
  #download;
  #downloadedAt = 0;
  /** @type {(update: Update) => void} */
  #onUpdate = () => {};

  /**
   * @param {ComparisonView} saved
   * @param {() => Shelf} shelf
   * @param {(name: string, content: object) => void} download
   */
  constructor(saved, shelf, download) {
    const savedValues = Object.assign({}, ...saved.pairs.map(valuesOf));
    this.#saved = saved;
    this.#download = download;
    this.#draft = new Draft(shelf, `mamip-links:${saved.pairs.map(({ key }) => key)}:`, (name) => savedValues[name]);
    this.#draft.dropApplied();
  }

  get isAtRisk() {
    return !this.#draft.isKept && this.#downloadedAt < this.#draft.changedAt;
  }

  /** The saved pairs, with the links as the reader has corrected them. */
  get #pairs() {
    return this.#saved.pairs.map((pair) => withValues(pair, this.#draft.changes));
  }

  /** @param {(update: Update) => void} onUpdate */
  start(onUpdate) {
    this.#onUpdate = onUpdate;
    this.followOtherTabs();
  }

  followOtherTabs() {
    this.#draft.followOtherTabs();
    const progress = progressOf(this.#draft);
    this.#onUpdate({
      view: { ...this.#saved, pairs: this.#pairs },
      progress,
      is_updating: false,
      out_of_date: progress.has_unsaved_edits ? OUT_OF_DATE : null,
      corrections: Object.entries(this.#draft.changes).map(([name, value]) => wordsOf(name, value)),
    });
  }

  /** @param {LinkEdit} edit */
  async edit(edit) {
    const answer = this.#apply(edit);
    this.followOtherTabs();
    return withStorageFault(answer, this.#draft);
  }

  async preview() {
    return NEEDS_MAMIP_OPEN;
  }

  async act() {
    return NEEDS_MAMIP_OPEN;
  }

  /** @returns {Promise<Answer>} */
  async save() {
    this.followOtherTabs();
    this.#downloadedAt = this.#draft.changedAt;
    const pairs = Object.fromEntries(this.#pairs.map(({ key, relinking }) => [key, relinking]));
    this.#download("links.json", { format: 1, pairs });
    return {
      outcome: "done",
      message: "Downloaded links.json. To apply it, run `mamip compare` again with `--links links.json`.",
    };
  }

  /** @param {LinkEdit} edit */
  #apply(edit) {
    switch (edit.kind) {
      case "link":
        return this.#change(`${edit.pair}/link/${edit.earlier}/${edit.later}`, "linked");
      case "seen":
        return this.#change(`${edit.pair}/seen/${edit.side}/${edit.id}`, edit.seen);
      case "unlink": {
        const links = this.#pairs.find(({ key }) => key === edit.pair)?.links ?? [];
        const cut = links.filter((link) => link[edit.side] === edit.id);
        return this.#draft.change(
          `Unlinked ${SIDE_WORDS[edit.side]} ${edit.id}`,
          linkValues(edit.pair, cut, "unlinked"),
        );
      }
      default:
        return this.#draft.takeBack(edit.kind);
    }
  }

  /**
   * @param {string} name
   * @param {string} value
   */
  #change(name, value) {
    return this.#draft.change(wordsOf(name, value), { [name]: value });
  }
}

/**
 * @param {string} pair
 * @param {number[][]} links
 * @param {"linked" | "unlinked"} value
 */
function linkValues(pair, links, value) {
  return Object.fromEntries(links.map(([earlier, later]) => [`${pair}/link/${earlier}/${later}`, value]));
}

/**
 * @param {PairView} pair
 * @returns {Values}
 */
function valuesOf({ key, relinking }) {
  const seen = [relinking.seen_later, relinking.seen_earlier].flatMap((byId, side) => {
    return Object.entries(byId).map(([id, value]) => [`${key}/seen/${side}/${id}`, value]);
  });
  const links = { ...linkValues(key, relinking.linked, "linked"), ...linkValues(key, relinking.unlinked, "unlinked") };
  return { ...links, ...Object.fromEntries(seen) };
}

/**
 * @param {PairView} pair
 * @param {Values} changes
 * @returns {PairView}
 */
function withValues(pair, changes) {
  /** @type {PairView["relinking"]} */
  const relinking = { linked: [], unlinked: [], seen_earlier: {}, seen_later: {} };
  for (const [name, value] of Object.entries({ ...valuesOf(pair), ...changes })) {
    const { key, kind, numbers } = partsOf(name);
    if (key !== pair.key || !value) continue;
    if (kind === "link") relinking[value === "linked" ? "linked" : "unlinked"].push(numbers);
    else relinking[numbers[0] ? "seen_earlier" : "seen_later"][numbers[1]] = value;
  }
  const cut = relinking.unlinked.map(String);
  return {
    ...pair,
    relinking,
    links: [...pair.links, ...relinking.linked].filter((link) => !cut.includes(String(link))),
  };
}

/** @param {string} name */
function partsOf(name) {
  const [key, kind, ...numbers] = name.split("/");
  return { key, kind, numbers: /** @type {[number, number]} */ (numbers.map(Number)) };
}

/**
 * @param {string} name
 * @param {string | null} value
 */
function wordsOf(name, value) {
  const { kind, numbers } = partsOf(name);
  if (!value) return "Took back a correction";
  if (kind === "seen") {
    return `The other scan ${SEEN_WORDS[/** @type {Seen} */ (value)]} at ${SIDE_WORDS[numbers[0]]} ${numbers[1]}`;
  }
  const [verb, preposition] = value === "linked" ? ["Linked", "with"] : ["Unlinked", "from"];
  return `${verb} earlier ${numbers[0]} ${preposition} later ${numbers[1]}`;
}
