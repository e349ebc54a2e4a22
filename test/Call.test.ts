import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { describe, expect, it } from "vitest"
import * as Call from "../src/Call.ts"
import * as Resource from "../src/Resource.ts"
import { eras, open, running, valueOf } from "./support/peer.ts"

const levelKey = "io.modelcontextprotocol/logLevel"
const threeLevels = Effect.forEach(["debug", "info", "error"], (level) => Call.log(level, level))
const circular = {}
circular.self = circular

describe.each(eras)("Call.log in %s", (revision) => {
  const logsOf = async (effect, level, options = { logging: true }) => {
    const peer = await open(revision, { items: [running(effect)], ...options })
    const perRequest = revision === "2026-07-28"
    if (level !== undefined && !perRequest) await peer.request("logging/setLevel", { level })
    const { result } = await peer.request("tools/call", { name: "run", _meta: perRequest ? { [levelKey]: level } : {} })
    expect(result.content).toHaveLength(1)
    return peer.heard("notifications/message")
  }

  it.each([
    ["debug", ["debug", "info", "error"]],
    ["error", ["error"]],
    ["critical", []],
    [undefined, revision === "2026-07-28" ? [] : ["info", "error"]]
  ])("at level %s sends %j", async (level, sent) => {
    expect(await logsOf(threeLevels, level)).toEqual(sent.map((each) => ({ level: each, data: each })))
  })

  it("sends nothing without `logging`", async () => {
    expect(await logsOf(threeLevels, "debug", {})).toEqual([])
  })

  it("names its logger", async () => {
    const log = Call.log("info", { rows: 1 }, { logger: "db" })
    expect(await logsOf(log, "info")).toEqual([{ level: "info", logger: "db", data: { rows: 1 } }])
  })

  it.each([
    ["nothing", undefined, null],
    ["a cycle", circular, "(a log message that is not JSON)"],
    ["a bigint", { id: 1n }, "(a log message that is not JSON)"],
    ["a function", () => {}, "(a log message that is not JSON)"],
    ["more than a frame", "x".repeat(300_000), "(a log message past maxMessageBytes)"]
  ])("lets the call succeed with %s for data", async (_, given, data) => {
    expect(await logsOf(Call.log("info", given), "info")).toEqual([{ level: "info", data }])
  })

  it("sends nothing after the reply", async () => {
    let kept
    const peer = await open(revision, {
      logging: true,
      items: [running(Effect.map(Call.Call, (c) => void (kept = c)))]
    })
    await peer.request("tools/call", { name: "run", _meta: { [levelKey]: "debug" } })
    Effect.runSync(Effect.provideService(threeLevels, Call.Call, kept))
    expect(await peer.heard("notifications/message")).toEqual([])
  })

  it("refuses an unknown level", async () => {
    const peer = await open(revision, { logging: true })
    const { error } = await (revision === "2026-07-28"
      ? peer.request("tools/list", { _meta: { [levelKey]: "loud" } })
      : peer.request("logging/setLevel", { level: "loud" }))
    expect(error).toEqual({ code: -32602, message: expect.stringContaining("emergency") })
  })
})

it("keeps logs and progress off the stream of a listen", async () => {
  const changes = Stream.fromEffect(Effect.andThen(threeLevels, Call.progress(1)))
  const items = [Resource.make("n://a", { name: "a", handler: () => Effect.succeed(""), changes })]
  const peer = await open("2026-07-28", { logging: true, items })
  const _meta = { [levelKey]: "debug", progressToken: 1 }
  peer.start("subscriptions/listen", { notifications: { resourceSubscriptions: ["n://a"] }, _meta })
  await peer.inbox.notice("notifications/subscriptions/acknowledged")
  expect([await peer.heard("notifications/message"), await peer.heard("notifications/progress")]).toEqual([[], []])
})

it.each([
  ["2025-03-26", { elicitation: {}, sampling: { tools: {} } }, ["model"]],
  ["2025-06-18", { elicitation: { form: {}, url: {} }, roots: {} }, ["form", "roots"]],
  ["2025-11-25", { elicitation: { url: {} }, sampling: { tools: {} } }, ["url", "model", "modelTools"]],
  ["2026-07-28", { elicitation: {}, sampling: null, unknown: {} }, ["form"]]
])("a client of %s with %j can do %j", async (revision, capabilities, expected) => {
  const abilities = Effect.map(Call.Call, ({ can }) => Object.keys(can).filter((key) => can[key]))
  const peer = await open(revision, { items: [running(abilities)] }, { capabilities })
  expect(valueOf(await peer.request("tools/call", { name: "run" }))).toEqual(expected)
})
