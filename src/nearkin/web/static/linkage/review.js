// The review queue: every entity, least sure first, with controls to split, join and confirm.

import { createElidedText, createIconButton, createPager, createSegments, createStableList } from "../controls.js";
import { h, setChildren } from "../dom.js";
import { capitalize, formatCount, formatPercent } from "../format.js";
import { createIcon } from "../icons.js";
import { markDifferences } from "./differences.js";

const SCOPES = { all: "All", matched: "Matched", unmatched: "Alone" };
const MAX_SHOWN_COLUMNS = 8;
const CELL_PADDING_CHARACTERS = 3;
const MAX_COLUMN_CHARACTERS = 26;
const LOW_CONFIDENCE = 0.8;

/** The second click of a double click would land on whatever has moved under the pointer. */
const ignoreRepeats = (action) => (event) => event.detail <= 1 && action();

export function createReviewPanel(page) {
  const [scopes, joinNotice, footer] = [h("div.segmented.compact"), h("div.join-notice"), h("div.review-footer")];
  const list = h("ul.entities");
  const search = h("input", { type: "search", placeholder: "Find", "aria-label": "Find a record", oninput: () => page.changeReviewQuery({ text: search.value }) });
  const panel = h("section.review", { "aria-label": "Review" },
    h("div.review-heading", h("h2", "Entities, least sure first"), h("label.search-box", createIcon("search"), search), scopes),
    joinNotice, list, footer);
  const setEntities = createStableList(list, { getKey: ({ id }) => id, createRow: () => createEntityRow(page) });
  let displayedQuery = null;

  page.subscribe(["reviewQuery"], ({ reviewQuery }) => setChildren(scopes, createSegments(SCOPES, reviewQuery.scope, (scope) => page.changeReviewQuery({ scope }))));
  page.subscribe(["review", "reviewQuery", "status"], ({ review, reviewQuery, status }) =>
    panel.setAttribute("aria-busy", review?.query !== reviewQuery || review.revision < status.revision));
  page.subscribe(["joinSource"], ({ joinSource }) =>
    setChildren(joinNotice, joinSource !== null && [
      h("span", `Choose the entity to join with entity ${joinSource}. You can search and turn pages.`),
      h("button.text-button", { onclick: () => page.setState({ joinSource: null }) }, "Cancel", h("kbd", "Esc")),
    ]));
  page.subscribe(["review", "joinSource", "pickedItems"], ({ review }) => {
    if (!review) return setChildren(footer, h("p.hint", "Matching…"));
    const isNewQuery = review.query !== displayedQuery;
    displayedQuery = review.query;
    setEntities(review.entities, { force: isNewQuery });
    if (isNewQuery) list.scrollTop = 0;
    const pager = createPager({ ...review, onChange: (offset) => page.changeReviewQuery({ offset }) });
    setChildren(footer, pager ?? h("p.hint", review.total ? `${review.total} in all` : "No entity fits."));
  });
  return panel;
}

function createEntityRow(page) {
  const element = h("li.entity");
  let [listed, displayed] = [null, null];

  async function showRecords(offset) {
    const source = listed;
    const { entity } = await page.sendQuery({ type: "get_entity", entityId: source.id, offset });
    if (source === listed) renderEntity(entity);
  }

  function renderEntity(entity) {
    displayed = entity;
    element.dataset.entity = entity.id;
    setChildren(element,
      createEntityHeading(page, entity),
      h("div.records", createRecordTable(page, entity)),
      createPager({ ...entity, total: entity.size, onChange: (offset) => showRecords(offset).catch(page.reportError) }));
  }

  return {
    element,
    updateRow(entity) {
      const isUnchanged = entity === listed;
      listed = entity;
      renderEntity(isUnchanged ? displayed : entity);
    },
  };
}

