// The Columns tab: each column's role, its share of the distance, and a switch to drop it.

import { createElidedText, createPager } from "../controls.js";
import { h, setChildren } from "../dom.js";
import { formatPercent } from "../format.js";

const PAGE_SIZE = 100;
const ROLE_LABELS = { id: "identifier, not used", ignored: "not used" };

export const columnsTab = { name: "columns", label: "Columns", create: createColumnsPanel };

function createColumnsPanel(page) {
  const { state } = page;
  const [list, footer] = [h("ul.columns.scroller"), h("div.panel-footer")];
  let shares = new Map();
  let rows = null; // Sorted when the tab opens, and then fixed, so that no row moves under the pointer.
  let offset = 0;

  function sortRows() {
    const names = new Set(state.dataset.roles.map(({ name }) => name));
    // A bare array is a single column, whose shares are given per dimension.
    const dimensions = [...shares.keys()].filter((name) => !names.has(name)).map((name) => ({ name, role: "number", isUsed: true, isDimension: true }));
    const getRank = ({ name, isUsed }) => (isUsed ? (shares.get(name) ?? -1) : -2);
    return [...state.dataset.roles.filter(({ role }) => !dimensions.length || role !== "vector"), ...dimensions].sort((a, b) => getRank(b) - getRank(a));
  }

  function createRow({ name, role, isUsed, isDimension }, maxShare) {
    const isEnabled = isUsed && !state.status.unusedColumns.includes(name);
    const weight = Object.hasOwn(state.dataset.columnWeights, name) ? state.dataset.columnWeights[name] : 1;
    const share = isEnabled ? shares.get(name) : undefined;
    // The switch shows the stored state only, so a rejected change leaves it as it was.
    const onclick = (event) => (event.preventDefault(), page.sendCommand({ type: "set_column_used", column: name, isUsed: !isEnabled }));
    return h(isEnabled ? "li" : "li.unused",
      h("div.row",
        createElidedText(name),
        h("span.role", isUsed && !isEnabled ? "dropped" : (ROLE_LABELS[role] ?? role), weight !== 1 && `, weight ${weight}`),
        share !== undefined && h("span.numeric", share > 0 && share < 0.005 ? "<1%" : formatPercent(share)),
        isUsed && !isDimension && h("input", { type: "checkbox", role: "switch", checked: isEnabled, "aria-label": `Use ${name}`, "data-key": name, onclick })),
      isUsed && h("i.bar", { style: { "--fraction": (share ?? 0) / maxShare } }));
  }

  function renderRows() {
    if (!rows) return;
    const maxShare = shares.values().reduce((a, b) => Math.max(a, b), 0) || 1;
    setChildren(list, rows.slice(offset, offset + PAGE_SIZE).map((row) => createRow(row, maxShare)));
    setChildren(footer,
      state.dataset.encodingNotes.map((note) => h("p.hint", note)),
      createPager({ offset, pageSize: PAGE_SIZE, total: rows.length, onChange: (target) => ((offset = target), renderRows()) }));
  }

  const loadShares = page.coalesce(async () => {
    if (state.tab !== "columns" || !state.view) return;
    shares = new Map((await page.sendQuery({ type: "get_column_shares", view: state.view.revision })).shares);
    rows ??= sortRows();
    renderRows();
  });

  page.subscribe(["view", "tab"], async ({ tab }) => {
    if (tab !== "columns") return (rows = null), setChildren(list);
    list.setAttribute("aria-busy", true);
    await loadShares();
    list.setAttribute("aria-busy", false);
  });
  page.subscribe(["status"], renderRows);
  return [h("p.hint", "Each column's share of the distance between two items. Switch one off to leave it out."), list, footer];
}
