// The top bar: title, save state, the task's controls, export, theme and shortcut help.

import { attachPopover, createIconButton } from "./controls.js";
import { h, setChildren } from "./dom.js";
import { formatCount } from "./format.js";
import { createIcon } from "./icons.js";
import { savePreference } from "./preferences.js";
import { listShortcuts } from "./shortcuts.js";
import { createExportMenu } from "./transfer.js";

export function createHeader(page) {
  function toggleTheme() {
    const theme = page.state.theme === "dark" ? "light" : "dark";
    savePreference("theme", theme);
    page.setState({ theme });
  }

  return h("header",
    h("div.brand", h("span.logo", h("i"), h("i"), h("i")), h("span", "nearkin")),
    h("div.summary", h("h1", page.state.dataset.title), createDatasetSummary(page)),
    createSaveIndicator(page),
    page.task.createHeaderControls?.(page),
    attachPopover(h("button.secondary", createIcon("download"), h("span", "Export")), createExportMenu(page)),
    createIconButton("theme", "Switch between light and dark", toggleTheme),
    attachPopover(createIconButton("keys", "Keys", null), createShortcutHelp(page)));
}

function createDatasetSummary(page) {
  const { rowCount, retiredCount, roles } = page.state.dataset;
  const summary = page.task.tabs.some(({ name }) => name === "columns")
    ? h("button.text-button.counts", { onclick: () => page.setState({ tab: "columns" }), title: "See how each column is used" })
    : h("span.counts");
  page.subscribe(["status"], ({ status }) => {
    const usedCount = roles.filter(({ name, isUsed }) => isUsed && !status?.unusedColumns.includes(name)).length;
    summary.textContent = [
      formatCount(rowCount, "item"),
      roles.length > 1 && `${usedCount} of ${roles.length} columns in use`,
      retiredCount > 0 && `${formatCount(retiredCount, "answered row")} left the file`,
    ].filter(Boolean).join(" · ");
  });
  return summary;
}

function createSaveIndicator(page) {
  const indicator = h("div.save-state");
  page.subscribe(["status", "isSaving", "connectionError"], ({ dataset, status, isSaving, connectionError }) => {
    if (connectionError) return setChildren(indicator, h("span.warning", "Not connected"));
    if (isSaving) return setChildren(indicator, "Saving…");
    if (!status?.stepCount) return setChildren(indicator);
    setChildren(indicator, createIcon("check"), `${formatCount(status.stepCount, "answer")} ${dataset.isStored ? "saved" : "kept in memory"}`);
  });
  return indicator;
}

const createShortcutHelp = (page) =>
  h("div.popover.shortcuts", { popover: true }, h("h2", "Keys"),
    h("dl", listShortcuts(page).map(({ labels, description }) => [h("dt", labels.map((label) => h("kbd", label))), h("dd", description)])));
