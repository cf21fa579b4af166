import process from "node:process";
import { connect } from "@nats-io/transport-node";

const { NATS_URL = "127.0.0.1:4222", NATS_USER: user, NATS_PASSWORD: pass } = process.env;
const owner = user ?? "default";
const inboxPrefix = user ? `_INBOX_${user}` : "_INBOX";
const nats = await connect({ servers: NATS_URL, user, pass, inboxPrefix });

/**
 * The broker and JetStream both answer with JSON, and with `error` if they refuse.
 * @type {(subject: string, payload: string) => Promise<any>}
 */
const request = async (subject, payload) => {
  const reply = JSON.parse((await nats.request(subject, payload, { timeout: 30_000 })).string());
  if (reply.error) throw new Error(reply.error.message ?? reply.error.description);
  return reply;
};

/** @type {(verb: string, fields: object) => Promise<any>} */
const call = (verb, fields) => request(`harken.api.${owner}.${verb}`, JSON.stringify(fields));

const query = "from flights where delay > $least select flight, delay";
const { topic } = await call("subscribe", { name: "late", query, parameters: { least: 60 } });
const live = nats.subscribe(topic, { max: 1 });

const flights = [
  { flight: "AA11", delay: 75 },
  { flight: "UA20", delay: 5 },
  { flight: "DL33", delay: 130 },
];
await request("flights", flights.map((flight) => JSON.stringify(flight)).join("\n"));

let last;
for await (const message of live) {
  last = message.headers?.get("Harken-Id");
  console.log("live", message.string());
}

// A reader that has been away goes on from its last id.
let page = await call("read", { name: "late", from: { after: last } });
while (page.results.length === 0) {
  await new Promise((resolve) => setTimeout(resolve, 250));
  page = await call("read", { name: "late", from: { cursor: page.cursor }, seen: page.seen });
}
for (const result of page.results) console.log("stored", JSON.stringify(result.data));

await nats.close();
