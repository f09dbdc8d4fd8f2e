// The map's legend: two lines of entries, and a searchable list of all. A click on an entry highlights its points.

import { createSwatch, positionPopover } from "../controls.js";
import { h, setChildren } from "../dom.js";
import { formatInteger } from "../format.js";
import { createIcon } from "../icons.js";
import { MISSING_COLOR } from "./colors.js";

export function createLegend(page, scene) {
  const inline = h("div.legend-entries");
  const filter = h("input", { type: "search", "aria-label": "Find in the legend", placeholder: "Find", oninput: renderFullList });
  const fullList = h("div.options");
  const popover = h("div.popover.full-legend", { popover: true }, h("label.search-box", createIcon("search"), filter), fullList);
  const moreButton = h("button.text-button.link", { hidden: true });
  moreButton.popoverTargetElement = popover;
  popover.addEventListener("beforetoggle", () => (positionPopover(popover, moreButton), renderFullList()));

  function createEntry({ color, name, code, count }, showsCount) {
    const source = `${page.state.colorBy}-${code}`;
    const onclick = () => page.toggleHighlight({ codes: scene.colorScale.codes, code, name, source });
    return h("button", { onclick, title: name, "aria-pressed": page.state.highlight?.source === source, "data-key": source },
      createSwatch(color), h("span.line", name), showsCount && h("span.numeric", formatInteger(count)));
  }

  function renderFullList() {
    const text = filter.value.trim().toLowerCase();
    const { codes, legend } = scene.colorScale;
    const counts = new Map();
    for (const code of codes) counts.set(code, (counts.get(code) ?? 0) + 1);
    const matches = legend.entries.filter(({ name }) => name.toLowerCase().includes(text));
    setChildren(fullList, matches.map((entry) => createEntry({ ...entry, count: counts.get(entry.code) ?? 0 }, true)));
  }

  function renderLegend() {
    if (!scene.colorScale) return;
    const { gradient, endLabels, entries } = scene.colorScale.legend;
    const buttons = entries.map((entry) => createEntry(entry, false));
    const gradientScale = gradient && h("span.gradient", endLabels[0], h("i", { style: { background: `linear-gradient(to right, ${gradient})` } }), endLabels[1]);
    moreButton.hidden = true;
    setChildren(inline, gradientScale, buttons);
    if (inline.scrollHeight > inline.clientHeight) {
      Object.assign(moreButton, { hidden: false, textContent: `All ${entries.length}` });
      // "missing" is the last entry, and would otherwise be the first to be cut.
      if (entries.at(-1).color === MISSING_COLOR) inline.prepend(buttons.at(-1));
      const { bottom } = inline.getBoundingClientRect();
      for (const button of buttons.filter((each) => each.getBoundingClientRect().top >= bottom - 1)) button.remove();
    }
    if (popover.matches(":popover-open")) renderFullList();
  }

  const legend = h("div.legend", { role: "group", "aria-label": "Legend" }, inline, moreButton, popover);
  page.subscribe(["view", "groupLabels", "colorBy", "columnColors", "theme", "highlight"], renderLegend);
  new ResizeObserver(renderLegend).observe(legend);
  return legend;
}
