import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as TestClock from "effect/testing/TestClock"
import { expect, it } from "vitest"
import { messageReader, writeMessage } from "../../../../src/internal/store/events.ts"
import { captureLogs } from "../../../support/memory.ts"

const read = async (...texts: Array<string>) => {
  const logs = []
  const events = await Effect.runPromise(
    Effect.provide(Effect.forEach(texts, messageReader("here")), captureLogs(logs))
  )
  return { events, logs }
}

const claims = JSON.parse('{"exp":1,"org":{"roles":["a"]},"__proto__":{"admin":true}}')
const post = { type: "post", session: "s", ticket: "t", text: "{}", echo: false }

it.each([
  ...["tools", "resources", "templates", "prompts"].map((shelf) => ({
    type: "changed",
    shelf,
    key: "k",
    guarded: true
  })),
  { type: "updated", uri: "x://1" },
  { type: "updated", uri: "x://1", callers: ["ann"] },
  { type: "cancel", session: "s", id: '"7"' },
  { type: "response", session: "s", id: "1" },
  { type: "response", session: "s", id: "1", text: "\ud800" },
  { type: "ended", session: "s" },
  { type: "appended", session: "s" },
  { type: "subscribed", session: "s" },
  { type: "subscribed", session: "s", added: "x://1" },
  { type: "listening", session: "s", stream: "g" },
  post,
  { ...post, auth: { caller: "ann", scopes: [] } },
  { ...post, auth: { caller: "ann", scopes: ["read"], claims, tenant: { id: 1 } } },
  { type: "posted", ticket: "t" },
  { type: "posted", ticket: "t", verdict: { status: 202 } },
  { type: "posted", ticket: "t", verdict: { status: 403, body: "{}", scopes: ["write"] } },
  { type: "following", node: "n", streams: ["s:p"] },
  { type: "left", node: "n", stream: "s:p" },
  { type: "running", streams: [] },
  { type: "gap" }
])("opens %j whole, with or without an unknown field", async (event) => {
  const texts = [event, { ...event, later: 1 }].map((each) => JSON.stringify({ v: 1, from: "there", event: each }))
  expect(writeMessage("there", event)).toBe(texts[0])
  const { events, logs } = await read(...texts)
  expect([JSON.parse(JSON.stringify(events)), logs]).toEqual([[event, event], []])
})

it("takes null for an absent field, as a program in JavaScript may have given it", async () => {
  const { events } = await read(writeMessage("there", { type: "updated", uri: "x://1", callers: null }))
  expect(events).toEqual([{ type: "updated", uri: "x://1" }])
})

it("passes over its own messages and those of a later release in silence", async () => {
  const later = [
    '{"v":2}',
    '{"v":2,"from":"there","event":{"type":"gap"}}',
    writeMessage("there", { type: "toString" })
  ]
  expect(await read(writeMessage("here", { type: "gap" }), ...later)).toEqual({ events: Array(4).fill(), logs: [] })
})

it.each([
  "",
  "null",
  '{"v":1,"event":{"type":"gap"}}',
  writeMessage("there", null),
  writeMessage("there", { type: "running", streams: "s:p" }),
  writeMessage("there", { ...post, text: 1 }),
  writeMessage("there", { ...post, auth: { caller: "ann", scopes: "admin" } }),
  writeMessage("there", { type: "posted", ticket: "t", verdict: { status: 0 } })
])("drops and logs %j", async (text) => {
  expect(await read(text)).toEqual({
    events: [undefined],
    logs: ["A message from Redis does not decode, and is treated as missing"]
  })
})

it("logs a flood of broken messages in one line", async () => {
  const logs = []
  const flood = Effect.forEach(Array(100).fill("{"), messageReader("here"))
  await Effect.runPromise(Effect.provide(flood, Layer.merge(TestClock.layer(), captureLogs(logs))))
  expect(logs).toHaveLength(1)
})
