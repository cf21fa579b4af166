// The owner's topics merged and ranked, and the profile that the ranking starts from.

import { call } from "../lib/api.js";
import { fill, h, link } from "../lib/dom.js";
import { clip, counted, moment } from "../lib/format.js";
import { bind, moveFocus } from "../lib/keys.js";
import { lastOnly } from "../lib/pace.js";
import { ask, complain, toast } from "../parts/dialogs.js";
import { icon } from "../parts/icons.js";
import { inspect } from "../parts/trace.js";
import {
  button,
  card,
  empty,
  facts,
  failure,
  field,
  heading,
  later,
  linkButton,
  loading,
  select,
} from "../parts/ui.js";
import { pairs } from "../parts/values.js";

/** @import {Data, Visit} from "../lib/types.js" */
/** @typedef {{term: string, because: string, of?: string}} Reason */
/** @typedef {{key: string, name: string, id: string, time: string, why: Reason[], seen: boolean, data: Data | null}} Item */
/** @typedef {{keywords: string[], expertise: string[], projects: string[], subscriptions: string[]}} Profile */

const SHOWN = 40;
const TITLES = ["title", "headline", "subject", "summary", "message", "text"];

/** @type {[string, string][]} */
const ORDERS = [
  ["", "Best first"],
  ["newest", "Newest first"],
  ["all", "With those seen"],
];

/** @param {Reason[]} why */
function reasons(why) {
  /** @param {Reason} it */
  const origin = ({ because, of }) => {
    if (because === "opened") return "As in what you opened";
    return because === "keyword" ? "Your keywords" : `Your ${because}${of ? ` ${of}` : ""}`;
  };
  const groups = [...new Set(why.map(origin))].map((title) => {
    const terms = why.filter((it) => origin(it) === title).map((it) => h("mark", {}, clip(it.term, 40)));
    return h("span", "row", h("span", "dim", title), terms);
  });
  return groups.length > 0 && h("div", "row reasons", groups);
}

/** @param {Data | null} data */
function preview(data) {
  if (!data) return h("p", "dim", "Too large to show here");
  const named = TITLES.find((it) => typeof data[it] === "string");
  const rest = Object.fromEntries(Object.entries(data).filter(([name]) => name !== named));
  return [named && h("h3", {}, clip(data[named], 200)), pairs(rest)];
}

/**
 * @param {AbortSignal} signal
 * @param {() => unknown} changed
 */
async function profileForm(signal, changed) {
  /** @type {Profile} */
  const profile = await call("profile", {}, signal);
  const keywords = h(
    "textarea",
    { id: "keywords", class: "plain", rows: 2, placeholder: "crude oil, opec" },
    profile.keywords.join(", "),
  );
  const expertise = h("textarea", { class: "plain", rows: 2, placeholder: "shipping" }, profile.expertise.join(", "));
  /** @param {HTMLTextAreaElement} box */
  const phrases = (box) =>
    box.value
      .split(/[,\n]/)
      .map((it) => it.trim())
      .filter(Boolean);
  const store = async () => {
    await call("set_profile", { keywords: phrases(keywords), expertise: phrases(expertise) });
    toast("Saved your profile");
    changed();
  };
  const forget = () =>
    ask({
      title: "Forget what was learnt?",
      action: "Forget",
      kind: "danger",
      body: h("p", {}, "The ranking starts from your profile again, as if you had opened and dismissed nothing."),
      submit: () => call("reset_inbox").then(changed),
    });
  return h(
    "div",
    "pad stack",
    field("Keywords", keywords, "What you look for, with commas between."),
    field("Expertise", expertise, "Fields that you know. They weigh less."),
    facts([
      ["Projects", profile.projects.join(", ")],
      ["Also counts", profile.subscriptions.length > 0 && counted(profile.subscriptions.length, "subscription")],
    ]),
    h(
      "div",
      "row",
      button("Save", () => store().catch(complain), { kind: "primary", id: "save-profile" }),
      button("Forget clicks", forget),
    ),
  );
}

/** @param {Visit} visit */
export function inboxPage({ signal, me }) {
  const [list, tally] = [h("div", { id: "inbox" }, loading()), h("span", { class: "dim", id: "lessons" })];
  const order = select({ "aria-label": "Order", onchange: () => load() }, ORDERS);
  /** @type {Map<Element | null, Item>} In the order shown. */
  const shown = new Map();

  /** @param {HTMLElement} element */
  const open = async (element) => {
    const items = [...shown.values()];
    const item = shown.get(element);
    if (!item) return;
    const { key, name, id, time, data, why } = item;
    const more = why.length > 0 && h("section", {}, h("h4", {}, "Why it ranks here"), reasons(why));
    const opening = call("open_item", { key, above: items.slice(0, items.indexOf(item)).map((it) => it.key) });
    inspect({ id, time, data: data ?? (await opening).data ?? {} }, me, { title: name, more });
    await opening;
    element.classList.add("seen");
  };
  /** @param {Element | null} element */
  const dismiss = async (element) => {
    const item = shown.get(element);
    if (!item) return;
    await call("dismiss_item", { key: item.key });
    if (element === document.activeElement) moveFocus(element?.nextElementSibling ? 1 : -1);
    shown.delete(element);
    element?.remove();
  };

  /** @type {(item: Item, at: number) => HTMLElement} */
  const entry = (item, at) => {
    /** @param {Event} event */
    const onclick = (event) => {
      event.stopPropagation();
      dismiss(element).catch(complain);
    };
    const away = h(
      "button",
      { type: "button", class: "quiet", tabindex: -1, title: "Dismiss", "aria-label": "Dismiss", onclick },
      icon("no"),
    );
    /** @type {HTMLElement} */
    const element = h(
      "li",
      {
        "data-row": true,
        tabindex: at === 0 ? 0 : -1,
        class: item.seen && "seen",
        onclick: () => open(element).catch(complain),
      },
      h("div", {}, preview(item.data), reasons(item.why)),
      h("div", "origin dim", h("span", "t-source", item.name), h("span", {}, moment(item.time))),
      away,
    );
    shown.set(element, item);
    return element;
  };

  const load = lastOnly(
    signal,
    async (signal) => {
      const request = { limit: SHOWN, newest: order.value === "newest", all: order.value === "all" };
      /** @type {{items: Item[], candidates: number, lessons: number}} */
      const { items, candidates, lessons } = await call("inbox", request, signal);
      shown.clear();
      fill(tally, `${counted(candidates, "result")} ranked, with ${counted(lessons, "click")} learnt`);
      const advice = "The results of your subscriptions gather here. It learns from what you open and pass over.";
      const none = empty("inbox", "Nothing new", advice, linkButton("Write a query", link("query")));
      fill(list, items.length > 0 ? h("ol", "inbox", items.map(entry)) : none);
    },
    (error) => fill(list, failure(error)),
  );
  load();
  bind(signal, "r", "Rank the inbox again", () => load());
  bind(signal, "x", "Dismiss the item", () => dismiss(document.activeElement).catch(complain));

  return [
    heading(
      "Inbox",
      order,
      button("Rank again", () => load(), { shortcut: "r" }),
    ),
    h(
      "div",
      "columns",
      card("For you", tally, list),
      card(
        "Profile",
        null,
        later(() => profileForm(signal, () => load())),
      ),
    ),
  ];
}
