// The stage, the rule and the Stage tab.
/** @import { ReferenceView, Totals } from "#page/protocol.js" */
/** @import { Toolbox } from "#page/scan/tools.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */
import { buttonById, byId, element, fill, selectById, setText, setValue, tableRow } from "#page/common/dom.js";
import { fixed } from "#page/common/numbers.js";
import { wireChoice } from "#page/scan/controls.js";
import { placingSphere } from "#page/scan/gestures.js";

/**
 * Returns the functions that show these parts.
 * @param {Workstation} station
 * @param {Toolbox<Workstation>} toolbox
 */
export function wireStage(station, toolbox) {
  byId("references").append(...station.view.references.map((reference) => referenceRow(station, toolbox, reference)));
  const rules = () => station.view.rules;
  const tracers = () => {
    const { tracer, tracers } = station.view;
    const names = [...new Set([tracer, ...tracers])].filter(Boolean);
    return [
      ...names.map((name) => ({ name, words: name })),
      { name: "", words: tracer ? "As the scan states it" : "Not stated" },
    ];
  };
  return [wireSetting(station, "rule", rules), wireSetting(station, "tracer", tracers), () => showStage(station)];
}

/**
 * @param {Workstation} station
 * @param {"rule" | "tracer"} kind
 * @param {() => {name: string, words: string}[]} choices
 */
function wireSetting(station, kind, choices) {
  /** @param {HTMLSelectElement} list */
  const show = (list) => {
    fill(list, choices(), ({ name, words }) => new Option(words, name));
    setValue(list, station.view[kind]);
    list.title = list.selectedOptions[0]?.text ?? "";
    list.disabled = !station.review.isLive;
  };
  return wireChoice(station, selectById(kind), ({ value }) => station.edit({ kind, name: value }), show);
}

/**
 * @param {Workstation} station
 * @param {Toolbox<Workstation>} toolbox
 * @param {ReferenceView} reference
 */
function referenceRow(station, toolbox, { organ, name }) {
  const { viewer } = station;
  const hint = `Click on a slice, in the middle of normal tissue of the ${name}.`;
  const actions = {
    Show() {
      const sphere = station.view.references.find((reference) => reference.organ === organ)?.sphere;
      if (sphere) viewer.lookAt(viewer.grid.toVoxel(sphere.center_mm));
    },
    Move: () => toolbox.use({ id: "sphere", hint, press: placingSphere(organ), once: true }),
    Remove: () => station.turns.take(() => station.edit({ kind: "reference", organ, point_mm: null })),
  };
  const buttons = Object.entries(actions).map(([verb, onclick]) => {
    return element("button", { id: `${organ}-${verb.toLowerCase()}`, onclick }, verb);
  });
  return tableRow(name, element("span", { id: `${organ}-suv` }), element("span", { className: "row" }, ...buttons));
}

/** @param {Workstation} station */
function showStage({ view, review }) {
  const mitnm = byId("mitnm");
  const withoutBadge = view.reviewed ? view.mitnm : view.mitnm.replace(/; proposed$/, "");
  setText(mitnm, withoutBadge || "There is no miTNM stage, since this is not a PSMA scan.");
  mitnm.title = view.mitnm;
  mitnm.classList.toggle("proposed", Boolean(view.mitnm) && !view.reviewed);
  fill(byId("sites"), [...view.by_site, { name: "Whole body", totals: view.totals }], siteRow);
  setText(byId("dmax"), fixed(view.totals.dmax_mm, 0));
  for (const { organ, words, sphere } of view.references) {
    setText(byId(`${organ}-suv`), words);
    buttonById(`${organ}-show`).disabled = !sphere;
    buttonById(`${organ}-move`).disabled = !review.isLive;
    buttonById(`${organ}-remove`).disabled = !sphere || !review.isLive;
  }
  fill(byId("therapy"), view.therapy, ([heading, text]) => {
    return element("p", {}, element("b", {}, heading), " ", element("span", { id: heading.toLowerCase() }, text));
  });
}

/** @param {{name: string, totals: Totals}} site */
function siteRow({ name, totals }) {
  const figures = [totals.volume_ml, totals.tla, totals.suv_max, totals.suv_mean].map((figure) => fixed(figure, 1));
  return tableRow(name, String(totals.lesion_count), ...figures);
}
