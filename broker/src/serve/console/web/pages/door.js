// What is shown while there is no session: the sign-in, or why there can be none.

import { call, hasCode } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { kept } from "../lib/kept.js";
import { button, failure, field } from "../parts/ui.js";

/** @import {Identity} from "../lib/types.js" */

/**
 * @param {string} name
 * @param {string} [password]
 * @returns {Promise<Identity>}
 */
export async function enter(name, password) {
  const { key, ...me } = await call("enter", { name, password });
  kept.set("key", key);
  kept.set("owner", me.signed_in ? null : name);
  return me;
}

/** @param {(me: Identity) => void} begin */
function signIn(begin) {
  const name = h("input", { id: "name", autocomplete: "username", autocapitalize: "off", required: true });
  const password = h("input", { id: "password", type: "password", autocomplete: "current-password", required: true });
  const problem = h("div");
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    enter(name.value.trim(), password.value).then(begin, (error) => {
      fill(problem, failure(error));
      password.select();
    });
  };
  return h(
    "form",
    { class: "stack", onsubmit },
    h("h1", {}, "Sign in"),
    h("p", "dim", "With your NATS login. You will see what the policy lets you see."),
    field("Name", name),
    field("Password", password),
    problem,
    h("button", { type: "submit", class: "button primary" }, "Sign in"),
  );
}

/**
 * @param {unknown} error Why there is no session.
 * @param {(me: Identity) => void} begin
 * @param {() => unknown} retry
 */
export function door(error, begin, retry) {
  document.title = "harken";
  const locked = () => [
    h("h1", {}, "The console is locked"),
    h("p", {}, "A policy is in force, but NATS asks for no login. Anyone could claim any name, so nobody is let in."),
    h("p", "dim", "With the broker's own server, an admin of the policy can make the first login:"),
    h("pre", "code", "harken user add ADMIN --owner ADMIN"),
  ];
  const other = () => (hasCode(error, "locked") ? locked() : [h("h1", {}, "The console cannot start"), failure(error)]);
  const body = hasCode(error, "sign_in") ? signIn(begin) : h("div", "stack", other(), button("Try again", retry));
  const brand = h("p", "brand", h("img", { src: "icon.svg", alt: "" }), "harken");
  return h("main", "door", brand, h("section", "card pad", body));
}
