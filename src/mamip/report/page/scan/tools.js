// The tools, and the pointer on the pictures.
/** @import { Press } from "#page/scan/drags.js" */
/** @import { Pane } from "#page/scan/pane.js" */
/** @import { Drag } from "#page/scan/types.js" */
/** @import { Reviewing } from "#page/scan/reviewing.js" */
import { byId, element, pointerIn } from "#page/common/dom.js";
import { leaveControl } from "#page/common/focus.js";
import { plain, say, sayFault } from "#page/common/messages.js";
import { NEEDS_MAMIP_OPEN } from "#page/common/on-disk.js";
import { GUIDE } from "#page/scan/colours.js";
import { looking, measuring, panning, zooming } from "#page/scan/drags.js";
import { adding, brushRadiusMm } from "#page/scan/gestures.js";

/**
 * @template {Reviewing} [Scan=Reviewing]
 * @typedef {object} Tool
 * @property {string} id
 * @property {string} hint
 * @property {Press<Scan>} press
 * @property {boolean} [corrects] Whether it corrects the selected lesion's outline.
 * @property {boolean} [once] Whether the reader is looking again after one use.
 */

/**
 * @template {Reviewing} [Scan=Reviewing]
 * @typedef {Tool<Scan> & {name: string, key: string}} NamedTool
 */

/** @type {NamedTool[]} These work in a comparison too. */
export const BASIC_TOOLS = [
  {
    id: "look",
    name: "Look",
    key: "v",
    press: looking,
    hint: "Click to move the crosshair, and scroll through the slices. Drag the MIP to turn it. Double-click to add a lesion.",
  },
  {
    id: "pan",
    name: "Pan",
    key: "p",
    press: panning,
    hint: "Drag to move a picture. With any tool, Shift and drag moves it, and the right button zooms.",
  },
  { id: "ruler", name: "Ruler", key: "l", press: measuring, hint: "Drag to measure a distance." },
  {
    id: "add",
    name: "Add",
    key: "i",
    press: adding,
    once: true,
    hint: "Click the uptake of a missed lesion, on a slice or the MIP.",
  },
];

const [LOOK] = BASIC_TOOLS;

/**
 * The tool in the reader's hand. It works on whichever scan's picture is under the pointer.
 * @template {Reviewing} Scan
 */
export class Toolbox {
  /** @type {Tool<Scan>} */
  tool = LOOK;
  /** @type {Scan} The scan that the pointer was last over. */
  hovered;
  #scans;
  #tools;
  /** @type {{drag: Drag, tool: Tool<Scan> | null} | null} */
  #pressed = null;
  /** How many presses in a row were made for looking. A double click adds a lesion only if both were. */
  #looks = 0;

  /**
   * @param {Scan[]} scans
   * @param {NamedTool<Scan>[]} tools
   */
  constructor(scans, tools) {
    this.#scans = scans;
    this.#tools = tools;
    this.hovered = scans[0];
    for (const tool of tools) {
      const title = this.#isOffered(tool)
        ? `${tool.hint} (${tool.key.toUpperCase()})`
        : plain(NEEDS_MAMIP_OPEN.message);
      const properties = { id: `tool-${tool.id}`, title, disabled: !this.#isOffered(tool) };
      byId("tools").append(element("button", { ...properties, onclick: () => this.use(tool) }, tool.name));
    }
    for (const scan of scans) for (const pane of scan.viewer.panes) this.#wire(scan, pane);
    this.use(LOOK);
  }

  /** What each tool's key does. */
  get keys() {
    return Object.fromEntries(this.#tools.map((tool) => [tool.key, () => this.use(tool)]));
  }

  get #hasBrush() {
    return this.tool.id === "brush" || this.tool.id === "eraser";
  }

  /** @param {Tool<Scan>} tool */
  use(tool) {
    if (!this.#isOffered(tool)) return sayFault(NEEDS_MAMIP_OPEN.message);
    if (this.#lacksFinding(tool)) return sayFault("Select a lesion first, or add one.");
    this.#take(tool);
    say(tool.hint);
  }

  /** Drop what the pointer is in the middle of, and go back to looking. */
  escape() {
    this.#cancel();
    this.use(LOOK);
  }

  /** Go back to looking, and leave the status line to the edit that was made. */
  putDown() {
    this.#take(LOOK);
  }

  /** @param {Tool<Scan>} tool */
  #isOffered(tool) {
    return !tool.corrects || this.hovered.review.isLive;
  }

  /** @param {Tool<Scan>} tool */
  #lacksFinding(tool) {
    return tool.corrects && !this.hovered.findings.selected && !this.hovered.turns.isHeld;
  }

  /** @param {Tool<Scan>} tool */
  #take(tool) {
    this.tool = tool;
    document.body.dataset.tool = tool.id;
    for (const button of byId("tools").children) button.ariaPressed = String(button.id === `tool-${tool.id}`);
    for (const { viewer } of this.#scans) {
      for (const pane of viewer.panes) pane.sketch = null;
      viewer.redraw();
    }
  }

