// The Quality tab: estimated precision and recall, when to stop, and the distribution of probabilities.

import { h, setChildren } from "../dom.js";
import { formatCount, formatInteger, formatPercent } from "../format.js";

export const qualityTab = { name: "quality", label: "Quality", create: createQualityPanel };

function createQualityPanel(page) {
  const panel = h("div.quality");
  page.subscribe(["summary", "status"], ({ summary, status }) => {
    panel.setAttribute("aria-busy", !summary || summary.revision < status.revision);
    if (!summary) return setChildren(panel, h("p.hint", "Matching…"));
    setChildren(panel,
      h("dl.totals",
        [["Entities", summary.entityCount], ["with several records", summary.matchedEntityCount], ["Matched pairs", summary.pairCount]]
          .map(([label, count]) => h("div", h("dt", label), h("dd", formatInteger(count)))),
        summary.linkType && h("div", h("dt", "Links"), h("dd", summary.linkType))),
      createEstimate("Precision", "matched pairs that are right", summary.precision),
      createEstimate("Recall", "true pairs that are found", summary.recall),
      h(summary.canStop ? "p.note.can-stop" : "p.note", { role: "status" },
        summary.canStop ? "You can stop: further answers are expected to change little." : "Further answers are expected to improve the result."),
      createHistogram(summary.probabilityCounts));
  });
  return panel;
}

const createEstimate = (name, meaning, [mean, low, high]) =>
  h("section.estimate-range", { "aria-label": name },
    h("div.row", h("h2", name), h("b", formatPercent(mean)), h("span.numeric", `${formatPercent(low)} to ${formatPercent(high)}`)),
    h("div.range", { style: { "--low": low, "--high": high, "--mean": mean } }, h("i"), h("b")),
    h("p.hint", `The expected share of ${meaning}, with a 95% interval.`));

function createHistogram(counts) {
  const scale = Math.log1p(Math.max(...counts, 1));
  const createBar = (count, index) => {
    const range = `${formatPercent(index / counts.length)} to ${formatPercent((index + 1) / counts.length)}`;
    return h(2 * index >= counts.length ? "li.likely" : "li",
      { title: `${range}: ${formatCount(count, "pair")}`, "data-count": count, style: { "--fraction": Math.log1p(count) / scale } });
  };
  return h("section.distribution",
    h("h2", "Match probability of the compared pairs"),
    h("ol.histogram", { role: "img", "aria-label": `Pairs in steps of probability from 0 to 1: ${counts.join(", ")}` }, counts.map(createBar)),
    h("div.axis.numeric", ["0%", "50%", "100%"].map((label) => h("span", label))),
    h("p.hint", "Logarithmic scale. The fewer pairs in the middle, the clearer the result."));
}
