// A text box that renames a group.

import { h } from "../dom.js";
import { getGroupLabel } from "./group_labels.js";

/** Return {input, renderName()} for the group `getId()`. An unnamed group shows its label as a placeholder. */
export function createNameInput(page, getId) {
  const { state } = page;
  const input = h("input.name", { maxlength: 200, spellcheck: "false", autocomplete: "off", title: "Name this group" });
  const getStoredName = () => state.status.groupNames[getId()] ?? "";
  let pendingCount = 0;
  let isEdited = false;

  function renderName() {
    if (!isEdited && !pendingCount) input.value = getStoredName();
    input.placeholder = getGroupLabel(state, getId());
    input.setAttribute("aria-label", `Name of ${input.placeholder}`);
  }

  input.addEventListener("input", () => (isEdited = true));
  input.addEventListener("focus", () => input.select());
  input.addEventListener("blur", async () => {
    if (!isEdited) return;
    isEdited = false;
    if (input.value.trim() !== getStoredName()) {
      pendingCount++;
      await page.sendCommand({ type: "rename_group", group: getId(), name: input.value.trim(), view: state.view.revision });
      pendingCount--;
    }
    renderName();
  });
  input.addEventListener("keydown", ({ key, isComposing }) => {
    if (isComposing) return;
    if (key === "Escape") (isEdited = false), renderName();
    if (key === "Enter") page.root.focus({ preventScroll: true }); // Re-enables the shortcuts.
  });
  return { input, renderName };
}