  #cancel() {
    this.#pressed?.drag.cancel?.();
    this.#pressed = null;
  }

  /**
   * @param {Scan} scan
   * @param {Pane} pane
   */
  #wire(scan, pane) {
    const { canvas } = pane;
    /** @type {<Kind extends MouseEvent>(handle: (point: number[], event: Kind) => void) => (event: Kind) => void} */
    const atPointer = (handle) => (event) => {
      this.hovered = scan;
      scan.viewer.hovered = pane;
      handle(pointerIn(canvas, event), event);
    };
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = atPointer((point, event) => this.#press(pane, point, event));
    canvas.onpointermove = atPointer((point) => this.#move(pane, point));
    canvas.onpointerup = atPointer((point) => this.#release(pane, point));
    canvas.onpointercancel = () => this.#cancel();
    canvas.onpointerleave = atPointer(() => this.#leave(pane));
    canvas.ondblclick = atPointer((point) => this.#doubleClick(pane, point));
    canvas.onwheel = atPointer((point, event) => this.#wheel(pane, point, event));
  }

  /**
   * @param {Pane} pane
   * @param {number[]} point
   * @param {PointerEvent} event
   */
  #press(pane, point, event) {
    leaveControl();
    this.#cancel();
    const tool = event.button || event.shiftKey ? null : this.tool;
    this.#looks = tool === LOOK ? this.#looks + 1 : 0;
    if (tool && this.#lacksFinding(tool)) return this.use(LOOK);
    const press = tool?.press ?? (event.button === 2 ? zooming : panning);
    pane.canvas.setPointerCapture(event.pointerId);
    this.#pressed = { drag: press(this.hovered, pane, point), tool };
    this.hovered.viewer.redraw([pane]);
  }

  /**
   * @param {Pane} pane
   * @param {number[]} point
   */
  #move(pane, point) {
    const { viewer } = this.hovered;
    viewer.probe(pane.voxelAt(point));
    if (this.#hasBrush && pane !== viewer.mip) {
      pane.sketch = () => pane.circle(GUIDE, 1, point, brushRadiusMm() * pane.scale);
    }
    this.#pressed?.drag.move?.(point);
    if (this.#pressed || pane.sketch) viewer.redraw([pane]);
  }

  /**
   * @param {Pane} pane
   * @param {number[]} point
   */
  #release(pane, point) {
    if (!this.#pressed) return;
    const { drag, tool } = this.#pressed;
    this.#pressed = null;
    drag.release?.(point);
    if (tool?.once && tool === this.tool) this.putDown();
    this.hovered.viewer.redraw([pane]);
  }

  /** @param {Pane} pane */
  #leave(pane) {
    const { viewer } = this.hovered;
    if (this.#hasBrush) pane.sketch = null;
    viewer.probe(viewer.cursor);
    viewer.redraw([pane]);
  }

  /**
   * @param {Pane} pane
   * @param {number[]} point
   */
  #doubleClick(pane, point) {
    if (this.#looks >= 2 && !this.hovered.viewer.findingAt(pane, point)?.counts) adding(this.hovered, pane, point);
  }

  /**
   * @param {Pane} pane
   * @param {number[]} point
   * @param {WheelEvent} event
   */
  #wheel(pane, point, event) {
    const { viewer } = this.hovered;
    const steps = -Math.sign(event.deltaY);
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) pane.zoom(1.15 ** steps, point);
    else if (pane === viewer.mip) viewer.turn(viewer.angle - steps);
    else viewer.scroll(steps);
    viewer.redraw([pane]);
  }
}
