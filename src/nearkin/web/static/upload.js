// Apply the result to an uploaded file, asking the user about each ambiguity in how to read it.

import { downloadBlob, h } from "./dom.js";
import { capitalize, formatCount } from "./format.js";

// In Base64 this stays within Jupyter's limit of 10 MiB per message.
const MAX_UPLOAD_BYTES = 7e6;
const OPTION_TITLES = {
  encoding: "Which text reads correctly?",
  decimal: "Which numbers are right?",
  dates: "Which dates are right?",
  sheet: "Which sheet holds the rows?",
  header: "Is the first line a header?",
  skip_rows: "Where does the table start?",
};
const CHOICE_LABELS = {
  decimal: { ".": "Decimal point", ",": "Decimal comma" },
  dates: { dmy: "Day first", mdy: "Month first" },
  header: { true: "It names the columns", false: "It is a row" },
};

export async function applyToUpload(page, upload) {
  const { applyCommand } = page.state.dataset;
  if (upload.size > MAX_UPLOAD_BYTES) throw new Error(`${upload.name} is too large for the page. Use: ${applyCommand}`);
  const content = (await upload.bytes()).toBase64();
  const options = {};
  for (;;) {
    page.setState({ notice: { text: `Reading ${upload.name}…` } });
    const view = await page.getExportView?.();
    const { ambiguity, file, rowCount, notes } = await page.sendQuery({ type: "apply_to_upload", fileName: upload.name, content, options, view });
    if (!ambiguity) {
      downloadBlob(new Blob([file]), `${upload.name.replace(/\.\w+(\.gz)?$/, "")}-${page.task.exportOptions.suffix}.csv`);
      return page.setState({ notice: { text: [`Read ${formatCount(rowCount, "row")} of ${upload.name}.`, ...notes].join(" ") } });
    }
    page.setState({ notice: null });
    const choice = await askForChoice(page, upload.name, ambiguity);
    if (!choice) return;
    options[ambiguity.option] = choice.value;
  }
}

const getChoiceLabel = (option, value) =>
  option === "skip_rows" ? `Skip ${formatCount(value, "line")}` : (CHOICE_LABELS[option]?.[value] ?? String(value));

/** Resolve to the choice that the user picks in a modal dialog, or to undefined on cancelling. */
function askForChoice(page, fileName, { option, reason, choices }) {
  const { promise, resolve } = Promise.withResolvers();
  const createChoice = (choice) => {
    const { value, columns, rows, rowCount } = choice;
    const label = getChoiceLabel(option, value);
    return h("button.choice", { onclick: () => (resolve(choice), dialog.close()), "aria-label": label },
      h("span.row", h("b", label), columns && h("span.numeric", formatCount(rowCount, "row"))),
      columns && h("table", h("tr", columns.map((name) => h("th", name))), rows.map((cells) => h("tr", cells.map((cell) => h("td", { dir: "auto" }, cell))))));
  };
  const title = OPTION_TITLES[option] ?? `Which ${option}?`;
  const dialog = h("dialog.upload", { "aria-label": title, onclose: () => (dialog.remove(), resolve()) },
    h("p.caption", fileName),
    h("h2", title),
    h("p.hint", capitalize(reason)),
    h("div.upload-choices", choices.map(createChoice)),
    h("button.secondary", { onclick: () => dialog.close(), autofocus: true }, "Cancel"));
  page.root.appendChild(dialog).showModal();
  return promise;
}
