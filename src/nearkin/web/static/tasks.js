// The panels of each task, by the name that tasks.py gives it.
//
// A task is an object with these properties:
//   initialState                 its own keys of the state
//   createActions(page)          methods to add to `page`; they override those of actions.js.
//                                `getExportView()`, if present, resolves to the revision to export
//   createQuestionColumn(page)   the left column, usually with question.js's card
//   createMainPanel(page)        the centre
//   createHeaderControls(page)   optional: controls for the top bar
//   tabs                         [{name, label, create(page), getBadge(state)?}], for the right column
//   shortcuts                    see shortcuts.js
//   exportOptions                {suffix, description, uploadDescription, forms?, getDefaultForm(dataset)?}

import { clusteringTask } from "./clustering/task.js";
import { linkageTask } from "./linkage/task.js";

export const TASKS = {
  clustering: clusteringTask,
  linkage: linkageTask,
};
