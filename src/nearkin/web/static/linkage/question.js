// The question card's body: two records side by side, with each field's evidence.

import { h } from "../dom.js";
import { formatPercent } from "../format.js";
import { createQuestionCard } from "../question.js";
import { markDifferences } from "./differences.js";

// Evidence of this many nats fills half of a bar.
const FULL_BAR_EVIDENCE = 8;
// Smaller evidence is not worth a line of its own.
const MIN_EVIDENCE = 0.05;

export function createLinkageQuestionCard(page) {
  const renderPair = (pair) => {
    const { dataset, status, pickedItems, pickedEvidence } = page.state;
    const isPickedCurrent = pickedEvidence?.key === `${pair.map(({ id }) => id)}`;
    return createRecordComparison(dataset, pair, pickedItems.length ? isPickedCurrent && pickedEvidence.evidence : status.evidence);
  };
  return createQuestionCard(page, { title: "Are these the same?", renderPair, stateKeys: ["pickedEvidence"] });
}

function createEvidenceBar(nats) {
  const text = `${nats > 0 ? "+" : "−"}${Math.abs(nats).toFixed(1)}`;
  return h(`span.evidence.${nats > 0 ? "for" : "against"}`,
    { title: `Evidence ${nats > 0 ? "for" : "against"} a match: it multiplies the odds by ${Math.exp(nats).toLocaleString("en", { maximumSignificantDigits: 2 })}` },
    h("i", { style: { "--fraction": Math.min(Math.abs(nats) / FULL_BAR_EVIDENCE, 1) } }), h("span.numeric", text));
}

function createRecordComparison({ columns }, [a, b], evidence) {
  const createTag = (letter, item) => h("div.tag", { "data-item": item?.id }, h("b.letter", letter), h("span.line", item?.label ?? "Pick a record"));
  const createField = ({ name, isUsed }, index) => {
    const [left, right] = [a.cells[index], b?.cells[index]];
    if (!left && !right) return null;
    return h(isUsed ? "div.field" : "div.field.unused", { role: "group", "aria-label": name },
      h("div.field-name", h("span.line", name, !isUsed && " (not compared)"), isUsed && evidence && Boolean(left && right) && createEvidenceBar(evidence.fields[index])),
      h("p", { dir: "auto" }, markDifferences(left, isUsed && right)),
      h("p", { dir: "auto" }, b && markDifferences(right, isUsed && left)));
  };
  const createContext = (label, nats) => Math.abs(nats) >= MIN_EVIDENCE && h("div.field.context", h("div.field-name", h("span.line", label), createEvidenceBar(nats)));
  return h("div.record-comparison",
    h("div.field.tags", createTag("A", a), createTag("B", b)),
    columns.map(createField),
    evidence && [
      createContext("Words of the whole records", evidence.record),
      createContext("Other candidates for these records", evidence.competitors),
      createContext("Starting odds", evidence.base),
      h("p.estimate", "Estimated probability of a match: ", h("b", formatPercent(evidence.probability))),
    ]);
}
