// The controls of the selected finding.
/** @import { Remarks } from "#page/protocol.js" */
/** @import { Finding, PageData } from "#page/scan/types.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */
import { buttonById, byId, element, inputById, selectById, setText, setValue } from "#page/common/dom.js";
import { setMessage } from "#page/common/messages.js";
import { fixed } from "#page/common/numbers.js";
import { wireChoice, wireText } from "#page/scan/controls.js";
import { commentOn } from "#page/scan/fields.js";
import { isToDecide, labelOf } from "#page/scan/findings.js";
import { ThresholdBox, ThresholdSlider } from "#page/scan/threshold.js";

/**
 * Returns the functions that show the controls.
 * @param {Workstation} station
 */
export function wireChosen(station) {
  const { findings, turns, data } = station;
  const [slider, box] = [new ThresholdSlider(station), new ThresholdBox(station)];
  /** @type {Record<string, () => unknown>} */
  const buttons = {
    accept: () => station.decide("accepted"),
    reject: () => station.decide("rejected"),
    next: () => station.nextToCheck(),
    unmerge: () => findings.selectedId && station.edit({ kind: "unmerge", id: findings.selectedId }),
    "confirm-place": () => station.remark(placeNamed(selectById("place").value, data)),
  };
  for (const [id, action] of Object.entries(buttons)) byId(id).onclick = () => turns.take(action);
  selectById("place").append(...placeOptions(data));
  return [
    () => showChosen(station),
    () => slider.show(),
    () => box.show(),
    wireRemark(
      station,
      "place",
      ({ place }) => place.region ?? place.site,
      (name) => placeNamed(name, data),
    ),
    wireRemark(
      station,
      "side",
      ({ place, remarks }) => remarks.side ?? place.side,
      (side) => ({ side }),
    ),
    wireRemark(
      station,
      "certainty",
      ({ remarks }) => remarks.certainty,
      (certainty) => ({ certainty }),
    ),
    wireRemark(station, "expression", ({ remarks }) => remarks.expression_score, scoreNamed),
    wireText(station, inputById("comment"), () =>
      findings.selected ? commentOn(station, findings.selected.id) : null,
    ),
  ];
}

/**
 * @param {Workstation} station
 * @param {string} id
 * @param {(finding: Finding) => string | number | null} shownOf
 * @param {(value: string | null) => Partial<Remarks>} remarksOf
 */
function wireRemark(station, id, shownOf, remarksOf) {
  /** @param {HTMLSelectElement} list */
  const show = (list) => {
    const { selected } = station.findings;
    list.disabled = !selected;
    setValue(list, String((selected && shownOf(selected)) ?? ""));
  };
  return wireChoice(station, selectById(id), ({ value }) => station.remark(remarksOf(value || null)), show);
}

/** @param {string | null} score */
const scoreNamed = (score) => ({ expression_score: score === null ? null : Number(score) });

/**
 * @param {string | null} name Of a region or of a site.
 * @param {PageData} data
 */
function placeNamed(name, { regions }) {
  return name && name in regions ? { site: regions[name].site, region: name } : { site: name, region: null };
}

/** @param {PageData} data */
function placeOptions({ sites, regions }) {
  return Object.entries(sites).map(([site, label]) => {
    const ofSite = Object.entries(regions).filter(([, region]) => region.site === site);
    const options = ofSite.map(([name, { words }]) => new Option(words, name));
    return element("optgroup", { label }, ...options, new Option(`${label}, region not named`, site));
  });
}

/** @param {Workstation} station */
function showChosen({ findings, previewed, review, turns }) {
  const finding = previewed.get(findings.selectedId ?? 0) ?? findings.selected;
  const isMarker = finding?.figures === null;
  const comment = inputById("comment");
  setText(byId("chosen-name"), finding ? nameOf(finding) : "No lesion is selected");
  setMessage(byId("chosen-figures"), finding ? figuresOf(finding) : "");
  setText(byId("reject-word"), isMarker ? "Remove" : "Reject");
  setText(selectById("expression").options[0], `Expression ${fixed(finding?.measured_expression_score, 0)}`);
  for (const id of ["accept", "reject"]) buttonById(id).disabled = !finding && !turns.isHeld;
  // A field that is disabled loses the focus, and the reader's next letters would be shortcuts.
  comment.disabled = !finding && !turns.isHeld && document.activeElement !== comment;
  byId("place").classList.toggle("uncertain", Boolean(finding?.place.uncertain));
  byId("confirm-place").hidden = !finding?.place.uncertain;
  byId("unmerge").hidden = !(
    review.isLive &&
    finding &&
    findings.all.some((other) => other.merged_into === finding.id)
  );
}

/** @param {Finding} finding */
function nameOf(finding) {
  if (!finding.figures) return `Marker ${labelOf(finding)}`;
  return isToDecide(finding) ? `Equivocal ${finding.id}: a lesion?` : `Lesion ${finding.id}`;
}

/** @param {Finding} finding */
function figuresOf({ figures }) {
  if (!figures) return "It is segmented and measured when `mamip review` applies your decisions.";
  const size = [figures.long_axis_mm, figures.short_axis_mm, figures.height_mm].map((mm) => fixed(mm, 0)).join(" × ");
  const [max, mean, peak, tla] = [figures.suv_max, figures.suv_mean, figures.suv_peak, figures.tla].map((x) =>
    fixed(x, 1),
  );
  return `${fixed(figures.volume_ml, 2)} mL · ${size} mm · SUVmax ${max}, mean ${mean}, peak ${peak} · TLA ${tla}`;
}
