// The colour of each point, and the legend that explains it.

import { formatPercent } from "../format.js";

// Six colours after Okabe and Ito, then six that stay distinct from them under simulated
// protanopia, deuteranopia and tritanopia. The map also labels groups, so colour is never the only cue.
const PALETTE = [
  "#2f74d0", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9",
  "#903084", "#c2cc10", "#b41824", "#1fe0a6", "#9084fc", "#90c084",
];
// Each gradient is monotonic in lightness, and its high end has the most contrast with the theme.
const GRADIENTS = {
  light: ["#ecd55a", "#6cc06a", "#21918c", "#3b528b", "#440154"],
  dark: ["#4b3f96", "#31688e", "#21918c", "#5ec962", "#fde725"],
};
const GRADIENT_STEPS = 64;
export const MISSING_COLOR = "#9aa0a8";

/** Canvas colours by theme. `background` equals --background in base.css. */
export const THEME_COLORS = {
  light: { background: "#ffffff", foreground: "#171a21", border: "#171a2122" },
  dark: { background: "#0e1014", foreground: "#eceef2", border: "#eceef233" },
};

export const parseColor = (hex) => [1, 3, 5].map((offset) => parseInt(hex.slice(offset, offset + 2), 16));
const formatColor = (channels) => `#${channels.map((value) => Math.round(value).toString(16).padStart(2, "0")).join("")}`;

/** Return the colour that is `fraction` of the way from `from` to `to`. */
export function mixColors(from, to, fraction) {
  const target = parseColor(to);
  return formatColor(parseColor(from).map((value, channel) => value + (target[channel] - value) * fraction));
}

/** Convert to Oklab (Ottosson, 2020), in which Euclidean distance approximates perceived difference. */
function convertToOklab(color) {
  const multiplyMatrix = (matrix, vector) => matrix.map((row) => row.reduce((sum, weight, index) => sum + weight * vector[index], 0));
  const linear = parseColor(color).map((value) => (value / 255) ** 2.2);
  const cones = multiplyMatrix([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]], linear).map(Math.cbrt);
  return multiplyMatrix([[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]], cones);
}

/** Yield `PALETTE`, and then each time the colour farthest from all earlier ones that shows in both themes. */
function* generateColors() {
  yield* PALETTE;
  const getDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]);
  const reserved = [...PALETTE, MISSING_COLOR].map(convertToOklab);
  const candidates = Array.from({ length: 16 ** 3 }, (_, index) => formatColor([index >> 8, (index >> 4) & 15, index & 15].map((level) => 17 * level)))
    .map((color) => ({ color, lab: convertToOklab(color) }))
    .filter(({ lab: [lightness, a, b] }) => lightness > 0.53 && lightness < 0.83 && Math.hypot(a, b) > 0.06 && Math.hypot(a, b) < 0.21);
  for (const candidate of candidates) candidate.distance = Math.min(...reserved.map((lab) => getDistance(lab, candidate.lab)));
  for (;;) {
    const { color, lab } = candidates.reduce((best, candidate) => (candidate.distance > best.distance ? candidate : best));
    for (const candidate of candidates) candidate.distance = Math.min(candidate.distance, getDistance(lab, candidate.lab));
    yield color;
  }
}

const colorGenerator = generateColors();
const categoryColors = [];

/** Return the colour of a group id or category code. */
export function getCategoryColor(code) {
  while (categoryColors.length <= code) categoryColors.push(colorGenerator.next().value);
  return categoryColors[code];
}

/** Return {palette, codes, legend}, where point i has the colour `palette[codes[i]]`.
 * The legend is {title, entries: [{color, name, code}], gradient?, endLabels?}. */
export function computeColorScale({ dataset, view, groupLabels, colorBy, columnColors, theme }) {
  if (colorBy === "doubt") {
    const uncertainties = view.confidence.map((confidence) => 1 - confidence);
    const maxUncertainty = uncertainties.reduce((a, b) => Math.max(a, b));
    return createContinuousScale("Doubt", uncertainties, maxUncertainty, ["sure", `doubtful (${formatPercent(1 - maxUncertainty)} sure)`], theme);
  }
  if (columnColors?.columnIndex !== colorBy) {
    const palette = Array.from({ length: Math.max(...view.groups.map(({ id }) => id)) + 1 }, (_, id) => getCategoryColor(id));
    const entries = view.groups.map(({ id }) => ({ color: palette[id], name: groupLabels.get(id), code: id }));
    return { palette, codes: view.labels, legend: { title: "Group", entries } };
  }
  const title = dataset.columns[colorBy].name;
  if (columnColors.values) return createContinuousScale(title, columnColors.values, 1, columnColors.endLabels, theme);
  const palette = columnColors.names.map((name, code) => (name === null ? MISSING_COLOR : getCategoryColor(code)));
  const entries = columnColors.names.map((name, code) => ({ color: palette[code], name: name ?? "missing", code }));
  return { palette, codes: columnColors.codes, legend: { title, entries } };
}

function createContinuousScale(title, values, maxValue, endLabels, theme) {
  const stops = GRADIENTS[theme];
  const palette = Array.from({ length: GRADIENT_STEPS }, (_, step) => {
    const position = (step / GRADIENT_STEPS) * (stops.length - 1);
    const [from, to] = stops.slice(Math.floor(position));
    return mixColors(from, to, position % 1);
  });
  const scale = (GRADIENT_STEPS - 1) / (maxValue || 1);
  const codes = new Int32Array(values.length);
  values.forEach((value, id) => (codes[id] = Number.isNaN(value) ? GRADIENT_STEPS : value * scale));
  const entries = codes.includes(GRADIENT_STEPS) ? [{ color: MISSING_COLOR, name: "missing", code: GRADIENT_STEPS }] : [];
  return { palette: [...palette, MISSING_COLOR], codes, legend: { title, gradient: GRADIENTS[theme], endLabels, entries } };
}
