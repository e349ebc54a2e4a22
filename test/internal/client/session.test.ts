import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { Session } from "../../../src/internal/client/session.ts"
import { metaKeys } from "../../../src/internal/protocol/revision.ts"
import { limits, scripted, start } from "./script.ts"

const clientInfo = { name: "test", version: "1" }
const sessionOf = Effect.fnUntraced(function* (serve?, revision = "2026-07-28") {
  const script = yield* scripted(serve)
  const session = yield* Session.open(script.connection, { revision, clientInfo, capabilities: {}, logLevel: "info" })
  return { ...script, session }
})
/** The tag of the failure, or else "passed". */
const verdictOf = (effect) => Effect.match(effect, { onSuccess: () => "passed", onFailure: ({ _tag }) => _tag })

describe("a handshake", () => {
  it.effect.each([
    [{}, []],
    [{ logging: {} }, ["logging/setLevel"]]
  ])("takes the revision of a server with the capabilities %j", ([capabilities, more]) =>
    Effect.gen(function* () {
      const result = { protocolVersion: "2024-11-05", capabilities }
      const { session, sent } = yield* sessionOf(() => result, "2025-11-25")
      expect(session).toMatchObject({ revision: "2024-11-05", handshake: result })
      expect(sent.map(({ method }) => method)).toEqual(["initialize", "notifications/initialized", ...more])
    })
  )

  it.effect.each(["2023-01-01", "2026-07-28", undefined])("fails on the revision %s", (protocolVersion) =>
    Effect.gen(function* () {
      expect(yield* verdictOf(sessionOf(() => ({ protocolVersion }), "2025-11-25"))).toBe("BadReply")
    })
  )
})

describe("rounds", () => {
  const question = { method: "roots/list" }
  const asking = (inputRequests, requestState?) => ({ resultType: "input_required", inputRequests, requestState })
  const onRequest = ({ key }) => Effect.succeed({ key })

  it.effect("can be driven by the caller", () =>
    Effect.gen(function* () {
      const { session, sent } = yield* sessionOf(() => asking({ a: question }, "s"))
      const _meta = { [metaKeys.capabilities]: { roots: {} } }
      expect(yield* session.round("a", { _meta })).toEqual(asking({ a: question }, "s"))
      expect(sent).toMatchObject([{ params: { _meta: { ..._meta, [metaKeys.version]: "2026-07-28" } } }])
    })
  )

  it.effect("carry only the last round's answers and state", () =>
    Effect.gen(function* () {
      const results = [asking({ a: question }), asking(undefined, "s"), { done: true }]
      const { session, sent } = yield* sessionOf(() => results.shift())
      expect(yield* session.request("a", {}, { onRequest })).toEqual({ done: true })
      expect(sent.map(({ params: { _meta, ...rest } }) => rest)).toEqual([
        {},
        { inputResponses: { a: { key: "a" } } },
        { requestState: "s" }
      ])
    })
  )

  it.effect.each([
    [[asking({ a: question, b: question })], "passed"],
    [[asking({ a: question, b: question, c: question })], "BadReply"],
    [Array(limits.maxRounds).fill(asking({})), "BadReply"],
    [[asking([])], "BadReply"],
    [[asking({ a: null })], "BadReply"]
  ])("are bounded and checked: %j", ([script, verdict]) =>
    Effect.gen(function* () {
      const { session } = yield* sessionOf(({ id }) => script[id - 1] ?? {})
      expect(yield* verdictOf(session.request("a", {}, { onRequest }))).toBe(verdict)
    })
  )
})

describe("a list", () => {
  const pagesOf = (count: number) =>
    Array.from({ length: count }, (_, at) => ({ tools: [{ at }], nextCursor: at + 1 < count ? "" : null }))
  const pageOf = (bytes: number) => ({ tools: [{ a: "x".repeat(bytes - '[{"a":""}]'.length) }], nextCursor: "c" })

  it.effect("joins its pages, up to the bound", () =>
    Effect.gen(function* () {
      const { session } = yield* sessionOf(({ id }) => pagesOf(limits.maxListPages)[id - 1])
      expect((yield* session.list("tools")).items).toEqual([{ at: 0 }, { at: 1 }, { at: 2 }])
    })
  )

  it.effect.each([
    ["the same cursor", () => ({ tools: [{ at: 0 }], nextCursor: "next" })],
    ["a new cursor each time", ({ id }) => ({ tools: [{ at: 0 }], nextCursor: `at ${id}` })],
    ["empty pages", ({ id }) => ({ tools: id === 1 ? [{ at: 0 }] : [], nextCursor: "next" })]
  ])("ends where it would go on for ever with %s", ([, pageFor]) =>
    Effect.gen(function* () {
      const { session } = yield* sessionOf(pageFor)
      expect((yield* session.list("tools")).items).toEqual([{ at: 0 }])
    })
  )

  it.effect("ends at an empty cursor before 2026-07-28", () =>
    Effect.gen(function* () {
      const { session } = yield* sessionOf(() => ({ protocolVersion: "2025-11-25", ...pagesOf(2)[0] }), "2025-11-25")
      expect((yield* session.list("tools")).items).toEqual([{ at: 0 }])
    })
  )

  it.effect.each([
    ["too many pages", pagesOf(limits.maxListPages + 1), "BadReply"],
    ["just enough bytes", [pageOf(limits.maxListBytes - 2), { tools: [] }], "passed"],
    ["too many bytes", [pageOf(limits.maxListBytes - 1), { tools: [] }], "BadReply"],
    ["no items", [{}], "BadReply"],
    ["an item that is no object", [{ tools: [null] }], "BadReply"]
  ])("is judged when it has %s", ([, pages, verdict]) =>
    Effect.gen(function* () {
      const { session } = yield* sessionOf(({ id }) => pages[id - 1])
      expect(yield* verdictOf(session.list("tools"))).toBe(verdict)
    })
  )
})

describe("a subscription", () => {
  const _meta = { [metaKeys.subscription]: 1 }
  const acknowledgement = { method: "notifications/subscriptions/acknowledged", params: { _meta, notifications: {} } }
  const cancel = { method: "notifications/cancelled", params: { requestId: 1 } }

  it.effect.each([{ id: 1, result: {} }, cancel])("opens when it is acknowledged, and ends with %j", (ending) =>
    Effect.gen(function* () {
      const { session, say, notifications } = yield* sessionOf()
      const opening = yield* start(session.subscribe({}))
      say(acknowledgement)
      const { acknowledged, ended } = yield* Fiber.join(opening)
      say({ method: "changed", params: { _meta } })
      say(ending)
      yield* ended
      expect([acknowledged, notifications]).toEqual([{ notifications: {} }, [{ method: "changed", params: { _meta } }]])
    })
  )

  it.effect("is cancelled when its scope closes", () =>
    Effect.gen(function* () {
      const { session, say, sent } = yield* sessionOf()
      const listening = yield* start(Effect.scoped(session.listen()))
      say(acknowledgement)
      yield* Fiber.join(listening)
      expect(sent[1]).toMatchObject(cancel)
    })
  )

  it.effect("is cancelled when the wait for its acknowledgement is interrupted", () =>
    Effect.gen(function* () {
      const { session, sent } = yield* sessionOf()
      yield* Fiber.interrupt(yield* start(session.listen()))
      expect(sent[1]).toMatchObject(cancel)
    })
  )

  it.effect("fails if it is never acknowledged", () =>
    Effect.gen(function* () {
      const { session } = yield* sessionOf(() => ({}))
      expect(yield* verdictOf(session.listen())).toBe("BadReply")
    })
  )
})
