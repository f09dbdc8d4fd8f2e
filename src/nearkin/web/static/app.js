// Mount the page: the shared frame, and within it the panels of the session's task.

import { createActions } from "./actions.js";
import { createIconButton } from "./controls.js";
import { h, setChildren } from "./dom.js";
import { createHeader } from "./header.js";
import { loadPreference } from "./preferences.js";
import { bindShortcuts } from "./shortcuts.js";
import { createStore } from "./store.js";
import { createTabs } from "./tabs.js";
import { TASKS } from "./tasks.js";

const NOTICE_DURATION_MS = 8000;

/** Mount the page in `parent`, and return it. Shortcuts are read from `keyTarget`, or else the page. */
export function mountPage(parent, transport, { keyTarget, theme } = {}) {
  theme ??= loadPreference("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  const store = createStore({ theme });
  const root = h("div.app", { tabindex: -1 });
  const page = { root, ...store, ...createActions(store, transport) };
  const banner = createBanner(page);
  const toast = createToast(page);
  parent.append(root);
  pauseRenderingDuringClicks(page);
  page.subscribe(["theme"], (state) => (root.dataset.theme = state.theme));
  page.subscribe(["dataset"], ({ dataset }) => {
    if (!dataset) return setChildren(root, banner, h("p.loading", { role: "status" }, "Reading the lesson…"), toast);
    const task = (page.task = TASKS[dataset.task]);
    Object.assign(page.state, { tab: task.tabs[0].name }, task.initialState);
    Object.assign(page, task.createActions(page));
    Object.assign(root.dataset, { kind: dataset.kind, task: dataset.task });
    const main = h("main", h("div.question-column", task.createQuestionColumn(page)), task.createMainPanel(page), createTabs(page));
    setChildren(root, createHeader(page), banner, main, toast);
    bindShortcuts(page, keyTarget ?? root);
  });
  page.pollStatus();
  return page;
}

/** A control that is replaced between pointerdown and pointerup would lose its click. */
function pauseRenderingDuringClicks({ root, pauseNotifications, resumeNotifications }) {
  root.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.target.closest("button, label, [type=checkbox], [data-item]")) return;
    pauseNotifications();
    const listeners = new AbortController();
    const resumeRendering = () => (listeners.abort(), setTimeout(resumeNotifications));
    for (const type of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(type, resumeRendering, { capture: true, signal: listeners.signal });
  }, { capture: true });
  root.addEventListener("click", resumeNotifications);
}

function createBanner(page) {
  const banner = h("div.banner", { role: "alert" });
  page.subscribe(["connectionError"], ({ connectionError }) => setChildren(banner, connectionError));
  return banner;
}

function createToast(page) {
  const toast = h("div.toast", { role: "alert" });
  const dismissNotice = () => page.setState({ notice: null });
  let timer;
  // An error stays until the user's next action; any other notice also expires.
  for (const type of ["pointerdown", "input"]) page.root.addEventListener(type, ({ target }) => toast.contains(target) || dismissNotice(), { capture: true });
  page.subscribe(["notice"], ({ notice }) => {
    clearTimeout(timer);
    if (notice && !notice.isError) timer = setTimeout(dismissNotice, NOTICE_DURATION_MS);
    setChildren(toast, notice && [
      h("span", notice.text),
      notice.action && h("button.action", { onclick: notice.action.run, "data-key": "action" }, notice.action.label),
      createIconButton("close", "Dismiss", dismissNotice),
    ]);
  });
  return toast;
}
