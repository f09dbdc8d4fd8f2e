// Position and draw the groups' labels on the map.

import { h } from "../dom.js";
import { getCategoryColor, mixColors } from "./colors.js";
import { FONT_FAMILY } from "./shapes.js";

const MAX_LABEL_LENGTH = 22;
// With more groups, labels are smaller and stay nearer to their anchors.
const MAX_LARGE_LABELS = 24;
const LABEL_HEIGHT_PX = 15;
const SPRITE_PADDING_PX = 4;
const MAX_CACHED_SPRITES = 1000;
// Candidate vertical offsets from the anchor, in pixels, best first.
const LABEL_OFFSETS = [0, -15, 15, -30, 30];
// Members per group among which the anchor is chosen. The search is quadratic in this.
const ANCHOR_SAMPLE_SIZE = 80;
const MAX_COMPACT_SPREAD_PX = 11;
const DENSITY_BANDWIDTH_PX = 22;

/** Return [group, row id, spread] for each group, largest first. The row is where the group is densest,
 * and `spread` is the median distance of the members from it, in pixels at zoom 1. */
export function computeLabelAnchors({ labels, groups }, { xs, ys }) {
  const samples = new Map(groups.map(({ id, size }) => [id, { ids: [], count: 0, stride: Math.ceil(size / ANCHOR_SAMPLE_SIZE) }]));
  labels.forEach((label, id) => {
    const sample = samples.get(label);
    if (sample && sample.count++ % sample.stride === 0) sample.ids.push(id);
  });
  return [...samples].filter(([, { count }]) => count > 0).sort(([, a], [, b]) => b.count - a.count).map(([group, { ids }]) => {
    const computeKernel = (a, b) => 1 / (1 + ((xs[a] - xs[b]) ** 2 + (ys[a] - ys[b]) ** 2) / DENSITY_BANDWIDTH_PX ** 2);
    const densities = ids.map((a) => ids.reduce((sum, b) => sum + computeKernel(a, b), 0));
    const anchor = ids[densities.indexOf(Math.max(...densities))];
    return [group, anchor, Float32Array.from(ids, (id) => Math.hypot(xs[id] - xs[anchor], ys[id] - ys[anchor])).sort()[ids.length >> 1]];
  });
}

/** Shorten a label at its last comma that fits, or else with an ellipsis. */
function shortenLabel(label) {
  const characters = [...label];
  if (characters.length <= MAX_LABEL_LENGTH) return label;
  const comma = characters.lastIndexOf(",", MAX_LABEL_LENGTH);
  return comma > 0 ? characters.slice(0, comma).join("") : `${characters.slice(0, MAX_LABEL_LENGTH - 1).join("")}…`;
}

const getFont = (fontSize) => `600 ${fontSize}px ${FONT_FAMILY}`;
const spriteCache = new Map();

/** Return a label with its halo as a canvas. Stroking text is too slow to repeat in every frame. */
function getLabelSprite(style) {
  const key = JSON.stringify(style);
  if (spriteCache.has(key)) return spriteCache.get(key);
  const { text, width, fontSize, pixelRatio, background, color } = style;
  const height = LABEL_HEIGHT_PX + 2 * SPRITE_PADDING_PX;
  const sprite = h("canvas", { width: Math.ceil(width * pixelRatio), height: Math.ceil(height * pixelRatio) });
  const context = sprite.getContext("2d");
  context.scale(pixelRatio, pixelRatio);
  Object.assign(context, { font: getFont(fontSize), textAlign: "center", textBaseline: "middle", lineJoin: "round", lineWidth: fontSize / 3 });
  Object.assign(context, { strokeStyle: `${background}f0` }).strokeText(text, width / 2, height / 2);
  Object.assign(context, { fillStyle: color }).fillText(text, width / 2, height / 2);
  if (spriteCache.size >= MAX_CACHED_SPRITES) spriteCache.clear();
  return spriteCache.set(key, sprite).get(key);
}

/** Draw each label that overlaps neither an earlier one nor the marker of one of `questionItems`.
 * The highlighted group comes first, then named groups. Zooming in makes room for the others. */
export function drawLabels(context, scene, { foreground, background }, questionItems) {
  const { groupLabels, status, highlight } = scene.state;
  const occupied = questionItems.map(({ id }) => scene.getScreenPosition(id)).map(([x, y]) => [x - 25, y - 25, 50, 37]);
  const getPriority = ([group]) => 2 * (highlight?.source === `group-${group}`) + (group in status.groupNames);
  const isCrowded = scene.labelAnchors.length > MAX_LARGE_LABELS;
  const [fontSize, pixelRatio] = [isCrowded ? 11 : 13.5, context.getTransform().a];
  const snapToPixel = (value) => Math.round(value * pixelRatio) / pixelRatio;
  context.save();
  context.font = getFont(fontSize);
  for (const [group, id, spread] of scene.labelAnchors.toSorted((a, b) => getPriority(b) - getPriority(a))) {
    const [x, y] = scene.getScreenPosition(id);
    if (x < 0 || x > scene.width || y < 0 || y > scene.height) continue;
    const text = shortenLabel(groupLabels.get(group) ?? "");
    const width = context.measureText(text).width + 8;
    const left = Math.min(Math.max(x - width / 2, 2), scene.width - width - 2);
    const isFree = (top) => top >= 0 && top + LABEL_HEIGHT_PX <= scene.height && occupied.every(([l, t, w, h]) => left >= l + w || l >= left + width || top >= t + h || t >= top + LABEL_HEIGHT_PX);
    // A label on top of a compact group would hide it, so it goes above or below first.
    const clearance = 1.7 * spread * scene.zoom + 0.8 * LABEL_HEIGHT_PX;
    const offsets = [...(spread * scene.zoom < MAX_COMPACT_SPREAD_PX ? [-clearance, clearance] : []), ...LABEL_OFFSETS.slice(0, isCrowded ? 3 : undefined)];
    const top = offsets.map((dy) => y + dy - LABEL_HEIGHT_PX / 2).find(isFree);
    if (top === undefined) continue;
    occupied.push([left, top, width, LABEL_HEIGHT_PX]);
    context.globalAlpha = highlight && highlight.source !== `group-${group}` ? 0.4 : 1;
    const sprite = getLabelSprite({ text, width, fontSize, pixelRatio, background, color: mixColors(getCategoryColor(group), foreground, 0.68) });
    context.drawImage(sprite, snapToPixel(left), snapToPixel(top - SPRITE_PADDING_PX), sprite.width / pixelRatio, sprite.height / pixelRatio);
  }
  context.restore();
}
