// Saves the editor's text: one subscription, or a file of statements.

import { call } from "../lib/api.js";
import { h, link } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { keptInTab } from "../lib/kept.js";
import { ask, toast } from "./dialogs.js";
import { field, notice, prose, select } from "./ui.js";

/** @import {Checked, Data, Outline} from "../lib/types.js" */
/** @typedef {{query: string, name: string | null, parameters: Data, statements: Outline[], editing?: string}} Text */

const HOUR = 3_600_000;

/** @type {[string, string][]} In hours. */
const STARTS = [
  ["", "From now on"],
  ["1", "With those of the last hour"],
  ["24", "With those of the last day"],
  ["all", "With those of all history"],
];

/**
 * @param {string} news
 * @param {string} address
 */
function done(news, address) {
  toast(news);
  keptInTab.set("draft", null);
  location.assign(address);
}

/**
 * @param {Text} text
 * @param {string} name
 */
async function edit({ query, parameters }, name) {
  const { state } = await call("edit", { name, query, parameters });
  const outcome = state ? (state === "kept" ? ", and kept its state" : "; it starts afresh") : "";
  done(`Changed \`${name}\`${outcome}`, link("subscriptions", name));
}

/**
 * @param {Text} text
 * @param {string} given Its name, if it has one yet.
 */
function create(text, given) {
  const { query, parameters } = text;
  const name = h("input", { id: "new-name", class: "mono", value: given, required: true, autocomplete: "off" });
  const start = select({ id: "start" }, STARTS);
  ask({
    title: "Save the subscription",
    action: "Save",
    body: [
      field("Name", name, "Letters, digits, `_` and `-`. It ends the name of the topic."),
      field("Results", start),
    ],
    submit: async () => {
      const from = start.value === "all" ? new Date("1900-01-01") : new Date(Date.now() - Number(start.value) * HOUR);
      const request = { name: name.value.trim(), query, parameters };
      /** @type {Checked} */
      const { statements } = await call("check", request);
      if (statements[0]?.exists) throw new Error(`you have a subscription \`${statements[0].name}\` already`);
      const { topic } = await call("subscribe", { ...request, since: start.value ? from.toISOString() : null });
      done(`Results go to \`${topic}\``, link("subscriptions", request.name));
    },
  });
}

/** @param {Text} text */
function apply({ query, parameters, statements }) {
  const taken = statements.filter((it) => it.exists).map((it) => `\`${it.name}\``);
  ask({
    title: `Apply ${counted(statements.length, "statement")}`,
    action: "Apply",
    body: [
      h("p", "dim", "All take effect, or none."),
      taken.length > 0 && notice(`This replaces ${taken.join(", ")}. A model that is changed forgets all.`, "warn"),
    ],
    submit: async () => {
      const { added, changed, declared = 0 } = await call("apply", { text: query, parameters });
      const page = statements.some((it) => it.tier) ? "subscriptions" : "models";
      done(`${added} added, ${changed} changed, ${declared} declared`, link(page));
    },
  });
}

/**
 * Asks first, unless it is the subscription that was opened for editing.
 * @param {Text} text One that has no errors.
 */
export async function save(text) {
  const [first, ...rest] = text.statements;
  if (rest.length > 0 || !first.tier) return apply(text);
  if (!text.name && first.name === "query") return create(text, "");
  if (!first.exists) return create(text, first.name);
  if (first.name === text.editing) return edit(text, first.name);
  ask({
    title: `Replace ${first.name}?`,
    action: "Replace",
    body: h(
      "p",
      {},
      prose(`You have a subscription \`${first.name}\` already. It gets this query in place of its own.`),
    ),
    submit: () => edit(text, first.name),
  });
}
