// Display an item: as a line, a thumbnail or a tooltip, or beside another for comparison.

import { createElidedText } from "./controls.js";
import { h } from "./dom.js";

const MAX_SUMMARY_CELLS = 4;
// In a narrow column, a longer name is elided instead of wrapped.
const MAX_WRAPPED_NAME_LENGTH = 24;
const MAX_EXCERPTS = 3;
const MAX_TOOLTIP_CELLS = 10;
// Two numbers are marked as different once they differ by this fraction of their column's range.
const DIFFERENCE_THRESHOLD = 0.2;
// A longer text is set in a smaller font, so that it fits without scrolling.
const LONG_TEXT_LENGTH = 110;
// Up to this width, an image is scaled without smoothing.
const MAX_PIXELATED_WIDTH = 32;

export const createImage = (item) =>
  item.image && h("img", {
    src: item.image,
    alt: `Item ${item.id}`,
    onload: ({ target }) => target.classList.toggle("pixelated", target.naturalWidth <= MAX_PIXELATED_WIDTH),
  });

export const createColumnName = (name) => (name.length > MAX_WRAPPED_NAME_LENGTH ? createElidedText(name) : name);

export const renderCell = (text) => (text === "" ? h("span.missing", "missing") : text);

/** Return the column indices by priority: the item's id, then those that separate the groups most. */
export function rankColumns({ dataset, view }) {
  const importance = new Map(view?.columnImportance);
  const isId = (index) => index === dataset.idColumnIndex;
  const getPriority = (index) => 2 * isId(index) + (importance.get(dataset.columns[index].name) ?? dataset.columns[index].isUsed - 1);
  return [...dataset.columns.keys()].sort((a, b) => getPriority(b) - getPriority(a));
}

/** The chosen columns keep the table's order, so that they do not swap as their importance changes. */
export function selectSummaryColumns(state) {
  const isId = (index) => index === state.dataset.idColumnIndex;
  return rankColumns(state).slice(0, MAX_SUMMARY_CELLS).sort((a, b) => isId(b) - isId(a) || a - b);
}

/** The parts at odd indices of an excerpt are its keyword matches. */
const renderExcerpt = ({ parts }) => parts.map((part, index) => (index % 2 ? h("mark", part) : part));

/** Return `item` in a line or two, followed by any keyword matches in the columns that those omit. */
export function createSummary(state, item) {
  const { kind, textColumnIndex, columns, rowCount } = state.dataset;
  const indices = kind === "text" ? [textColumnIndex] : selectSummaryColumns(state);
  const excerpts = item.excerpts ?? [];
  const mainExcerpt = excerpts.find(({ columnIndex }) => columnIndex === textColumnIndex);
  const renderSummary = {
    text: () => h("span.line", { dir: "auto" }, mainExcerpt ? renderExcerpt(mainExcerpt) : renderCell(item.cells[textColumnIndex])),
    image: () => !excerpts.length && h("span.line", indices.map((index) => item.cells[index]).join(" · ")),
    table: () => h("span.cells", indices.map((index) => h("span", h("small", createColumnName(columns[index].name)), h("span.line", item.cells[index] || "–")))),
  }[kind];
  return [
    createImage(item),
    h("span.item-text",
      renderSummary(),
      excerpts.filter((excerpt) => excerpt !== mainExcerpt).slice(0, MAX_EXCERPTS).map((excerpt) =>
        h("span.excerpt", h("small", columns[excerpt.columnIndex].name), " ", h("bdi", renderExcerpt(excerpt)))),
      item.id >= rowCount && h("small.retired", "no longer in the file")),
  ];
}

/** Return the image, the text and up to `maxCells` other cells of `item`. */
export function createDetails(dataset, item, maxCells = MAX_TOOLTIP_CELLS) {
  const { columns, textColumnIndex, idColumnIndex } = dataset;
  const getRank = (index) => 2 * (index === idColumnIndex) + columns[index].isUsed;
  const indices = [...columns.keys()].filter((index) => index !== textColumnIndex && item.cells[index] !== "");
  indices.sort((a, b) => getRank(b) - getRank(a));
  return [
    createImage(item),
    textColumnIndex !== null && h("p.text", { dir: "auto" }, renderCell(item.cells[textColumnIndex])),
    indices.length > 0 && h("dl", indices.slice(0, maxCells).map((index) => [h("dt", createColumnName(columns[index].name)), h("dd", item.cells[index])])),
  ];
}

