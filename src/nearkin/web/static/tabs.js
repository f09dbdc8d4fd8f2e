// The right column: the task's tabs.

import { h, setChildren } from "./dom.js";

export function createTabs(page) {
  const { tabs } = page.task;
  const tabList = h("div.tabs", { role: "tablist", "aria-label": "Details", onkeydown: handleArrowKey });
  const aside = h("aside", tabList);

  function openTab(tab) {
    page.setState({ tab });
    aside.scrollIntoView({ block: "nearest" }); // In a narrow window, the tabs are below the map.
  }

  function handleArrowKey({ key }) {
    const step = { ArrowRight: 1, ArrowLeft: tabs.length - 1 }[key];
    if (!step) return;
    const index = (tabs.findIndex(({ name }) => name === page.state.tab) + step) % tabs.length;
    page.setState({ tab: tabs[index].name });
    tabList.children[index].focus();
  }

  for (const { name, label, create, getBadge } of tabs) {
    const badge = h("span");
    const button = h("button", { role: "tab", onclick: () => openTab(name) }, label, badge);
    const panel = h(`div.panel.${name}-panel`, { role: "tabpanel", "aria-label": label }, create(page));
    tabList.append(button);
    aside.append(panel);
    page.subscribe(["tab"], ({ tab }) => {
      panel.hidden = tab !== name;
      button.setAttribute("aria-selected", !panel.hidden);
      button.tabIndex = panel.hidden ? -1 : 0;
    });
    if (getBadge) page.subscribe(["history"], (state) => setChildren(badge, getBadge(state)));
  }
  return aside;
}
