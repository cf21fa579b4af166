// Input that could not be used, newest first.

import { call } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, clip, counted, moment } from "../lib/format.js";
import { bind } from "../lib/keys.js";
import { drawer } from "../parts/dialogs.js";
import { button, card, empty, facts, heading, later, notice, prose, row, table } from "../parts/ui.js";

/** @import {Visit} from "../lib/types.js" */
/** @typedef {{subject: string, time: string, reason: string, text: string, bytes: number}} Reject */

/** @param {Reject} it */
function line(it) {
  const open = () =>
    drawer("Rejected input", () => [
      notice(it.reason, "bad"),
      facts([
        ["Subject", h("code", {}, it.subject)],
        ["Arrived", `${moment(it.time)} UTC`],
        ["Size", bytes(it.bytes)],
      ]),
      h("pre", "code", it.text),
    ]);
  return row(
    open,
    h("td", "dim", moment(it.time)),
    h("td", {}, h("code", "t-source", it.subject)),
    h("td", "wide", prose(it.reason)),
    h("td", "rest", h("code", "dim", clip(it.text, 200))),
  );
}

/** @param {Visit} visit */
export function rejectsPage({ signal, me }) {
  if (!me.admin) {
    const advice = "Rejected input is whole and unmasked, so the policy shows it only to admins.";
    return [heading("Rejected input"), h("section", "card", empty("lock", "For admins", advice))];
  }
  const [list, tools] = [h("div", { id: "rejects" }), h("span", "row")];
  /** @param {number | null} from */
  const show = (from) => {
    const load = async () => {
      /** @type {{rejects: Reject[], total: number, next: number | null}} */
      const { rejects, total, next } = await call("rejects", { from }, signal);
      fill(
        tools,
        h("span", "dim", `${counted(total, "reject")} kept`),
        next !== null && button("Older", () => show(next)),
      );
      if (rejects.length > 0) return table(["Arrived (UTC)", "Subject", "Reason", "Input"], rejects.map(line));
      return empty(
        "yes",
        "Nothing has been rejected",
        "Input that cannot be read, or comes too late, is kept here with the reason.",
      );
    };
    fill(list, later(load));
  };
  show(null);
  bind(signal, "r", "Show the newest rejects", () => show(null));
  return [
    heading(
      "Rejected input",
      button("Newest", () => show(null), { shortcut: "r" }),
    ),
    card("Newest first", tools, list),
  ];
}
