// The frame around every page: the menu, the shortcuts that work everywhere, and the router.

import { fill, h, link, refill } from "./lib/dom.js";
import { bind, moveFocus } from "./lib/keys.js";
import { health, onPulse, takePulse } from "./lib/pulse.js";
import { enter } from "./pages/door.js";
import { graphPage } from "./pages/graph.js";
import { inboxPage } from "./pages/inbox.js";
import { loadPage } from "./pages/load.js";
import { modelsPage } from "./pages/models.js";
import { queryPage } from "./pages/query.js";
import { rejectsPage } from "./pages/rejects.js";
import { sourcesPage } from "./pages/sources.js";
import { subscriptionPage } from "./pages/subscription.js";
import { subscriptionsPage } from "./pages/subscriptions.js";
import { tracePage } from "./pages/trace.js";
import { ask } from "./parts/dialogs.js";
import { icon } from "./parts/icons.js";
import { openHelp, openPalette } from "./parts/palette.js";
import { empty, field, keys, linkButton } from "./parts/ui.js";
import { toggleTheme } from "./theme.js";

/** @import {Child} from "./lib/dom.js" */
/** @import {Identity, Visit} from "./lib/types.js" */
/** @import {Icon} from "./parts/icons.js" */

/** @type {{path: string, title: string, key: string, picture: Icon, show: (visit: Visit) => Child, forAdmins?: true}[]} */
const PAGES = [
  { path: "query", title: "Editor", key: "e", picture: "query", show: queryPage },
  {
    path: "subscriptions",
    title: "Subscriptions",
    key: "s",
    picture: "list",
    show: (visit) => (visit.name ? subscriptionPage(visit) : subscriptionsPage(visit)),
  },
  { path: "inbox", title: "Inbox", key: "i", picture: "inbox", show: inboxPage },
  { path: "sources", title: "Sources", key: "o", picture: "source", show: sourcesPage },
  { path: "graph", title: "Graph", key: "g", picture: "graph", show: graphPage },
  { path: "models", title: "Models", key: "m", picture: "model", show: modelsPage },
  { path: "trace", title: "Trace", key: "t", picture: "trace", show: tracePage },
  { path: "load", title: "Load", key: "l", picture: "load", show: loadPage },
  { path: "rejects", title: "Rejected input", key: "r", picture: "reject", show: rejectsPage, forAdmins: true },
];

function address() {
  const [, path = "", name = "", search = ""] = /^#\/([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  try {
    return { path: path || "query", name: decodeURIComponent(name), search: new URLSearchParams(search) };
  } catch {
    return { path: "", name: "", search: new URLSearchParams() };
  }
}

/** @param {(me: Identity) => void} begin */
function switchOwner(begin) {
  const name = h("input", { id: "owner", required: true, placeholder: "default" });
  ask({
    title: "Act as another owner",
    action: "Switch",
    body: field("Owner", name, "With no policy and no logins, anyone may use any name."),
    submit: async () => {
      const me = await enter(name.value.trim());
      // What the address names was the last owner's.
      history.replaceState(null, "", link(address().path));
      begin(me);
    },
  });
}

/**
 * @param {Icon} picture
 * @param {string} label
 * @param {() => unknown} onclick
 */
const tool = (picture, label, onclick) =>
  h("button", { type: "button", class: "quiet", title: label, "aria-label": label, onclick }, icon(picture));

/**
 * @param {Identity} me
 * @param {AbortSignal} signal
 * @param {{leave: () => unknown, begin: (me: Identity) => void}} session
 */
export function shell(me, signal, { leave, begin }) {
  const main = h("main", { tabindex: -1 });
  const links = PAGES.filter((it) => me.admin || !it.forAdmins).map(({ path, title, key, picture }) => {
    bind(signal, `g ${key}`, `Go to ${title}`, () => location.assign(link(path)));
    return h("a", { href: link(path), title }, icon(picture), h("span", {}, title), keys(`g ${key}`));
  });
  const change = me.signed_in ? leave : () => switchOwner(begin);
  const changeTitle = me.signed_in ? "Sign out" : "Act as another owner";
  bind(signal, "n", "Write a new query", () => location.assign(link("query", "", { new: "1" })));
  bind(signal, "mod+k", "Search everything", openPalette);
  bind(signal, "/", "", () => (document.getElementById("find") ?? { focus: openPalette }).focus());
  bind(signal, "j", "Next row", () => moveFocus(1));
  bind(signal, "k", "Previous row", () => moveFocus(-1));
  bind(signal, "t", "Light or dark", toggleTheme);
  bind(signal, "?", "Shortcuts", openHelp);

  const state = h("a", { class: "health", href: link("load") });
  takePulse(signal);
  onPulse(signal, () => refill(state, h("span", `light ${health().tone}`, h("span", {}, health().word))));

  let visit = new AbortController();
  const route = () => {
    visit.abort();
    visit = new AbortController();
    const { path, name, search } = address();
    const page = PAGES.find((it) => it.path === path);
    for (const it of links) it.ariaCurrent = it.hash === link(path) ? "page" : null;
    document.title = [name, page?.title, "harken"].filter(Boolean).join(" · ");
    const lost = () => empty("search", "There is no such page", "", linkButton("Open the editor", link("query")));
    fill(main, (page?.show ?? lost)({ name, search, me, signal: visit.signal })).scrollTo(0, 0);
    queueMicrotask(() => /** @type {HTMLElement} */ (main.querySelector("[data-focus]") ?? main).focus());
  };
  addEventListener("hashchange", route, { signal });
  signal.addEventListener("abort", () => visit.abort());
  route();

  const who = h("button", { type: "button", id: "me", class: "who", title: changeTitle, onclick: change });
  const menu = h(
    "aside",
    {},
    h("a", { class: "brand", href: link("query") }, h("img", { src: "icon.svg", alt: "" }), h("span", {}, "harken")),
    h(
      "button",
      { type: "button", class: "finder", onclick: openPalette },
      icon("search"),
      h("span", {}, "Search"),
      keys("mod+k"),
    ),
    h("nav", { "aria-label": "Pages" }, links),
    state,
    h(
      "footer",
      {},
      fill(who, icon("user"), h("span", {}, me.owner)),
      tool("theme", "Light or dark", toggleTheme),
      tool("keys", "Shortcuts", openHelp),
    ),
  );
  return [menu, main];
}
