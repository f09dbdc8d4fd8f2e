// The effect of the last answer, and a chart of how well the model predicts the answers.

import { createSwatch } from "../controls.js";
import { h, setChildren, svg } from "../dom.js";
import { formatCount, formatDistance, formatInteger, formatPercent } from "../format.js";
import { createIcon } from "../icons.js";
import { createItemButton } from "../items.js";
import { getCategoryColor } from "../map/colors.js";
import { getGroupLabel } from "./group_labels.js";

// Answers in the moving average: a shorter window is noisy, a longer one lags.
const AVERAGE_WINDOW = 10;
const MAX_PLOTTED_ANSWERS = 200;
const CHART_SIZE = { width: 320, height: 44 };

export function createEffectPanel(page) {
  const panel = h("section.effect", { "aria-label": "Effect of the answers" });
  page.subscribe(["view", "effect", "status", "autoUpdate", "highlight", "groupLabels"], ({ view, effect, status, autoUpdate }) => {
    if (!status) return;
    if (!status.stepCount && !effect) return setChildren(panel, createIntroduction());
    const isViewStale = !autoUpdate && view && view.revision < status.revision;
    setChildren(panel,
      isViewStale ? h("p.effect-summary", "Your changes are waiting. Press Update to see their effect.")
      : effect ? createChangeList(page, effect)
      : h("p.effect-summary", `${formatCount(status.stepCount, "answer")} so far.`),
      view && createProgressChart(view));
  });
  return panel;
}

const createIntroduction = () =>
  h("ol.introduction",
    h("li", h("b", "Answer a few pairs."), " You define “same”, and the groups follow."),
    h("li", h("b", "Open a group"), " to read it, name it, and move, merge or split."),
    h("li", h("b", "Export"), " your rows with their groups."));

function createChangeList(page, { movedIds, items, previous, lastPair }) {
  const { view, highlight, dataset } = page.state;
  const isHighlighted = highlight?.ids === movedIds;
  const caption = `${movedIds.length ? formatCount(movedIds.length, "item") : "No item"} changed group`;
  const toggleHighlight = () => page.setState({ highlight: isHighlighted ? null : { ids: movedIds, caption } });
  const createMoveRow = (item) =>
    h("li", { title: [previous, view].map(({ labels }) => getGroupLabel(page.state, labels[item.id])).join(" → ") },
      createSwatch(getCategoryColor(previous.labels[item.id])), "→", createSwatch(getCategoryColor(view.labels[item.id])),
      createItemButton(page, item, { key: "moved", isCompact: true }));
  return [
    h("div.effect-summary", { role: "status" },
      h("b", caption),
      movedIds.length > 0 &&
        h("button.text-button", { onclick: toggleHighlight, "aria-pressed": isHighlighted, "data-key": "show" }, isHighlighted ? "Hide" : "Show")),
    lastPair && h("p.last-pair", h(`span.verdict-icon.${lastPair.verdict}`, createIcon(lastPair.verdict)),
      `#${lastPair.a} and #${lastPair.b}: distance `, h("span.before", formatDistance(lastPair.before)), " → ", h("b.after", formatDistance(lastPair.after))),
    // A table's question needs the height, so there the items are listed only on request.
    (isHighlighted || dataset.kind !== "table") &&
      h("ul.moves", items.map(createMoveRow), movedIds.length > items.length && h("li.hint", `and ${formatInteger(movedIds.length - items.length)} more`)),
  ];
}

function createProgressChart({ answerProbabilities, isConverged }) {
  if (!answerProbabilities.length) return h("p.hint", "A chart of how well the model predicts your answers will grow here.");
  const averages = Array.from(answerProbabilities, (_, index) => {
    const recent = answerProbabilities.subarray(Math.max(0, index + 1 - AVERAGE_WINDOW), index + 1);
    return recent.reduce((sum, value) => sum + value) / recent.length;
  });
  const { width, height } = CHART_SIZE;
  const formatPoint = (value, index, { length }) => `${2 + (index * (width - 4)) / Math.max(length - 1, 1)},${2 + (1 - value) * (height - 4)}`;
  const points = answerProbabilities.length <= MAX_PLOTTED_ANSWERS ? Array.from(answerProbabilities).map(formatPoint) : [];
  const latest = formatPercent(averages.at(-1));
  return [
    h("div.score", h("span", "How well it foresaw your recent answers"), h("b", latest)),
    svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": `From ${formatPercent(averages[0])} at first to ${latest} now` },
      svg("line", { x1: 0, x2: width, y1: height / 2, y2: height / 2 }),
      svg("path", { d: points.map((point) => `M${point}h0.01`).join("") }),
      svg("polyline", { points: averages.map(formatPoint).join(" ") })),
    isConverged ? h("p.hint.converged", createIcon("check"), "More answers would help little. A good time to export.")
    : h("p.hint", "It asks what it is least sure of, so expect misses."),
  ];
}
