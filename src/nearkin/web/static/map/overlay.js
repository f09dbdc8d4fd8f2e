// Draw the layer above the points: answer links, labels, markers and the lasso.

import { VERDICTS } from "../protocol.js";
import { THEME_COLORS } from "./colors.js";
import { drawLabels } from "./labels.js";
import { fillCircle, FONT_FAMILY, strokeCircle } from "./shapes.js";

// More links would hide the points. The History tab lists them all.
const MAX_DRAWN_LINKS = 200;

export function drawOverlay(scene, canvas, pixelRatio, questionItems) {
  const { state } = scene;
  const context = canvas.getContext("2d");
  const colors = THEME_COLORS[state.theme];
  context.reset();
  context.scale(pixelRatio, pixelRatio);
  Object.assign(context, { lineCap: "round", lineJoin: "round", textBaseline: "middle" });
  if (scene.showsLinks && state.history && !state.highlight) drawLinks(context, scene, colors);
  if (state.searchResults?.search.mode === "nearest") drawNeighbors(context, scene, colors);
  if (state.colorBy === "group") drawLabels(context, scene, colors, questionItems);
  if (state.hoveredItem) strokeCircle(context, scene.getScreenPosition(state.hoveredItem.id), scene.pointRadius + 4, 1.5, colors.foreground);
  // Each letter is on the side that faces away from the other marker.
  const [first, second] = questionItems.map(({ id }) => scene.getScreenPosition(id));
  const side = second && first[0] > second[0] ? 1 : -1;
  questionItems.forEach((item, index) => drawQuestionMarker(context, scene, colors, item, "AB"[index], index ? -side : side));
  if (scene.lassoPath) drawLasso(context, scene.lassoPath, colors);
}

function drawLinks(context, scene, { foreground }) {
  const { pairs } = scene.state.history;
  const count = pairs.length / 3;
  context.save();
  Object.assign(context, { strokeStyle: foreground, lineWidth: 1, lineCap: "butt" });
  for (let index = Math.max(0, count - MAX_DRAWN_LINKS); index < count; index++) {
    const [a, b, code] = pairs.subarray(3 * index, 3 * index + 3);
    if (Math.max(a, b) >= scene.state.dataset.rowCount) continue; // It has left the file.
    const [from, to] = [scene.getScreenPosition(a), scene.getScreenPosition(b)];
    if (VERDICTS[code] === "unsure" || !clipSegment(from, to, scene)) continue;
    context.globalAlpha = 0.1 + 0.5 * 0.7 ** (count - 1 - index);
    context.setLineDash(VERDICTS[code] === "same" ? [] : [3, 4]);
    context.beginPath();
    context.moveTo(...from);
    context.lineTo(...to);
    context.stroke();
  }
  context.restore();
}

/** Clip a segment to the canvas, in place, because dashing costs O(length). Returns whether any is left. */
function clipSegment(from, to, { width, height }) {
  for (const [axis, limit] of [[0, width], [1, height]]) {
    if (Math.max(from[axis], to[axis]) < 0 || Math.min(from[axis], to[axis]) > limit) return false;
    for (const [end, other] of [[from, to], [to, from]]) {
      const clamped = Math.min(Math.max(end[axis], 0), limit);
      if (clamped === end[axis]) continue;
      end[1 - axis] += ((other[1 - axis] - end[1 - axis]) * (clamped - end[axis])) / (other[axis] - end[axis]);
      end[axis] = clamped;
    }
  }
  return true;
}

function drawNeighbors(context, scene, { foreground, border }) {
  const { search, ids, radius } = scene.state.searchResults;
  const center = search.item && scene.getScreenPosition(search.item.id);
  if (search.radius !== null && center && !scene.layout.isNeighborMap) {
    // A linear projection never lengthens a distance, so every hit is in this circle. The converse does not hold.
    const screenRadius = (radius * scene.zoom) / scene.unitsPerPixel;
    fillCircle(context, center, screenRadius, `${foreground}08`);
    strokeCircle(context, center, screenRadius, 1.5, border);
  }
  if (center) strokeCircle(context, center, scene.pointRadius + 3, 2, foreground);
  if (search.radius !== null) return;
  for (const id of ids) strokeCircle(context, scene.getScreenPosition(id), Math.max(scene.pointRadius + 1, 3.5), 1.25, foreground);
}

/** A black ring with a white outline is visible on any background. Off screen, only the letter is drawn, at the edge. */
function drawQuestionMarker(context, scene, { foreground, background }, { id }, letter, side) {
  const [x, y] = scene.getScreenPosition(id);
  const { palette, codes } = scene.colorScale;
  fillCircle(context, [x, y], 7, palette[codes[id]]);
  strokeCircle(context, [x, y], 8.5, 6.5, "#ffffff");
  strokeCircle(context, [x, y], 8.5, 3.5, "#000000");
  const clampToCanvas = (value, limit) => Math.min(Math.max(value, 10), limit - 10);
  const [letterX, letterY] = [clampToCanvas(x + 16 * side, scene.width), clampToCanvas(y - 16, scene.height)];
  fillCircle(context, [letterX, letterY], 8.5, foreground);
  Object.assign(context, { fillStyle: background, font: `700 10.5px ${FONT_FAMILY}`, textAlign: "center" }).fillText(letter, letterX, letterY + 0.5);
}

function drawLasso(context, path, { foreground, border }) {
  context.beginPath();
  for (const point of path) context.lineTo(...point);
  context.closePath();
  context.setLineDash([4, 4]);
  Object.assign(context, { fillStyle: border, strokeStyle: foreground, lineWidth: 1.25 }).fill("evenodd");
  context.stroke();
}
