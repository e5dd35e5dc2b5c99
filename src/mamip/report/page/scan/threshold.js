// The selected lesion's threshold: a slider that shows what it would give, and a box for a number.
/** @import { LesionView, ScanEdit } from "#page/protocol.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */
import { inputById, selectById, setValue } from "#page/common/dom.js";
import { say, sayFault } from "#page/common/messages.js";
import { typedThreshold } from "#page/scan/threshold-text.js";

/** @typedef {{id: number, seen: number}} Begun The lesion that the reader began on, and when. */

export class ThresholdSlider {
  #station;
  #slider = inputById("threshold");
  /** @type {Begun | null} */
  #drag = null;
  /** After Esc, the slider is ignored until the pointer lets go of it. */
  #isCancelled = false;
  #isPreviewing = false;
  #unanswered = 0;

  /** @param {Workstation} station */
  constructor(station) {
    this.#station = station;
    this.#slider.oninput = () => this.#move();
    this.#slider.onchange = () => this.#apply();
    // A slider that is let go where it began does not change.
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => setTimeout(() => this.#letGo()));
    addEventListener("keydown", ({ key }) => key === "Escape" && this.#cancel());
    station.beforeSaving.push(() => this.#apply());
  }

  show() {
    const threshold = this.#station.findings.selected?.threshold;
    this.#slider.disabled = !(this.#drag || (threshold && this.#station.review.isLive));
    if (threshold && !this.#drag && !this.#unanswered) setValue(this.#slider, threshold.percent.toFixed(0));
  }

  /**
   * @param {Begun} drag
   * @returns {ScanEdit & {value: number}}
   */
  #editOf({ id }) {
    return { kind: "threshold", id, value: this.#slider.valueAsNumber, unit: "percent" };
  }

  #move() {
    const { findings, seen } = this.#station;
    if (this.#isCancelled) return this.show();
    if (findings.selectedId) this.#drag ??= { id: findings.selectedId, seen };
    this.#preview();
  }

  /** One preview is in flight at a time. When it comes back, the slider's latest place is asked for. */
  async #preview() {
    const drag = this.#drag;
    if (!drag || this.#isPreviewing) return;
    const edit = this.#editOf(drag);
    this.#isPreviewing = true;
    const answer = await this.#station.review.preview(edit, { seen: drag.seen });
    this.#isPreviewing = false;
    if (drag !== this.#drag || edit.value !== this.#slider.valueAsNumber) this.#preview();
    if (drag !== this.#drag) return;
    const lesion = answer.lesions?.find(({ id }) => id === drag.id);
    if (lesion)
      say(
        `Lesion ${lesion.id} at a threshold of SUV ${lesion.threshold.suv.toFixed(2)}: ${lesion.figures.volume_ml.toFixed(2)} mL.`,
      );
    else if (answer.outcome !== "done") sayFault(answer.message);
    this.#showPreview(answer.lesions ?? []);
  }

  async #apply() {
    const drag = this.#drag;
    if (!drag) return this.show();
    this.#drag = null;
    this.#unanswered++;
    const answer = this.#station.edit(this.#editOf(drag), { seen: drag.seen });
    await this.#station.findings.expecting([drag.id], "accepted", answer);
    this.#unanswered--;
    if (!this.#drag) this.#showPreview([]);
  }

  #cancel() {
    if (!this.#drag) return;
    this.#letGo();
    this.#isCancelled = true;
  }

  #letGo() {
    this.#isCancelled = false;
    if (!this.#drag) return;
    this.#drag = null;
    say("The threshold is unchanged.");
    this.#showPreview([]);
  }

  /** @param {LesionView[]} lesions */
  #showPreview(lesions) {
    this.#station.previewed = new Map(lesions.map((lesion) => [lesion.id, lesion]));
    this.#station.show();
  }
}

/** A number applies on Enter, on leaving the box, and on Save. Esc drops it. */
export class ThresholdBox {
  #station;
  #box = inputById("threshold-value");
  #unitList = selectById("threshold-unit");
  /** @type {Begun | null} */
  #typing = null;
  #unanswered = 0;

  /** @param {Workstation} station */
  constructor(station) {
    const apply = () => station.turns.take(() => this.#apply());
    this.#station = station;
    this.#box.onfocus = () => this.#box.select();
    this.#box.oninput = () => station.turns.take(() => this.#begin());
    this.#box.onkeydown = ({ key }) => {
      if (key === "Escape") this.#typing = null;
      if (key === "Enter") apply();
    };
    // A reader who goes on to the unit has not finished, and neither has one who looks at another window.
    this.#box.onblur = ({ relatedTarget }) => {
      if (relatedTarget !== this.#unitList && document.activeElement !== this.#box) apply();
    };
    this.#unitList.onchange = apply;
    this.#unitList.onblur = apply;
    station.beforeSaving.push(() => this.#apply());
  }

  /** @returns {"percent" | "suv"} */
  get #unit() {
    return this.#unitList.value === "suv" ? "suv" : "percent";
  }

  show() {
    const { findings, previewed, review, turns } = this.#station;
    const threshold = (previewed.get(findings.selectedId ?? 0) ?? findings.selected)?.threshold;
    const isFocused = document.activeElement === this.#box;
    this.#box.disabled = !isFocused && !(threshold && review.isLive);
    this.#unitList.disabled = !threshold;
    if (this.#typing || this.#unanswered || (isFocused && turns.isHeld)) return;
    const text = threshold?.[this.#unit].toFixed(this.#unit === "suv" ? 1 : 0) ?? "";
    if (text === this.#box.value) return;
    this.#box.value = text;
    if (isFocused) this.#box.select();
  }

  #begin() {
    const { findings, seen } = this.#station;
    if (findings.selectedId) this.#typing ??= { id: findings.selectedId, seen };
  }

  async #apply() {
    const [typing, unit, text] = [this.#typing, this.#unit, this.#box.value];
    const value = typedThreshold(text, unit);
    this.#typing = null;
    if (typing && value !== null) {
      if (document.activeElement === this.#box) this.#box.select(); // so that the next digits begin a new number
      this.#unanswered++;
      const answer = this.#station.edit({ kind: "threshold", id: typing.id, value, unit }, { seen: typing.seen });
      await this.#station.findings.expecting([typing.id], "accepted", answer);
      this.#unanswered--;
    } else if (typing && text.trim()) {
      sayFault(
        `“${text}” is not ${unit === "suv" ? "an SUV" : "a percentage up to 100"}, so the threshold is unchanged.`,
      );
    }
    this.show();
  }
}
