// What the report and the comparison share. Text only ever enters a page through textContent.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent), served = JSON.parse($("served").textContent);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const fixed = (value, digits) => value?.toFixed(digits) ?? "–";
const transformed = (matrix, p) => matrix.slice(0, 3).map((row) => row[0] * p[0] + row[1] * p[1] + row[2] * p[2] + row[3]);
const say = (text, isFault = false) => Object.assign($("status"), { textContent: text, className: isFault ? "fault" : "" });

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
const cells = (...contents) => element("tr", {}, ...contents.map((content) => element("td", {}, content)));

function decoded(name) {
  const binary = atob($(`pixels-${name}`).textContent), bytes = new Uint8Array(binary.length);
  for (let n = 0; n < binary.length; n++) bytes[n] = binary.charCodeAt(n);
  $(`pixels-${name}`).remove();
  return new Blob([bytes]);
}
const inflated = (name) => new Response(decoded(name).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
const bytesOf = async (name) => new Uint8Array(await inflated(name));
const suvOfBytes = ({ softness, steps }) => Array.from({ length: 256 }, (_, byte) => softness * Math.expm1(byte / steps));

// A field of vectors on a coarse grid, interpolated linearly.
function fieldAt({ origin, step, shape, axes }, point) {
  const at = point.map((v, axis) => clamp((v - origin[axis]) / step[axis], 0, shape[axis] - 1));
  const corners = Array.from({ length: 8 }, (_, n) => at.map((v, axis) => Math.floor(v) + ((n >> axis) & 1)));
  return axes.map((values) => corners.reduce((total, corner) => {
    const weight = corner.reduce((product, v, axis) => product * (1 - Math.abs(v - at[axis])), 1);
    return weight ? total + weight * values[(corner[0] * shape[1] + corner[1]) * shape[2] + corner[2]] : total;
  }, 0));
}

// Which way the body goes at the left and the right edge of a MIP.
function sidesAt(cos, sin) {
  const side = (x, y) => (x > 0.38 ? "L" : x < -0.38 ? "R" : "") + (y > 0.38 ? "P" : y < -0.38 ? "A" : "");
  return [side(-cos, -sin), side(cos, sin)];
}

async function post(path, body) {
  const response = await fetch(path, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } })
    .catch(() => { throw new Error("`mamip open` does not answer. Is it still running?"); });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function downloadAs(name, content) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(content)], { type: "application/json" }));
  element("a", { href, download: name }).click();
  return name;
}
