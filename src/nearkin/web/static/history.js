// The History tab: every answer, newest first, with search, paging and conflicts.

import { createIconButton, createPager, createRenderedRow, createStableList, createVerdictButtons } from "./controls.js";
import { h, setChildren } from "./dom.js";
import { capitalize, formatCount, formatInteger } from "./format.js";
import { createIcon } from "./icons.js";
import { createItemButton } from "./items.js";
import { VERDICTS } from "./protocol.js";

export const historyTab = {
  name: "history",
  label: "History",
  create: createHistoryPanel,
  getBadge: ({ history }) =>
    history?.conflictCount > 0 && h("span.badge", { role: "img", "aria-label": `${history.conflictCount} in conflict` }, history.conflictCount),
};

function createHistoryPanel(page) {
  const setQuery = (changes) => page.setState({ historyQuery: { ...page.state.historyQuery, ...changes } });
  const oninput = ({ target }) => setQuery({ text: target.value, offset: 0 });
  const input = h("input", { type: "search", "aria-label": "Find an answer", placeholder: "Find an answer by keyword or #id", maxlength: 2000, oninput });
  const [list, footer] = [h("ul.steps.scroller"), h("div.panel-footer")];
  const setEntries = createStableList(list, {
    getKey: (entry) => (entry.members ? `conflict ${entry.members.map(({ id }) => id).sort()}` : entry.id),
    createRow: ({ members }) =>
      members ? createRenderedRow(h("li.conflict"), (entry) => renderConflict(page, entry.members))
      : createRenderedRow(h("li.step"), (entry) => renderEntry(page, entry, "step")),
  });

  let displayedQuery = null;
  page.subscribe(["history", "historyQuery", "tab", "groupLabels"], ({ history, historyQuery, tab }) => {
    list.setAttribute("aria-busy", tab === "history" && history?.query !== historyQuery);
    if (!history || tab !== "history") return;
    const { entries, conflicts, conflictCount, total, offset, pageSize, query } = history;
    const listedConflicts = offset === 0 && !query.text.trim() ? conflicts : [];
    const isNewQuery = query !== displayedQuery;
    displayedQuery = query;
    setEntries([...listedConflicts.map((members) => ({ members })), ...entries], { force: isNewQuery });
    if (isNewQuery) list.scrollTop = 0;
    setChildren(footer,
      total === 0 && h("p.hint", query.text.trim() ? "No answer matches." : "Your answers will be listed here. You can change or withdraw any of them."),
      conflictCount > conflicts.length && h("p.hint", `The newest ${conflicts.length} of ${formatInteger(conflictCount)} conflicts are shown first.`),
      createPager({ offset, pageSize, total, onChange: (target) => setQuery({ offset: target }) }));
  });
  return [h("label.search-box", createIcon("search"), input), list, footer];
}

const renderConflict = (page, members) => [
  h("p", h("b", "These cannot all hold."), " Newer answers prevail until you change or withdraw one."),
  h("ul", members.map((entry) => h("li.step", renderEntry(page, entry, "conflict")))),
];

function describeEntry({ state }, { verdict, group, rowCount, isInitial }) {
  if (verdict) return rowCount > 2 ? `${formatInteger(rowCount)} belong together` : capitalize(verdict);
  const name = state.groupLabels?.get(group) ?? `Group ${group}`;
  return `${rowCount > 1 ? `${formatInteger(rowCount)} ` : ""}${isInitial ? "labelled" : "in"} ${name}`;
}

function renderEntry(page, entry, section) {
  const { id, verdict, rowCount, recordCount, overruledCount, items } = entry;
  const key = `${section}-${id}`;
  const subject = rowCount <= 2 ? items.map(({ label }) => label).join(" and ") : "";
  const description = capitalize(describeEntry(page, entry));
  const withdrawEntry = () => page.sendCommand({ type: "withdraw_entry", answerId: id, isSingle: recordCount === 1 });
  const onSelect = (selected) => page.sendCommand({ type: "change_answer", answerId: id, verdict: selected });
  return [
    h("div.row",
      h(`b.verdict-label.${verdict ?? "assigned"}`, { title: description }, description),
      h("span.id", subject),
      overruledCount > 0 && h("span.chip.overruled", { title: `${formatCount(overruledCount, "answer")} contradicted by newer ones` }, "overruled"),
      verdict && recordCount === 1 && createVerdictButtons({ verdicts: VERDICTS, current: verdict, key, subject, onSelect }),
      createIconButton("close", "Withdraw", withdrawEntry, { "data-key": `${key}-withdraw` })),
    h("div.item-list", items.map((item) => createItemButton(page, item, { isCompact: true, key, showsNeighbors: false }))),
  ];
}
