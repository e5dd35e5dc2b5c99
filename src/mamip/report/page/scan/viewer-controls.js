// The controls under the pictures, and the keys that do the same.
/** @import { Mode } from "#page/scan/types.js" */
/** @import { Viewer } from "#page/scan/viewer.js" */
import { byId, inputById, selectById } from "#page/common/dom.js";
import { CT_WINDOWS } from "#page/scan/colours.js";

const ZOOM_STEP = 1.25;

/**
 * @param {Viewer[]} viewers They all get the same windows and the same mode.
 * @param {() => Viewer} leader It gives the viewer that is turned and zoomed, and that any other follows.
 */
export function wireViewerControls(viewers, leader) {
  const [angle, suvWindow, marks] = ["angle", "window", "marks"].map(inputById);
  const [mode, ctWindow] = ["mode", "ct-window"].map(selectById);
  const applySettings = () => {
    for (const viewer of viewers) {
      Object.assign(viewer, { ctWindow: ctWindow.value, showsMarks: marks.checked });
      viewer.setMode(/** @type {Mode} */ (mode.value));
    }
  };
  ctWindow.append(...Object.keys(CT_WINDOWS).map((name) => new Option(name)));
  for (const control of [mode, ctWindow, marks]) control.onchange = applySettings;
  suvWindow.oninput = () => {
    const suv = 10 ** suvWindow.valueAsNumber;
    for (const viewer of viewers) viewer.setHighestSuv(suv);
  };
  angle.oninput = () => leader().turn(angle.valueAsNumber);
  byId("play").onclick = () => togglePlaying(viewers, leader());
  byId("fit").onclick = () => leader().fit();
  byId("zoom-in").onclick = () => leader().zoomSlices(ZOOM_STEP);
  byId("zoom-out").onclick = () => leader().zoomSlices(1 / ZOOM_STEP);
  for (const viewer of viewers) wirePanes(viewer);
  applySettings();
  leader().setHighestSuv(leader().highestSuv);
  leader().turn(0);
}

/**
 * The keys that change only how the reader looks.
 * @param {() => Viewer} leader
 * @returns {Record<string, () => unknown>}
 */
export function viewerKeys(leader) {
  return {
    arrowleft: () => leader().turn(leader().angle - 1),
    arrowright: () => leader().turn(leader().angle + 1),
    pageup: () => leader().scroll(1),
    pagedown: () => leader().scroll(-1),
    f: () => chooseNext(selectById("mode")),
    " ": () => byId("play").click(),
    h: () => byId("marks").click(),
    "+": () => byId("zoom-in").click(),
    "-": () => byId("zoom-out").click(),
    0: () => byId("fit").click(),
    "?": () => byId("help").togglePopover(),
  };
}

/**
 * Choose a list's next option, as if the reader had.
 * @param {HTMLSelectElement} list
 */
export function chooseNext(list) {
  if (list.disabled || !list.checkVisibility()) return;
  list.selectedIndex = (list.selectedIndex + 1) % list.length;
  list.dispatchEvent(new Event("change"));
}

/**
 * @param {Viewer[]} viewers
 * @param {Viewer} leader
 */
function togglePlaying(viewers, leader) {
  (viewers.find(({ isPlaying }) => isPlaying) ?? leader).play();
}

/** @param {Viewer} viewer */
function wirePanes(viewer) {
  for (const pane of viewer.panes) {
    byId(`${pane.id}-large`).onclick = () => pane.canvas.parentElement?.classList.toggle("large");
    new ResizeObserver(() => {
      pane.resize();
      viewer.redraw([pane]);
    }).observe(pane.canvas);
  }
}
