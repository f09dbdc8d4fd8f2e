// Keyboard shortcuts: the shared ones, the task's, and the rules that keep typing from triggering them.
//
// A shortcut is {labels, description, keys?, run(page, key, event)?, revert(page)?}. `keys` are
// lower-case values of KeyboardEvent.key; an entry without them documents keys that a panel handles.
// `run` may resolve to whether it stored a step, which `revert` then takes back if typing follows.

// A letter that is no shortcut, this soon after one that is, shows that the user is typing a word.
const TYPING_INTERVAL_MS = 350;
// After such a letter, shortcuts are ignored until no key has been pressed for this long.
const TYPING_TIMEOUT_MS = 1000;
const TEXT_ENTRY_SELECTOR = "select, textarea, input:not([type=checkbox], [type=radio], [type=range])";
const VERDICT_KEYS = { s: "same", d: "different", u: "unsure" };

export const revertByUndo = (page) => page.undoStep();

const SHARED_SHORTCUTS = [
  {
    labels: ["S", "D", "U"],
    description: "Same, different, unsure",
    keys: Object.keys(VERDICT_KEYS),
    run: (page, key, event) => page.answerQuestion(VERDICT_KEYS[key], event),
    revert: revertByUndo,
  },
  { labels: ["Z"], description: "Undo", keys: ["z"], run: (page) => page.undoStep(), revert: (page) => page.redoStep() },
  { labels: ["Y"], description: "Redo", keys: ["y"], run: (page) => page.redoStep(), revert: revertByUndo },
  { labels: ["Esc"], description: "Cancel the selection, or leave a text box", keys: ["escape"], run: (page) => page.clearSelection() },
  { labels: ["?"], description: "List the keys", keys: ["?"], run: (page) => page.root.querySelector(".shortcuts").togglePopover() },
];

export const listShortcuts = (page) => [...SHARED_SHORTCUTS, ...page.task.shortcuts];

/** Return the shortcut key that `event` denotes, or null if its modifiers exclude one. */
function getShortcutKey({ key, code, altKey, ctrlKey, metaKey, shiftKey }) {
  // On a non-Latin layout, and for digits that need Shift, the physical key decides.
  const name = (/^[ -~]+$/.test(key) ? key : code.replace(/^(Key|Digit)/, "")).toLowerCase();
  if (altKey) return null;
  if (ctrlKey || metaKey) return { z: shiftKey ? "y" : "z", y: "y" }[name] ?? null;
  return shiftKey && /^[a-z]$/.test(name) ? null : name; // A capital letter starts a word.
}

export function bindShortcuts(page, target) {
  let hasTabbedFromText = false;
  let lastTypingTime = -Infinity;
  let recentRuns = [];

  async function revertRecentRuns(time) {
    const runs = recentRuns;
    recentRuns = [];
    if (!(time - runs.at(-1)?.time < TYPING_INTERVAL_MS)) return;
    for (const { shortcut, result } of runs.toReversed()) {
      if (!(await result)) continue;
      await shortcut.revert(page);
      page.setState({ notice: { text: "That looked like typing, so its first letter was taken back. Click a text box to type." } });
    }
  }

  target.addEventListener("pointerdown", () => ([hasTabbedFromText, lastTypingTime] = [false, -Infinity]), { capture: true });

  target.addEventListener("keydown", (event) => {
    const { timeStamp: time } = event;
    if (["Enter", "Escape"].includes(event.key)) hasTabbedFromText = false;
    if (event.target.matches(TEXT_ENTRY_SELECTOR)) {
      hasTabbedFromText = event.key === "Tab";
      if (event.key === "Escape" && !event.target.closest("[popover], dialog")) page.root.focus();
      return;
    }
    // A held Enter would click the focused button repeatedly.
    if (event.repeat && event.key === "Enter") event.preventDefault();
    if (event.repeat || event.defaultPrevented || page.root.querySelector("dialog[open]")) return;

    const key = getShortcutKey(event);
    const shortcut = listShortcuts(page).find(({ keys }) => keys?.includes(key));
    const isCharacter = /^[\p{L}\p{N} ]$/u.test(event.key) && !event.ctrlKey && !event.metaKey && !event.altKey;
    if (isCharacter && (hasTabbedFromText || time - lastTypingTime < TYPING_TIMEOUT_MS)) return void (lastTypingTime = time);
    if (!shortcut) {
      if (!isCharacter || !/\p{L}/u.test(event.key)) return;
      lastTypingTime = time;
      return void revertRecentRuns(time);
    }
    if (key !== "escape") event.preventDefault();
    event.stopPropagation();
    const result = shortcut.run(page, key, event);
    if (!(time - recentRuns.at(-1)?.time < TYPING_INTERVAL_MS)) recentRuns = [];
    if (shortcut.revert && isCharacter) recentRuns.push({ shortcut, result, time });
  });
}
