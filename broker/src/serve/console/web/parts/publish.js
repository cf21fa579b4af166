// Publishes events that are typed or pasted, to try a subscription out.

import { forgetSamples } from "../editor/fields.js";
import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { parseJson } from "../lib/json.js";
import { ask, toast } from "./dialogs.js";
import { field } from "./ui.js";

/** @param {string} text One object, a list of them, or one on each line. */
function split(text) {
  try {
    return [parseJson(text)].flat().map((it) => JSON.stringify(it));
  } catch {
    return text.split("\n").flatMap((line, at) => {
      try {
        return line.trim() ? [JSON.stringify(parseJson(line))] : [];
      } catch {
        throw new Error(`line ${at + 1} is not JSON`);
      }
    });
  }
}

/**
 * @param {string} [given] A subject.
 * @param {() => unknown} [done]
 */
export function publishEvents(given = "", done = undefined) {
  const value = /[*>]/.test(given) ? "" : given;
  const subject = h("input", { class: "mono", id: "subject", value, placeholder: "payments", required: true });
  const placeholder = '{"card": "c-0417", "amount": 120}';
  const text = h("textarea", {
    id: "events",
    rows: 7,
    placeholder,
    required: true,
    autofocus: value !== "",
    spellcheck: "false",
  });
  ask({
    title: "Publish events",
    action: "Publish",
    body: [
      field("Subject", subject),
      field(
        "Events",
        text,
        "JSON objects, one on each line. Every subscription sees them, and the archive keeps them.",
      ),
    ],
    submit: async () => {
      const count = await call("publish", { subject: subject.value.trim(), events: split(text.value) });
      toast(`Published ${counted(count, "event")}`);
      forgetSamples();
      done?.();
    },
  });
}
