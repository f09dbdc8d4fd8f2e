// One page of a group's members, in full: as many as fit without scrolling.

import { createSwatch } from "../controls.js";
import { h, setChildren } from "../dom.js";
import { formatPercent } from "../format.js";
import { createIcon } from "../icons.js";
import { createColumnName, createImage, rankColumns, renderCell } from "../items.js";
import { getCategoryColor } from "../map/colors.js";
import { getGroupLabel } from "./group_labels.js";

// Lower bounds on the sizes in group_browser.css.
const [MIN_ROW_HEIGHT_PX, MIN_TILE_PX, PANEL_CHROME_PX] = [28, 92, 130];
const MAX_PAGE_SIZE = 200; // MAX_PREVIEW_COUNT in handlers/rows.py.
const MAX_CAPTION_CELLS = 6;
const MAX_UNWRAPPED_LENGTH = 40;

/** `onToggle(id, event)` is called for a click on a member. */
export function createMemberList(page, onToggle) {
  const { kind, columns, textColumnIndex } = page.state.dataset;
  const element = h(`div.members.${kind}`);
  let columnIndices = null;
  let rows = [];

  function createRow(item) {
    const checkbox = h("input", { type: "checkbox", "aria-label": `Select ${item.label}` });
    const status = h("span.member-status");
    const onclick = (event) => getSelection().isCollapsed || event.shiftKey || event.target === checkbox ? onToggle(item.id, event) : null;
    const attributes = { "data-item": item.id, onclick, onmousedown: (event) => event.shiftKey && event.preventDefault() };
    const caption = columnIndices.filter((index) => item.cells[index]).slice(0, MAX_CAPTION_CELLS).map((index) => item.cells[index]).join(" · ");
    const createElement = {
      image: () => h("li.member", { ...attributes, title: [item.label, caption].join(" ") }, createImage(item), checkbox, status),
      text: () => h("li.member", attributes, checkbox,
        h("div", h("p", { dir: "auto" }, renderCell(item.cells[textColumnIndex])), caption && h("small.line", caption)),
        h("span.id", item.label), status),
      table: () => h("tr.member", attributes, h("th", h("span.row", checkbox, h("span.id", item.label), status)),
        columnIndices.map((index) => h(`td${columns[index].isUsed ? "" : ".unused"}${item.cells[index].length > MAX_UNWRAPPED_LENGTH ? ".long" : ""}`, { dir: "auto" }, renderCell(item.cells[index])))),
    }[kind];
    return { id: item.id, element: createElement(), checkbox, status };
  }

  function renderRows() {
    const elements = rows.map((row) => row.element);
    const createHeader = () => h("tr", h("th", "Item and confidence"), columnIndices.map((index) => h("th", createColumnName(columns[index].name))));
    setChildren(element, kind === "table" ? h("table", h("thead", createHeader()), h("tbody", elements)) : h("ul", elements));
    element.scrollTop = 0;
  }

  return {
    element,

    /** Return an upper bound on how many members fit in `container`, which is the size of the panel. */
    getMaxPageSize({ clientWidth, clientHeight }) {
      const rowCount = Math.ceil((clientHeight - PANEL_CHROME_PX) / (kind === "image" ? MIN_TILE_PX : MIN_ROW_HEIGHT_PX));
      return Math.min(Math.max(rowCount, 1) * (kind === "image" ? Math.floor(clientWidth / MIN_TILE_PX) : 1), MAX_PAGE_SIZE);
    },

    /** Display the leading `items` that fit, or the trailing ones if `isBackward`. Returns their count. */
    setItems(items, isBackward) {
      // The order is that of the first page shown, so that columns never swap between pages.
      columnIndices ??= rankColumns(page.state).filter((index) => index !== textColumnIndex);
      rows = (isBackward ? items.toReversed() : items).map(createRow);
      renderRows();
      const bottom = element.getBoundingClientRect().top + element.clientTop + element.clientHeight;
      const overflowIndex = rows.findIndex((row) => row.element.getBoundingClientRect().bottom > bottom);
      for (const row of overflowIndex < 0 ? [] : rows.splice(Math.max(overflowIndex, 1))) row.element.remove();
      if (isBackward) rows.reverse(), renderRows();
      return rows.length;
    },

    /** Update each row's checkbox and status in place. `getStatus(id)` returns {kind, group, confidence?}. */
    renderStatuses(selectedIds, getStatus) {
      for (const { id, element: row, checkbox, status } of rows) {
        const { kind: statusKind, group, confidence } = getStatus(id);
        checkbox.checked = selectedIds.has(id);
        row.dataset.status = statusKind;
        const label = getGroupLabel(page.state, group);
        const percent = formatPercent(confidence);
        const [title, ...children] = {
          confirmed: ["Confirmed", createIcon("check")],
          moved: [`Moved to ${label}`, createSwatch(getCategoryColor(group)), h("span.line", label)],
          open: [`${percent} sure`, percent],
        }[statusKind];
        status.title = title;
        setChildren(status, children);
      }
    },
  };
}
