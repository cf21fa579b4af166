// The broker's replies, as docs/protocol.md describes them. Only what the page reads is named.

/**
 * @typedef {Record<string, any>} Data A JSON object from an event, a result or a model.
 * @typedef {{owner: string, policy: boolean, admin: boolean, signed_in: boolean}} Identity
 * @typedef {{code: string, message: string, line: number, column: number, help?: string, length?: number}} Problem
 * @typedef {{source: string, terms: string[], then_tests: string[], keys: string[]}} Leaf
 * @typedef {{reason: string, look_back: string, look_ahead: string, index: Leaf[], state: string[],
 *   tried_on_every_event: boolean}} Plan
 * @typedef {{owner: string, name: string, kind: string, tier?: string, sources: string[], topics: string[],
 *   tables: string[], views: string[], models: string[], runs?: string, exists: boolean, plan?: Plan}} Outline
 * @typedef {{statements: Outline[], errors: Problem[], warnings: Problem[]}} Checked
 * @typedef {{work: number, results: number, state: number}} Cost
 * @typedef {{name: string, topic: string, tier: string, query: string, parameters?: Data, delivery: string,
 *   batch_ms?: number, fresh_ms?: number, paused?: string, preparing?: boolean, reset_at?: string,
 *   holding?: {text: string}, cost?: Cost, shared_with?: string[], withheld?: boolean}} Subscription
 * @typedef {{subject: string, time?: string, events: number, rejected: number, clock?: string,
 *   problem?: string, warning?: string, withheld?: boolean}} Source
 * @typedef {{subject?: string, id?: string, time: string, data: Data, failed?: boolean}} Result
 * @typedef {{subject: string, time: string, id?: string, position: number, data: Data, provenance?: Data,
 *   exact: boolean, note?: string, cut: boolean, omitted: number, causes: Trace[]}} Trace
 * @typedef {{test: string, held: boolean | null, seen?: {expression: string, value: unknown}[], tests?: Test[]}} Test
 * @typedef {{note?: string, detail: {name: string, matched: boolean | null, tests: Test[], results?: Data[]}}} Verdict
 * @typedef {{mode: string, delay_ms: number, arrival_rate: number, service_rate: number,
 *   catch_up_ms: number | null, shed: number}} Load
 * @typedef {{shard: number, broker?: string, position: number, lag: number, subscriptions: number,
 *   state_bytes: number}} Shard
 * @typedef {{version: string, nats_version: string, position: number, lag: number, load: Load, problems: string[],
 *   subscriptions: Record<string, number>, paused: number, state_bytes: number, shards: Shard[],
 *   archive: {rows: number, bytes: number}, sources: Source[], withheld?: boolean}} Status
 * @typedef {{name: string, kind: string, type?: string, keys: number, entries: number, used_by: number,
 *   detail?: {text: string, users: string[], parameters?: Data, learnt: {key: unknown[], state: unknown}[]}}} Model
 */

/**
 * What a page is given. All that it starts must end with `signal`.
 * @typedef {{name: string, search: URLSearchParams, signal: AbortSignal, me: Identity}} Visit
 */

export {};
