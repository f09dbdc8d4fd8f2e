// The matching task's messages, and how their replies change the state.

import { formatCount } from "../format.js";

export function createLinkageActions(page) {
  const { state, setState, subscribe } = page;

  const loadSummary = page.coalesce(async () => setState({ summary: await page.sendQuery({ type: "get_summary" }) }));

  const loadReview = page.coalesce(async () => {
    const query = state.reviewQuery;
    setState({ review: { ...(await page.sendQuery({ type: "get_entities", ...query })), query } });
  });

  const loadPickedEvidence = page.coalesce(async () => {
    if (state.pickedItems.length !== 2) return;
    const [a, b] = state.pickedItems.map(({ id }) => id);
    const { evidence } = await page.sendQuery({ type: "get_evidence", a, b });
    setState({ pickedEvidence: { key: `${[a, b]}`, evidence } });
  });

  subscribe(["status"], ({ status }) => status && page.runAfterPaint(() => loadReview().then(loadSummary)));
  subscribe(["reviewQuery"], ({ status }) => status && loadReview());
  subscribe(["pickedItems"], loadPickedEvidence);

  /** Store an edit of the entities. Ids and members are those of the displayed revision only. */
  async function editEntities(message, report) {
    if (state.isSaving || state.review.revision !== state.status.revision) return;
    setState({ joinSource: null });
    if (await page.sendCommand(message)) page.reportStep(report);
  }

  return {
    changeReviewQuery: (changes) => setState({ reviewQuery: { ...state.reviewQuery, offset: 0, ...changes } }),
    splitRecord: (item) => editEntities({ type: "split_record", row: item.id }, `Split off ${item.label}`),
    joinEntities: (firstId, secondId) => editEntities({ type: "join_entities", firstId, secondId }, `Joined entities ${firstId} and ${secondId}`),
    confirmEntity: ({ id, size }) => editEntities({ type: "confirm_entity", entityId: id }, `Confirmed ${formatCount(size, "record")}`),
    answerCompetitor: ({ ownId, item }, verdict) => editEntities({ type: "answer", a: ownId, b: item.id, verdict }, `Answered "${verdict}" for ${item.label}`),
    clearSelection: () => setState({ pickedItems: [], joinSource: null, notice: null }),
  };
}
