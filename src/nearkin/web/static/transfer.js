// The export menu: download the result, or upload new rows and download theirs.

import { createSegments } from "./controls.js";
import { downloadBlob, h, setChildren } from "./dom.js";
import { applyToUpload } from "./upload.js";

const FORMAT_LABELS = { csv: "CSV", xlsx: "Excel", parquet: "Parquet", jsonl: "JSON Lines" };

export function createExportMenu(page) {
  const { dataset } = page.state;
  const { suffix, description, uploadDescription, forms, getDefaultForm } = page.task.exportOptions;
  const fileInput = h("input", { type: "file", hidden: true });
  const formSelector = forms && h("div.segmented.forms", { role: "group", "aria-label": "One row for each" });
  let form;

  function selectForm(value) {
    form = value;
    setChildren(formSelector, createSegments(forms, form, selectForm));
  }
  if (forms) selectForm(getDefaultForm(dataset));

  async function exportRows(format) {
    menu.hidePopover();
    const { file } = await page.sendQuery({ type: "export_rows", format, form, view: await page.getExportView?.() });
    downloadBlob(new Blob([file]), `${dataset.fileStem}-${suffix}.${format}`);
  }

  fileInput.addEventListener("change", () => {
    menu.hidePopover();
    if (fileInput.files.length) applyToUpload(page, fileInput.files[0]).catch(page.reportError);
    fileInput.value = "";
  });

  const menu = h("div.popover.export", { popover: true },
    h("h2", "Export"),
    h("p", description),
    formSelector,
    h("div.choices", Object.entries(FORMAT_LABELS).map(([format, label]) =>
      h("button.secondary", { onclick: () => exportRows(format).catch(page.reportError) }, label))),
    h("h2", "Next week's file"),
    h("p", uploadDescription),
    h("div.choices", h("button.secondary", { onclick: () => fileInput.click() }, "Choose a file…"), fileInput),
    h("p", "Or, for any size:"),
    h("code", dataset.applyCommand));
  return menu;
}