function createEntityHeading(page, entity) {
  const { id, size, confidence, isConfirmed } = entity;
  const { joinSource } = page.state;
  const createButton = (selector, key, icon, label, action, disabled = false) =>
    h(selector, { onclick: ignoreRepeats(action), "data-key": key, disabled }, createIcon(icon), label);
  return h("div.entity-heading",
    h("h3", `Entity ${id}`),
    h("span.numeric", formatCount(size, "record")),
    h(confidence < LOW_CONFIDENCE ? "span.confidence.low" : "span.confidence", `${formatPercent(confidence)} sure`),
    size > 1 && createButton("button.text-button", "confirm", "check", isConfirmed ? "Confirmed" : "Confirm", () => page.confirmEntity(entity), isConfirmed),
    joinSource === null || joinSource === id
      ? createButton("button.text-button", "join", "merge", "Join…", () => page.setState({ joinSource: id }), joinSource === id)
      : createButton("button.text-button.link", "join", "merge", `Join with ${joinSource}`, () => page.joinEntities(joinSource, id)));
}

/** Return the most common non-empty cell of a column, against which the others are marked. */
function findTypicalCell(records, index) {
  const groups = Map.groupBy(records.toReversed().filter(({ cells }) => cells[index]), ({ cells }) => cells[index]);
  return [...groups].reduce((best, group) => (group[1].length > best[1].length ? group : best), ["", []])[0];
}

function createRecordTable(page, { size, records, competitor }) {
  const { dataset, pickedItems } = page.state;
  const indices = [...dataset.fields.keys()].slice(0, MAX_SHOWN_COLUMNS);
  // Widths depend on the dataset alone, so that the columns of all entities line up.
  const widths = indices.map((index) => Math.min(dataset.fields[index].meanLength + CELL_PADDING_CHARACTERS, MAX_COLUMN_CHARACTERS));
  const totalWidth = widths.reduce((sum, width) => sum + width);
  const labelWidth = `${dataset.rowCount}`.length + 4 + (dataset.tableNames.length === 2 ? Math.min(Math.max(...dataset.tableNames.map(({ length }) => length)), 12) : 0);
  const typicalCells = new Map(indices.map((index) => [index, findTypicalCell(records, index)]));
  const createCells = (item) => [
    h("th", { scope: "row" }, h("button.text-button.pick",
      { onclick: () => page.pickItem(item), title: "Pick it, to compare two records in full", "aria-pressed": pickedItems.some((picked) => picked.id === item.id), "data-key": `pick-${item.id}` },
      h("span.line", item.label))),
    indices.map((index) => h("td", { title: item.cells[index] }, h("span.cell", { dir: "auto" }, item.cells[index] ? markDifferences(item.cells[index], typicalCells.get(index)) : ""))),
  ];
  const createAction = (icon, label, action, key) => createIconButton(icon, label, ignoreRepeats(action), { "data-key": key });
  return h("table", { style: { "min-width": `calc(${labelWidth + totalWidth}ch + var(--actions-width))` } },
    h("colgroup",
      h("col", { style: { width: `${labelWidth}ch` } }),
      widths.map((width) => h("col", { style: { width: `${width}ch` } })),
      h("col", { style: { width: "var(--actions-width)" } })),
    h("thead", h("tr", h("td"), indices.map((index) => h("th", { scope: "col" }, createElidedText(dataset.columns[index].name))), h("td.actions"))),
    h("tbody",
      records.map((item) =>
        h("tr.record", { "data-item": item.id }, createCells(item),
          h("td.actions", size > 1 && [
            h("span.numeric", formatPercent(item.confidence)),
            createAction("split", `Split off ${item.label}`, () => page.splitRecord(item), `split-${item.id}`),
          ]))),
      competitor && [
        h("tr.competitor-heading", h("td", { colspan: indices.length + 2 },
          `${competitor.ownLabel} also resembles entity ${competitor.entityId} (${formatCount(competitor.size, "record")}): ${formatPercent(competitor.probability)}`)),
        h("tr.competitor", { "data-item": competitor.item.id }, createCells(competitor.item),
          h("td.actions",
            ["same", "different"].map((verdict) =>
              createAction(verdict, `${capitalize(verdict)}: ${competitor.ownLabel} and ${competitor.item.label}`, () => page.answerCompetitor(competitor, verdict), `competitor-${verdict}`)))),
      ]));
}
