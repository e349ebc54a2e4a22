/** An item's own limits: what it may ask for, and what it then takes and gives. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { describe, expect, onTestFinished, test, vi } from "vitest"
import * as Ask from "../../../../src/Ask.ts"
import { Call, log } from "../../../../src/Call.ts"
import { codes } from "../../../../src/Errors.ts"
import * as Limits from "../../../../src/Limits.ts"
import * as Prompt from "../../../../src/Prompt.ts"
import * as Resource from "../../../../src/Resource.ts"
import { argumentsOf, large, largeItems, MiB, sized } from "../../../support/large.ts"
import { eras, open } from "../../../support/peer.ts"
import { serve, setupError, tool } from "../../../support/tools.ts"
import { call, request, textOf } from "../../../support/wire.ts"

const bound = Call.use(({ maxOutputBytes }) => Effect.succeed(String(maxOutputBytes)))
const tooLong = { code: codes.InputLimit, message: "The message exceeds maxMessageBytes (266240)" }
const tooMany = (value) => ({ code: codes.ArgumentLimit, message: `The arguments exceed maxInputBytes (${value})` })
const sourceOf = (limits) => {
  const source = { _tag: "Source", name: "stock", offers: ["tools"], changes: true, limits }
  return Object.assign(source, { open: (place) => Effect.sync(() => void (source.place = place)) })
}

describe.each(eras)("in %s", (revision) => {
  const start = (items, more = {}) => serve({ items, ...more }, { revision })

  test("each tool is held to exactly its own bounds, raised or lowered", async () => {
    const low = sized("low", { maxInputBytes: 100, maxOutputBytes: 200 })
    const peer = await start([...largeItems, low])
    for (const [name, bytes] of [
      ["upload", large.upload],
      ["plain", 262_144],
      ["query", 262_144],
      ["low", 100]
    ]) {
      expect((await peer.call(name, argumentsOf(bytes))).result, name).toBeDefined()
      expect((await peer.call(name, argumentsOf(bytes + 1))).error, name).toEqual(tooMany(bytes))
    }
    for (const [name, bytes] of [
      ["query", large.query],
      ["plain", 262_144],
      ["upload", 262_144],
      ["low", 200]
    ]) {
      expect((await peer.call(name, { bytes })).result, name).toBeDefined()
      expect((await peer.call(name, { bytes: bytes + 1 })).error.message).toContain(`maxOutputBytes (${bytes})`)
    }
    expect(peer.logs[0]).toContain("Limits.raised({ maxOutputBytes }) as the item's limits")
    expect((await peer.call("image")).result.content[0].data).toHaveLength(1_333_336)
  })

  test("a long frame for anything else is refused as on any server, and is never parsed", async () => {
    const peer = await start(largeItems)
    const parse = vi.spyOn(JSON, "parse")
    onTestFinished(() => parse.mockRestore())
    for (const bytes of [500_000, 3 * MiB]) {
      for (const name of ["plain", "query", "unknown"]) {
        expect((await peer.call(name, argumentsOf(bytes))).error).toEqual(tooLong)
      }
    }
    const pad = argumentsOf(500_000)
    expect((await peer.ask(request(1, "prompts/get", { name: "upload", arguments: pad }))).error).toEqual(tooLong)
    expect((await peer.ask(call(2, "plain", { name: "upload", ...pad }))).error).toEqual(tooLong)
    peer.send(JSON.stringify(call(3, "upload", pad)).replace(/}}$/, ',"n\\u0061me":"plain"}}'))
    expect((await peer.inbox.reply(3)).error).toEqual(tooLong)
    for (const bytes of [MiB, 3 * MiB]) {
      expect((await peer.call("upload", argumentsOf(bytes))).error).toEqual(tooMany(large.upload))
    }
    expect(parse.mock.calls.filter(([text]) => text.length > 266_240)).toHaveLength(0)
  })

  test("prompts, resources and templates have them too, and Call tells each its own", async () => {
    const limits = Limits.raised({ maxInputBytes: MiB, maxOutputBytes: MiB })
    const handler = () => Effect.map(bound, (text) => text.padEnd(Number(text) - 1000))
    const peer = await open(revision, {
      items: [
        Prompt.make("long", { limits, input: Schema.Struct({ pad: Schema.String }), handler }),
        Resource.make("big://plain", { name: "plain", handler }),
        Resource.make("big://hidden", {
          name: "hidden",
          limits: { maxOutputBytes: 2000 },
          visible: Effect.succeed(false),
          handler
        }),
        Resource.make("big://low", {
          name: "low",
          limits: { maxOutputBytes: 2000 },
          visible: Effect.succeed(true),
          handler
        }),
        Resource.make("fixed://big", { name: "fixed", limits, handler }),
        Resource.template("big://{id}", { name: "any", limits, handler })
      ]
    })
    const got = await peer.request("prompts/get", { name: "long", arguments: argumentsOf(MiB) })
    expect(Number(got.result.messages[0].content.text)).toBe(MiB)
    const read = async (uri) => Number((await peer.request("resources/read", { uri })).result.contents[0].text)
    const uris = ["big://plain", "big://hidden", "big://low", "fixed://big", "big://7"]
    expect(await Promise.all(uris.map(read))).toEqual([262_144, MiB, 2000, MiB, MiB])
  })

  test("the limits of a hidden tool do not give it away", async () => {
    let shown = false
    const visible = Effect.sync(() => shown)
    const peer = await start([
      tool("high", { visible, limits: Limits.raised({ maxInputBytes: MiB }) }),
      tool("low", { visible, limits: { maxInputBytes: 100 } })
    ])
    for (const bytes of [200, 263_000, 500_000, MiB + 1, 2 * MiB]) {
      const errorOf = async (name) =>
        JSON.stringify((await peer.call(name, argumentsOf(bytes))).error).replace(name, "")
      expect([await errorOf("high"), await errorOf("low")]).toEqual(Array(2).fill(await errorOf("absent")))
    }
    shown = true
    expect(textOf(await peer.call("high", argumentsOf(MiB)))).toBe("ok")
    expect((await peer.call("low", argumentsOf(101))).error).toEqual(tooMany(100))
  })

  test("lists and asks keep the server's bounds", async () => {
    const message = "x".repeat(300_000)
    const asks = tool("asks", {
      limits: Limits.raised({ maxOutputBytes: MiB }),
      handler: () => Effect.as(Ask.form("q", { message, schema: Schema.Struct({ ok: Schema.Boolean }) }), "asked")
    })
    const wordy = ["a", "b"].map((name) => tool(name, { description: "x".repeat(200_000) }))
    const peer = await open(revision, { items: [asks, ...wordy] })
    expect((await peer.request("tools/list")).result.nextCursor).toBeDefined()
    expect((await peer.request("tools/call", { name: "asks" })).error.code).toBe(codes.OutputLimit)
  })
})

test("log messages and batches keep the server's bounds", async () => {
  const logs = tool("logs", {
    limits: Limits.raised({ maxOutputBytes: MiB }),
    handler: () => Effect.as(log("error", "x".repeat(300_000)), "ok")
  })
  const peer = await serve(
    { items: [...largeItems, logs], logging: true, limits: { maxBatchSize: 2 } },
    { revision: "2025-03-26" }
  )
  await peer.call("logs")
  expect((await peer.inbox.notice("notifications/message")).params.data).toContain("past maxMessageBytes")
  peer.send([call(1, "query", { bytes: MiB })])
  expect((await peer.inbox.take(Array.isArray))[0].error.message).toContain("maxMessageBytes (266240)")
  peer.send([call(2, "upload", argumentsOf(500_000))])
  expect((await peer.inbox.reply(null)).error).toEqual(tooLong)
})

describe("at registration", () => {
  test.each([
    [
      { maxOutputBytes: 262_145 },
      "big.limits.maxOutputBytes is above its ceiling of 262144; to go higher, use Limits.raised"
    ],
    [{ maxInputBytes: -1 }, "big.limits.maxInputBytes must be a positive whole number"],
    [Limits.raised({ maxDepth: 3 }), "big.limits.maxDepth is not one of maxInputBytes, maxOutputBytes"],
    [Limits.raised({ maxInputBytes: 500 * MiB }), "big.limits.maxInputBytes must be at most"]
  ])("%j is refused", async (limits, message) => {
    expect((await setupError({ items: [tool("big", { limits })] })).message).toContain(message)
  })

  test("lowering a raised server's bound needs no Limits.raised", async () => {
    const items = [tool("less", { limits: { maxOutputBytes: MiB }, handler: () => bound })]
    const peer = await serve({ items, limits: Limits.raised({ maxOutputBytes: 2 * MiB }) })
    expect(textOf(await peer.call("less"))).toBe(String(MiB))
  })

  test("a later item may be as large as the largest at the start, and no larger", async () => {
    const peer = await serve({ items: largeItems, listChanged: true })
    const register = (limits) => peer.server.registry.register(sized("late", Limits.raised(limits)))
    const error = await Effect.runPromise(Effect.flip(register({ maxInputBytes: large.upload + 1 })))
    expect(error.message).toContain(
      `late.limits.maxInputBytes is above ${large.upload}, the most that the server made room for`
    )
    await Effect.runPromise(register({ maxInputBytes: large.upload, maxOutputBytes: large.query }))
    expect((await peer.call("late", argumentsOf(large.upload))).result).toBeDefined()
  })

  test("a source makes room for the items that it yields later", async () => {
    const source = sourceOf(Limits.raised({ maxOutputBytes: 4 * MiB }))
    const peer = await serve({ items: [source], listChanged: true })
    const items = [4 * MiB, 4 * MiB + 1].map((bytes, index) =>
      sized(`t${index}`, Limits.raised({ maxOutputBytes: bytes }))
    )
    const objections = await Effect.runPromise(source.place.replace(items))
    expect(objections.map(({ field }) => field)).toEqual(["t1.limits.maxOutputBytes"])
    expect((await peer.call("t0", { bytes: 4 * MiB })).result).toBeDefined()
    const late = peer.server.registry.register(sourceOf(Limits.raised({ maxOutputBytes: 5 * MiB })))
    expect((await Effect.runPromise(Effect.flip(late))).field).toBe("stock.limits.maxOutputBytes")
  })
})
