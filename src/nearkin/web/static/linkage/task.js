// The record-matching task: its state, panels and shortcuts.

import { historyTab } from "../history.js";
import { createLinkageActions } from "./actions.js";
import { fieldsTab } from "./fields.js";
import { qualityTab } from "./quality.js";
import { createLinkageQuestionCard } from "./question.js";
import { createReviewPanel } from "./review.js";

export const linkageTask = {
  initialState: {
    summary: null, // Counts, the quality estimate and the distribution of probabilities.
    reviewQuery: { offset: 0, text: "", scope: "all" },
    review: null, // A page of the review queue, with the query that it answers.
    joinSource: null, // The entity that waits for a second one to be joined with.
    pickedEvidence: null, // {key, evidence} of the hand-picked pair.
  },
  createActions: createLinkageActions,
  createQuestionColumn: createLinkageQuestionCard,
  createMainPanel: createReviewPanel,
  tabs: [qualityTab, fieldsTab, historyTab],
  shortcuts: [
    { labels: ["/"], description: "Find a record", keys: ["/"], run: (page) => page.root.querySelector(".review input[type=search]").focus() },
  ],
  exportOptions: {
    suffix: "matches",
    forms: { rows: "Records", pairs: "Pairs", entities: "Entities" },
    getDefaultForm: ({ tableNames }) => (tableNames.length === 2 ? "pairs" : "rows"),
    description: "Your records with an entity id and a confidence, matched pairs side by side, or one row for each entity.",
    uploadDescription: "Match its records against these entities, and get them back as CSV.",
  },
};
