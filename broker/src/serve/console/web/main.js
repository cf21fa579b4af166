// Gets a session, and then shows the page that the address names.

import { forgetSamples } from "./editor/fields.js";
import { call, hasCode, session } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { kept, keptInTab } from "./lib/kept.js";
import { door, enter } from "./pages/door.js";
import { shell } from "./shell.js";
import { applyTheme } from "./theme.js";

/** @import {Identity} from "./lib/types.js" */

let shown = new AbortController();

/** Takes away all that belongs to the last session. */
function clear() {
  shown.abort();
  shown = new AbortController();
  forgetSamples();
  fill(document.body, h("div", "loading"));
  return shown.signal;
}

function forgetDrafts() {
  for (const it of ["draft", "earlier"]) keptInTab.set(it, null);
}

/** @param {Identity} me */
function begin(me) {
  const signal = clear();
  // The next user of this tab must not find another's draft.
  if (keptInTab.get("owner") !== me.owner) forgetDrafts();
  keptInTab.set("owner", me.owner);
  session.addEventListener("ended", start, { signal });
  // Another tab has signed in or out, and this one shares its session.
  addEventListener("storage", ({ key }) => key === "key" && start(), { signal });
  const leave = async () => {
    await call("leave").catch(() => {});
    forgetDrafts();
    kept.set("key", null);
    history.replaceState(null, "", location.pathname);
    start();
  };
  fill(document.body, shell(me, signal, { leave, begin }));
}

async function start() {
  const signal = clear();
  const open = () => enter(kept.get("owner") ?? "default");
  try {
    const known = kept.get("key") ? call("whoami") : open();
    const me = await known.catch((error) => (hasCode(error, "no_session") ? open() : Promise.reject(error)));
    if (!signal.aborted) begin(me);
  } catch (error) {
    if (!signal.aborted) fill(document.body, door(error, begin, start));
    document.querySelector("input")?.focus();
  }
}

applyTheme();
start();
