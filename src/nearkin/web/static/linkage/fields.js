// The Columns tab: which columns are compared with which, and how.

import { h } from "../dom.js";

const METHODS = {
  string: "by spelling, and by how rare an agreeing value is",
  text: "by shared words and letters, rare ones counting most",
  number: "by closeness",
};

export const fieldsTab = { name: "columns", label: "Columns", create: createFieldsPanel };

function createFieldsPanel(page) {
  const { fields, columns, tableNames } = page.state.dataset;
  const describeField = ({ columns: namesByTable, type }) =>
    namesByTable.every((names) => names.length) ? `Compared ${METHODS[type]}` : "In one table only; its words count for the whole record";
  return [
    h("ul.scroller.fields", columns.map(({ name }, index) =>
      h(fields[index] ? "li" : "li.unused", h("b", name), h("p.hint", fields[index] ? describeField(fields[index]) : "Not compared")))),
    h("div.panel-footer", h("p.hint",
      `To change this, run the command again with ${tableNames.length === 2 ? "--map, " : ""}--columns or --ignore. Your answers are kept.`)),
  ];
}