/** Return a button that picks `item`, and makes it `hoveredItem` on hover or focus. */
export function createItemButton(page, item, { isCompact = false, key = "item", showsNeighbors } = {}) {
  if (item.id >= page.state.dataset.rowCount) return h("div.item.is-retired", { "data-item": item.id }, createSummary(page.state, item));
  const showPreview = () => page.setState({ hoveredItem: item });
  const hidePreview = () => page.setState({ hoveredItem: null });
  const isThumbnail = isCompact && item.image;
  return h(isThumbnail ? "button.item.thumbnail" : "button.item",
    {
      "data-key": `${key}-${item.id}`,
      "data-item": item.id,
      onclick: () => (hidePreview(), page.pickItem(item, { showsNeighbors })),
      onpointermove: showPreview,
      onfocus: ({ target }) => target.matches(":focus-visible") && showPreview(),
      onpointerleave: hidePreview,
      onblur: hidePreview,
    },
    isThumbnail ? createImage(item) : createSummary(page.state, item));
}

/** Return items `a` and `b` side by side, with their differences marked. `b` may be undefined. */
export function createComparison(dataset, [a, b], unusedColumns = []) {
  const { kind, columns, textColumnIndex } = dataset;
  const createTag = (letter, item) => h("div.tag", { "data-item": item?.id }, h("b.letter", letter), item?.label ?? "Pick an item");
  const isLong = [a, b].some((item) => item?.cells[textColumnIndex]?.length > LONG_TEXT_LENGTH);
  const createSide = (letter, item) =>
    h(item ? "div.side" : "div.side.empty", createTag(letter, item),
      item && createImage(item),
      item && textColumnIndex !== null && h(isLong ? "p.text.long" : "p.text", { dir: "auto" }, renderCell(item.cells[textColumnIndex])));

  const rows = columns
    .map((column, index) => ({ ...column, index, isUsed: column.isUsed && !unusedColumns.includes(column.name) }))
    .filter(({ index }) => index !== textColumnIndex)
    .sort((first, second) => second.isUsed - first.isUsed)
    .map((column) => createComparisonRow(column, a, b));
  return [
    kind !== "table" && h("div.sides", createSide("A", a), createSide("B", b)),
    rows.length > 0 &&
      h("table.comparison",
        h(kind === "table" ? "thead" : "thead.visually-hidden", h("tr", h("td"), h("th", createTag("A", a)), h("th", createTag("B", b)))),
        h("tbody", rows)),
  ];
}

function createComparisonRow({ name, index, range, isUsed }, a, b) {
  const normalizeValue = (value) => Math.min(Math.max((value - range[0]) / (range[1] - range[0] || 1), 0), 1);
  const getFraction = (item) => (range && item?.numbers[index] != null ? normalizeValue(item.numbers[index]) : null);
  const isNumeric = getFraction(a) !== null && getFraction(b) !== null;
  const differs = isUsed && b && (isNumeric ? Math.abs(getFraction(a) - getFraction(b)) > DIFFERENCE_THRESHOLD : a.cells[index] !== b.cells[index]);
  const createValueCell = (item) =>
    h("td", { title: item?.cells[index] }, item && h("span", { dir: "auto" }, renderCell(item.cells[index])),
      isUsed && getFraction(item) !== null && h("i.value-bar", { style: { "--fraction": getFraction(item) } }));
  return h(`tr${differs ? ".differs" : ""}${isUsed ? "" : ".unused"}`,
    h("th", { scope: "row", title: isUsed ? name : `${name} (not used)` }, name, differs && h("span.visually-hidden", " (differs)")),
    createValueCell(a), createValueCell(b));
}
