// What a group is called: the user's name for it, or else its description, or else its id.

export const getGroupLabel = ({ groupLabels }, id) => groupLabels.get(id) ?? `Group ${id}`;

/** Keep `state.groupLabels` current. Names come from `status`, so they never wait for a view. */
export function trackGroupLabels({ state, setState, subscribe }) {
  subscribe(["status", "view"], ({ status, view }) => {
    const labels = new Map(view?.groups.map(({ id, description }) => [id, description || `Group ${id}`]));
    for (const [id, name] of Object.entries(status?.groupNames ?? {})) labels.set(Number(id), name);
    const isUnchanged = labels.size === state.groupLabels.size && labels.entries().every(([id, label]) => state.groupLabels.get(id) === label);
    if (!isUnchanged) setState({ groupLabels: labels });
  });
}
