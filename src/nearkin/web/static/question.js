// The question card: the suggested pair, a hand-picked pair, or a question of the task's own.
//
// A question is {key, caption, title, items, body, choices, kind?, isCancellable?}; `key` identifies what is
// asked. A choice is {name, label, shortcut, className?, isDisabled?, submit(button)}; `submit` resolves
// to whether it stored a step. The card adds `page.answerQuestion(name, event)`.

import { createIconButton } from "./controls.js";
import { h, setChildren } from "./dom.js";
import { capitalize, formatCount, formatInteger } from "./format.js";
import { createIcon } from "./icons.js";
import { createComparison } from "./items.js";
import { VERDICTS } from "./protocol.js";

// An answer is accepted only after its question has been displayed this long: less than anyone
// needs to read it, and more than the interval of an accidental second key press.
export const MIN_DISPLAY_MS = 350;
// A question replaced from another tab is unexpected, so the user needs longer to notice it.
const MIN_UNEXPECTED_DISPLAY_MS = 1200;

/** If `event` is a key press and the centre of `element` is outside the viewport, scroll to it and return true.
 * The narrow layout scrolls, so a shortcut could otherwise answer for items that are not displayed. */
export function scrollToHiddenTarget(page, element, event) {
  if (event.type !== "keydown") return false;
  const { top, bottom } = element.getBoundingClientRect();
  const centerY = (top + bottom) / 2;
  const minY = Math.max(0, page.root.querySelector("header").getBoundingClientRect().bottom);
  if (centerY >= minY && centerY <= innerHeight) return false;
  element.scrollIntoView({ block: "center" });
  page.setState({ notice: { text: "Not saved: the items were scrolled out of view. Check them and repeat." } });
  return true;
}

/** Options: `title` of a pair question; `getQuestion(state)`, which may return a question that
 * replaces the pair, with the `stateKeys` that it reads; `accessory`, an element beside the caption;
 * `renderPair(items)`, which replaces the comparison of a pair question. */
export function createQuestionCard(page, { title, getQuestion, stateKeys = [], accessory, renderPair }) {
  const [caption, heading, choices] = [h("span"), h("h2"), h("div.verdicts")];
  const body = h("div.question-body", { "aria-live": "polite", tabindex: 0, role: "group", "aria-label": "The items" });
  const undoButton = createIconButton("undo", "Undo", page.undoStep, { "aria-keyshortcuts": "Z" });
  const redoButton = createIconButton("redo", "Redo", page.redoStep, { "aria-keyshortcuts": "Y" });
  const cancelButton = h("button.text-button", { onclick: () => page.clearSelection() }, "Cancel", h("kbd", "Esc"));
  const card = h("section.question", { "aria-label": "Question" },
    h("div.heading", h("div.caption", caption, h("span.accessory", accessory), cancelButton, undoButton, redoButton), heading),
    body, choices);
  let question = null;
  let displayedStatus = null;
  let lock = { endTime: 0, isUnexpected: false, timer: null };
  let isSubmitting = false;

  function renderLock() {
    for (const button of choices.children) button.setAttribute("aria-disabled", isSubmitting || lock.timer !== null);
  }

  function lockAnswers(isUnexpected) {
    const duration = isUnexpected ? MIN_UNEXPECTED_DISPLAY_MS : MIN_DISPLAY_MS;
    clearTimeout(lock.timer);
    lock = { endTime: performance.now() + duration, isUnexpected, timer: setTimeout(() => ((lock.timer = null), renderLock()), duration) };
  }

  /** Submit a choice of the displayed question. `event` is the key press or click that asked for it. */
  page.answerQuestion = async (name, event) => {
    const index = question?.choices.findIndex((choice) => choice.name === name && !choice.isDisabled) ?? -1;
    if (index < 0 || isSubmitting || event.detail > 1) return false; // `detail` counts the clicks of a double click.
    if (scrollToHiddenTarget(page, body, event)) {
      lockAnswers(false);
      renderLock();
      return false;
    }
    if (event.timeStamp < lock.endTime - 1) {
      if (lock.isUnexpected) page.setState({ notice: { text: "Not saved: the question had just been changed elsewhere. Look again and repeat.", isError: true } });
      return false;
    }
    isSubmitting = true;
    renderLock();
    try {
      return await question.choices[index].submit(choices.children[index]);
    } finally {
      isSubmitting = false;
      renderLock();
    }
  };

  const createChoiceButton = ({ name, label, shortcut, className = name, isDisabled }) =>
    h(`button.verdict.${className}`, { onclick: (event) => page.answerQuestion(name, event), disabled: isDisabled, "aria-keyshortcuts": shortcut, "data-key": name },
      h("span", label), h("kbd", { "aria-hidden": true }, shortcut));

  page.subscribe(["status", "pickedItems", ...stateKeys], (state) => {
    const { status } = state;
    if (!status) return;
    const previousKey = question?.key;
    question = getQuestion?.(state) ?? createPairQuestion(page, title, renderPair);
    card.dataset.question = question.kind ?? "pair";
    caption.textContent = question.caption;
    heading.textContent = question.title;
    setChildren(body, question.body);
    setChildren(choices, question.choices.map(createChoiceButton));
    cancelButton.hidden = !question.isCancellable;
    for (const [button, verb, step] of [[undoButton, "Undo", status.nextUndo], [redoButton, "Redo", status.nextRedo]]) {
      Object.assign(button, { hidden: Boolean(question.isCancellable), disabled: !step, title: step ? `${verb}: ${step}` : verb });
    }
    if (question.key !== previousKey) {
      lockAnswers(status !== displayedStatus && status.isFromElsewhere);
      // A table keeps its scroll position among the columns; a new text is read from its start.
      if (state.dataset.kind !== "table") body.scrollTop = 0;
    }
    displayedStatus = status;
    renderLock();
    page.setState({ questionItems: question.items ?? [] });
  });

  return card;
}

function createPairQuestion(page, title, renderPair) {
  const { dataset, status, pickedItems } = page.state;
  const isPicked = pickedItems.length > 0;
  const pair = isPicked ? pickedItems : status.question;
  const choices = VERDICTS.map((verdict) => ({
    name: verdict,
    label: capitalize(verdict),
    shortcut: verdict[0].toUpperCase(),
    isDisabled: pair?.length !== 2,
    async submit() {
      const isStored = await page.sendCommand({ type: "answer", a: pair[0].id, b: pair[1].id, verdict });
      if (isStored && isPicked) page.setState({ pickedItems: [] });
      return isStored;
    },
  }));
  if (!pair) {
    const body = h("div.done", createIcon("check"), h("p", "No question is left to ask. Export the result, or pick any two items to say more."));
    return { key: "done", caption: formatCount(status.stepCount, "answer"), title: "All done", body, choices };
  }
  return {
    key: `pair ${pair.map(({ id }) => id)}`,
    items: pair,
    caption: isPicked ? "Your pair" : `Question ${formatInteger(status.stepCount + 1)}`,
    title: pair.length === 2 ? title : "Now pick a second item",
    body: renderPair?.(pair) ?? createComparison(dataset, pair, status.unusedColumns),
    choices,
    isCancellable: isPicked,
  };
}
