// Which pictures a scan's page shows: three planes, or PET, CT and fusion side by side in one plane.
/** @import { Plane } from "#page/scan/types.js" */
/** @import { Canvases } from "#page/scan/viewer.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */
import { byId, selectById, setText } from "#page/common/dom.js";
import { attempt } from "#page/common/draft.js";

const THREE_PLANES = "planes";
const REMEMBERED = "mamip-layout";

/** @type {Canvases} */
export const CANVASES = {
  mip: "mip",
  slices: [
    { id: "axial", plane: "axial" },
    { id: "coronal", plane: "coronal" },
    { id: "sagittal", plane: "sagittal" },
    { id: "pet", mode: "pet" },
    { id: "ct", mode: "ct" },
    { id: "fused", mode: "fused" },
  ],
  probe: "probe",
};

/**
 * The browser remembers the reader's choice for their next scan. Returns the function that shows the layout.
 * @param {Workstation} station
 */
export function wireLayout({ viewer, findings }) {
  const [list, panes] = [selectById("layout"), byId("panes")];
  let chosen = attempt(() => localStorage.getItem(REMEMBERED)) ?? THREE_PLANES;
  if (![...list.options].some(({ value }) => value === chosen)) chosen = THREE_PLANES;
  const show = () => {
    const layout = viewer.ct ? chosen : THREE_PLANES;
    document.body.classList.toggle("has-ct", Boolean(viewer.ct));
    list.disabled = !viewer.ct;
    setText(list.options[0], viewer.ct ? "Three planes" : "PET only: there is no CT");
    if (panes.dataset.layout === layout) return;
    panes.dataset.layout = list.value = layout;
    for (const figure of panes.querySelectorAll(".large")) figure.classList.remove("large");
    if (layout !== THREE_PLANES) viewer.plane = /** @type {Plane} */ (layout);
    byId("mode").hidden = layout !== THREE_PLANES;
    viewer.arrange(findings.listed.length > 0);
  };
  list.onchange = () => {
    chosen = list.value;
    attempt(() => localStorage.setItem(REMEMBERED, chosen));
    show();
  };
  return show;
}
