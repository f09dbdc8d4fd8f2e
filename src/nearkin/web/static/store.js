// The page's single state object, with subscriptions to its keys.

/** The keys that every task shares. A task adds its own through `initialState`. */
const SHARED_STATE = {
  dataset: null, // Constant while the page is open: task, title, row count, kind of item, columns.
  status: null, // The stored revision and the suggested question.
  history: null, // A page of the answers, with all conflicts, pairs and assignments.
  historyQuery: { offset: 0, text: "" },
  questionItems: [], // The items on the question card.
  isSaving: false,
  connectionError: null, // The message, while Python cannot be reached.
  notice: null, // {text, isError?, action?: {label, run}}
  pickedItems: [], // Up to two items that the user chose as a pair.
  hoveredItem: null,
  tab: null,
};

export function createStore(initialState) {
  const state = { ...SHARED_STATE, ...initialState };
  const subscriptions = [];
  let deferredKeys = null;

  function notifySubscribers(changedKeys) {
    for (const { keys, callback } of [...subscriptions]) {
      if (keys.some((key) => changedKeys.includes(key))) callback(state);
    }
  }

  return {
    state,

    /** Assign `changes`, and notify the subscribers of the keys whose values differ. */
    setState(changes) {
      const changedKeys = Object.keys(changes).filter((key) => state[key] !== changes[key]);
      Object.assign(state, changes);
      if (deferredKeys) deferredKeys.push(...changedKeys);
      else notifySubscribers(changedKeys);
    },

    /** Defer all notifications until `resumeNotifications`. The state itself stays current. */
    pauseNotifications: () => (deferredKeys ??= []),

    resumeNotifications() {
      const changedKeys = deferredKeys ?? [];
      deferredKeys = null;
      notifySubscribers(changedKeys);
    },

    /** Call `callback(state)` now, and whenever one of `keys` changes. */
    subscribe(keys, callback) {
      subscriptions.push({ keys, callback });
      callback(state);
    },
  };
}
