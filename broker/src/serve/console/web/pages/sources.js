// The sources, and for one of them the fields and events that this owner may see.

import { forgetSamples, sampleOf } from "../editor/fields.js";
import { call } from "../lib/api.js";
import { fill, h, link, refill } from "../lib/dom.js";
import { clip, count, counted, moment } from "../lib/format.js";
import { every } from "../lib/pace.js";
import { ask, complain } from "../parts/dialogs.js";
import { publishEvents } from "../parts/publish.js";
import { inspect } from "../parts/trace.js";
import {
  badge,
  button,
  card,
  empty,
  failure,
  field,
  heading,
  later,
  linkButton,
  loading,
  meter,
  prose,
  row,
  table,
} from "../parts/ui.js";
import { ResultTable } from "../parts/values.js";

/** @import {Source, Visit} from "../lib/types.js" */

const EVERY_MS = 2000;
const MOST_LISTED = 200;

/** @param {() => unknown} done */
function addSource(done) {
  const subject = h("input", { class: "mono", id: "subject", required: true, placeholder: "sensors.>" });
  const time = h("input", { class: "mono", placeholder: "none" });
  ask({
    title: "Add a source",
    action: "Add",
    body: [
      field("Subject", subject, "It may hold wildcards after its first token."),
      field("Time field", time, "Without one, an event's time is that of its arrival."),
    ],
    submit: () => call("add_source", { subject: subject.value.trim(), time: time.value.trim() || null }).then(done),
  });
}

/** @param {Source} it */
function line({ subject, time, events, rejected, clock, problem, warning, withheld }) {
  const remark = problem ?? warning;
  return row(
    link("sources", subject),
    h("td", {}, h("a", { href: link("sources", subject), tabindex: -1 }, h("code", "t-source", subject))),
    h("td", "number", withheld ? "–" : count(events)),
    h("td", `number ${rejected > 0 ? "bad" : "dim"}`, withheld ? "–" : count(rejected)),
    h("td", {}, time ? h("code", {}, time) : h("span", "dim", "arrival")),
    h("td", "dim", clock && moment(clock)),
    h(
      "td",
      { class: `rest ${problem ? "bad" : "dim"}`, title: remark },
      withheld && badge("you see a part"),
      remark && prose(remark),
    ),
  );
}

/** @param {Visit} visit */
export function sourcesPage(visit) {
  const { signal, me } = visit;
  if (visit.name) return sourcePage(visit);
  const [list, tally] = [h("div", { id: "sources" }, loading()), h("span", "dim")];
  const box = { id: "find", type: "search", placeholder: "Search subjects", "aria-label": "Search" };
  const text = h("input", { ...box, oninput: () => draw() });
  /** @type {Source[]} */
  let sources = [];
  const draw = () => {
    const found = sources.filter((it) => it.subject.toLowerCase().includes(text.value.trim().toLowerCase()));
    fill(tally, found.length > MOST_LISTED && `The first ${MOST_LISTED} of `, counted(found.length, "source"));
    const heads = ["Subject", "#Events", "#Rejected", "Timed by", "Complete up to (UTC)", ""];
    const advice = me.admin
      ? "Publish an event here, or a file with `harken pub SUBJECT=FILE`."
      : "No rule of the policy lets you read one.";
    refill(
      list,
      sources.length > 0
        ? table(heads, found.slice(0, MOST_LISTED).map(line))
        : empty("source", "No sources yet", advice),
    );
  };
  const load = async () => {
    sources = (await call("sources", {}, signal)).sources;
    draw();
  };
  const reload = () => load().catch(complain);
  every(EVERY_MS, signal, load, (error) => fill(list, failure(error)));
  return [
    heading(
      "Sources",
      me.admin && button("Add a source", () => addSource(reload)),
      button("Publish events", () => publishEvents("", reload), { kind: "primary", id: "publish" }),
    ),
    h("section", "card", h("header", {}, text, tally), list),
  ];
}

/** @param {Visit} visit */
function sourcePage({ name, me }) {
  const body = h("div");
  const load = async () => {
    forgetSamples();
    const { events, fields, error } = await sampleOf(name, me);
    if (error) throw error;
    if (events.length === 0)
      return h("section", "card", empty("source", "No events to show", "None that you may see has arrived."));
    const rows = fields.map(({ path, kind, share, values }) =>
      h(
        "tr",
        {},
        h("td", {}, h("code", {}, path)),
        h("td", "dim", kind),
        h("td", {}, h("span", "row", meter(share), h("span", "dim", `${Math.round(share * 100)}%`))),
        h("td", "rest", h("code", "dim", clip(values.join(", "), 200))),
      ),
    );
    const sample = new ResultTable((it) => inspect(it, me, { title: "Event" }));
    sample.add(events, "above");
    return h(
      "div",
      "stack",
      card(
        "Fields seen",
        h("span", "dim", `in ${counted(events.length, "event")}`),
        table(["Field", "Type", "Present", "Commonest values"], rows),
      ),
      card("A sample of events", null, sample.element),
    );
  };
  const draw = () => fill(body, later(load));
  return [
    heading(
      [h("a", { class: "dim", href: link("sources") }, "Sources /"), h("span", {}, name)],
      button("Publish events", () => publishEvents(name, draw)),
      linkButton("Write a query", link("query", "", { text: `from ${name} ` }), "primary"),
    ),
    draw(),
  ];
}
