// The messages that every task sends, and how their replies change the state.

import { ConnectionError, decodeReply, getPairKey, VERDICTS } from "./protocol.js";

/** `transport(body)` sends a JSON string, and resolves to the reply's ArrayBuffer. */
export function createActions({ state, setState, subscribe }, transport) {
  let commandQueue = Promise.resolve();

  /** Resolve to the reply to `message`, or reject with its error. */
  async function sendQuery(message) {
    const reply = decodeReply(await transport(JSON.stringify({ ...message, tableVersion: state.dataset?.tableVersion })));
    if (reply.outdated) throw new ConnectionError(reply.outdated);
    setState({ connectionError: null });
    if (reply.status?.revision > (state.status?.revision ?? -1)) {
      const isFromElsewhere = Boolean(state.status) && (Boolean(reply.error) || !state.isSaving);
      setState({ status: { ...reply.status, isFromElsewhere } });
    }
    if (reply.error) throw new Error(reply.error);
    return reply;
  }

  /** Store a change, after all earlier ones. Resolves to the reply, or to null if it was not stored. */
  function sendCommand(message) {
    setState({ notice: null });
    commandQueue = commandQueue.then(async () => {
      setState({ isSaving: true });
      try {
        return await sendQuery({ ...message, revision: state.status.revision });
      } catch (error) {
        reportError(error);
        setState({ notice: { text: `Not saved: ${error instanceof ConnectionError ? "no reply came." : error.message}`, isError: true } });
        return null;
      } finally {
        setState({ isSaving: false });
      }
    });
    return commandQueue;
  }

  function reportError(error) {
    if (![Error, ConnectionError].includes(error.constructor)) console.error(error); // A fault in the page itself.
    setState(error instanceof ConnectionError ? { connectionError: error.message } : { notice: { text: error.message, isError: true } });
  }

  /** Wrap an async function so that it never overlaps itself: calls during a run cause one more run. */
  function coalesce(operation) {
    let running = null;
    let isPending = false;
    async function drainCalls() {
      while (isPending) {
        isPending = false;
        await operation().catch(reportError);
      }
      running = null;
    }
    return () => {
      isPending = true;
      return (running ??= Promise.resolve().then(drainCalls));
    };
  }

  /** Call `callback` after the next frame, so that background work never delays a new question. */
  const runAfterPaint = (callback) => requestAnimationFrame(() => setTimeout(callback));

  const loadHistory = coalesce(async () => {
    const query = state.historyQuery;
    const history = { ...(await sendQuery({ type: "get_history", ...query })), query, assignedGroups: new Map() };
    for (let offset = 0; offset < history.assignments.length; offset += 2) {
      history.assignedGroups.set(history.assignments[offset], history.assignments[offset + 1]);
    }
    history.verdictsByPair = new Map();
    for (let offset = 0; offset < history.pairs.length; offset += 3) {
      const [a, b, code] = history.pairs.subarray(offset, offset + 3);
      history.verdictsByPair.set(getPairKey(a, b), VERDICTS[code]);
    }
    setState({ history });
  });

  subscribe(["status"], ({ status }) => status && runAfterPaint(loadHistory));
  subscribe(["historyQuery"], ({ status }) => status && loadHistory());

  /** Undo or redo one step, once all earlier commands are stored, and report which step it was. */
  async function moveInHistory(message, statusKey, verb, inverse) {
    await commandQueue;
    const description = state.status?.[statusKey];
    const reply = description && (await sendCommand(message));
    if (reply) setState({ notice: { text: `${verb}: ${description}`, action: inverse } });
    return reply;
  }
  const undoStep = () => moveInHistory({ type: "undo" }, "nextUndo", "Undone", { label: "Redo", run: redoStep });
  const redoStep = () => moveInHistory({ type: "redo" }, "nextRedo", "Redone", { label: "Undo", run: undoStep });

  return {
    sendQuery,
    sendCommand,
    reportError,
    coalesce,
    runAfterPaint,
    loadHistory,
    undoStep,
    redoStep,

    /** Resolve once every command sent so far has been answered. */
    waitForCommands: () => commandQueue,

    /** Report a stored step, with a button that undoes it. */
    reportStep: (text) => setState({ notice: { text, action: { label: "Undo", run: undoStep } } }),

    pollStatus: coalesce(async () => {
      if (!state.dataset) setState({ dataset: (await sendQuery({ type: "get_dataset" })).dataset });
      await sendQuery({ type: "get_status", knownRevision: state.status?.revision });
    }),

    fetchItems: async (ids, options) => (await sendQuery({ type: "get_items", ids: Array.from(ids), ...options })).items,

    /** Add `item` to the hand-picked pair, or remove it. */
    pickItem(item) {
      const others = state.pickedItems.filter(({ id }) => id !== item.id);
      setState({ pickedItems: others.length < state.pickedItems.length ? others : [...others.slice(0, 1), item] });
    },

    clearSelection: () => setState({ pickedItems: [], notice: null }),
  };
}
