// Takes the files that the reader drops or chooses, and sends them. See apps/intake/upload.py.
/** @import { IntakeLimits } from "#page/worklist/types.js" */
import { byId, inputById } from "#page/common/dom.js";
import { post } from "#page/common/requests.js";
import { ask, attempt, changed } from "#page/worklist/server.js";

/** @typedef {{path: string, file: File}} Dropped */

let uploads = 0;

/** @param {IntakeLimits} limits */
export function takeDrops(limits) {
  const cover = byId("drop-cover");
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    cover.hidden = false;
  });
  addEventListener("dragleave", (event) => {
    if (!event.relatedTarget) cover.hidden = true;
  });
  addEventListener("drop", (event) => {
    cover.hidden = true;
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    // The browser gives these only while the event lasts.
    const items = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
    attempt(async () => send(await filesIn(items, limits.most_files), limits));
  });
  const pickers = { "folder-input": ["add-folder", "welcome-folder"], "files-input": ["add-files"] };
  for (const [id, buttons] of Object.entries(pickers)) {
    const input = inputById(id);
    for (const button of buttons) byId(button).onclick = () => input.click();
    input.onchange = () => {
      const dropped = [...(input.files ?? [])].map((file) => ({ path: file.webkitRelativePath || file.name, file }));
      input.value = "";
      attempt(() => send(dropped, limits));
    };
  }
  byId("add-sample").onclick = () => attempt(() => ask("arrivals/sample"));
  addEventListener("beforeunload", (event) => {
    if (uploads) event.preventDefault();
  });
}

/**
 * Give every file in what was dropped. It stops early if there are too many, as when a whole disk was dropped.
 * @param {(FileSystemEntry | File | null)[]} items
 * @param {number} mostFiles
 */
async function filesIn(items, mostFiles) {
  let count = 0;
  /** @type {(item: FileSystemEntry | File | null) => Promise<Dropped[]>} */
  const below = async (item) => {
    if (!item) return [];
    if (item instanceof File) return [{ path: item.name, file: item }];
    if (item.isFile) {
      if (++count > mostFiles) throw new Error(`One drop may have ${mostFiles} files. Drop them in parts.`);
      const entry = /** @type {FileSystemFileEntry} */ (item);
      return [{ path: item.fullPath, file: await new Promise((resolve, reject) => entry.file(resolve, reject)) }];
    }
    const reader = /** @type {FileSystemDirectoryEntry} */ (item).createReader();
    const found = [];
    while (count <= mostFiles) {
      /** @type {FileSystemEntry[]} The browser gives a folder's entries a hundred at a time. */
      const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
      if (!entries.length) break;
      found.push(await Promise.all(entries.map(below)));
    }
    return found.flat(2);
  };
  return (await Promise.all(items.map(below))).flat();
}

/**
 * @param {Dropped[]} dropped
 * @param {IntakeLimits} limits
 */
async function send(dropped, { piece_bytes }) {
  const id = await ask("arrivals/drop", { files: dropped.map(({ path, file }) => ({ path, size: file.size })) });
  const bytes = new Blob(dropped.map(({ file }) => file));
  uploads++;
  changed();
  try {
    for (let offset = 0; offset < bytes.size; offset += piece_bytes) {
      await post(`.mamip/arrivals/bytes/${id}/${offset}`, bytes.slice(offset, offset + piece_bytes));
    }
  } catch (error) {
    await ask("arrivals/dismiss", { id }).catch(() => {});
    throw new Error(`The files were not added. ${error instanceof Error ? error.message : ""}`);
  } finally {
    uploads--;
  }
}
