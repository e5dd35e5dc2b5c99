import assert from "node:assert/strict";
import { test } from "node:test";
import { DISTINCT } from "#page/scan/colours.js";

/** Machado, Oliveira and Fernandes 2009, at full severity. Each matrix works on linear RGB, row by row. */
const VISIONS = {
  normal: [1, 0, 0, 0, 1, 0, 0, 0, 1],
  protanopia: [0.152286, 1.052583, -0.204868, 0.114503, 0.786281, 0.099216, -0.003882, -0.048116, 1.051998],
  deuteranopia: [0.367322, 0.860646, -0.227968, 0.280085, 0.672501, 0.047413, -0.01182, 0.04294, 0.968881],
  tritanopia: [1.255528, -0.076749, -0.178779, -0.078411, 0.930809, 0.147602, 0.004733, 0.691367, 0.3039],
};
const TO_XYZ = [0.4124, 0.3576, 0.1805, 0.2126, 0.7152, 0.0722, 0.0193, 0.1192, 0.9505];
const WHITE = [0.9505, 1, 1.089];

const times = (matrix, rgb) => [0, 3, 6].map((row) => rgb.reduce((sum, x, n) => sum + x * matrix[row + n], 0));

function cielab(colour, vision) {
  const encoded = [1, 3, 5].map((at) => Number.parseInt(colour.slice(at, at + 2), 16) / 255);
  const linear = encoded.map((x) => (x > 0.04045 ? ((x + 0.055) / 1.055) ** 2.4 : x / 12.92));
  const seen = times(vision, linear).map((x) => Math.min(Math.max(x, 0), 1));
  const [x, y, z] = times(TO_XYZ, seen).map((value, n) => Math.cbrt(value / WHITE[n]));
  return [116 * y - 16, 500 * (x - y), 200 * (y - z)];
}

function difference(first, second, vision) {
  const other = cielab(second, vision);
  return Math.hypot(...cielab(first, vision).map((value, n) => value - other[n]));
}

test("the sites' colours differ by 25 in CIELAB for every kind of colour blindness", () => {
  const colours = Object.values(DISTINCT);
  for (const [name, vision] of Object.entries(VISIONS)) {
    for (const [n, colour] of colours.entries()) {
      for (const other of colours.slice(n + 1))
        assert.ok(difference(colour, other, vision) > 25, `${name}: ${colour} ${other}`);
    }
  }
});

test("the same measure finds a plain red and green alike to a reader without green cones", () => {
  assert.ok(difference("#c0392b", "#4e8a1e", VISIONS.deuteranopia) < 15);
});
