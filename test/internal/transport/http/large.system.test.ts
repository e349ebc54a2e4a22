/** Items with raised limits over HTTP. */
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import { expect, test } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import { progress } from "../../../../src/Call.ts"
import * as Redis from "../../../../src/Redis.ts"
import { listen, openSession, openSse, post, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { argumentsOf, held, large, largeItems, MiB } from "../../../support/large.ts"
import { at, describeRedis, ownRedis } from "../../../support/redis.ts"
import { tracked } from "../../../support/site.ts"
import { call, initialize, textOf } from "../../../support/wire.ts"

const caller = Effect.map(HttpServerRequest, ({ headers }) => headers["x-caller"] ?? Auth.anonymous)
const from = (name?) => ({ headers: name === undefined ? {} : { "x-caller": name } })

const overSse = async (root, postRoot = root) => {
  const sse = await openSse(root)
  const ask = async (message) => {
    await post(sse.endpoint.replace(root, postRoot), message)
    return sse.inbox.reply(message.id)
  }
  await ask(initialize("2024-11-05"))
  return ask
}

const tryAll = async (ask) => {
  expect(textOf(await ask(call(1, "query", { bytes: large.query }))).length).toBeGreaterThan(2_000_000)
  expect((await ask(call(2, "image"))).result.content[0].data).toHaveLength(1_333_336)
  expect((await ask(call(3, "upload", argumentsOf(large.upload)))).result).toBeDefined()
  expect((await ask(call(4, "upload", argumentsOf(large.upload + 1)))).error.message).toContain(
    "maxInputBytes (819200)"
  )
  expect((await ask(call(5, "plain", { bytes: 262_145 }))).error.message).toContain("maxOutputBytes (262144)")
  for (const bytes of [600_000, 3 * MiB]) {
    expect((await ask(call(bytes, "plain", argumentsOf(bytes)))).error.message).toContain("maxMessageBytes (266240)")
  }
}

/** Drops a call with a large result, and resumes it at `other`. */
const resumeAt = async (start) => {
  const { item, release } = held({ maxOutputBytes: large.query }, progress(1))
  const [node, other = node] = await start({ items: [item] })
  const session = await openSession(node.root)
  const stream = readEvents(await session.post(call(1, "held", { bytes: large.query }, tracked)))
  await stream.inbox.notice("notifications/progress")
  await stream.close()
  release()
  const resumed = readEvents(await at(other, session).get({ "last-event-id": stream.events.at(-1).id }))
  return textOf(await resumed.inbox.reply(1))
}

test.each([
  ["a session", async (root) => (await openSession(root)).ask],
  ["stateless calls", (root) => async (message) => replyIn(await postStateless(root, message))],
  ["HTTP+SSE", overSse]
])("each tool keeps its own bounds in %s", async (_, connect) => {
  await tryAll(await connect((await listen({ items: largeItems })).root))
})

test("a large result can be resumed", async () => {
  expect((await resumeAt(async (options) => [await listen(options)])).length).toBeGreaterThan(2_000_000)
})

describeRedis("Large calls over two nodes", () => {
  const twoNodes = async (options) => {
    const { url } = await ownRedis()
    const start = () => listen({ ...options, stateKeys: [new Uint8Array(32)] }, Redis.layer({ url }))
    return [await start(), await start()]
  }

  test("are resumed at the other node", async () => {
    expect((await resumeAt(twoNodes)).length).toBeGreaterThan(2_000_000)
  })

  test("reach the node with an HTTP+SSE stream", async () => {
    const [one, other] = await twoNodes({ items: largeItems })
    await tryAll(await overSse(one.root, other.root))
  })
})

test.each([
  ["a known caller", "greedy"],
  ["the anonymous crowd", undefined]
])("%s that floods a large tool holds up no other caller's large call", async (_, name) => {
  const { item, release } = held({ maxInputBytes: large.upload })
  const { root } = await listen({ items: [item, ...largeItems], caller, limits: { memory: 76 * MiB } })
  const send = (tool, who) => postStateless(root, call(1, tool, argumentsOf(800_000)), from(who))
  const flood = Array.from({ length: 100 }, () => send("held", name))
  expect((await Promise.race(flood)).status).toBe(503)
  expect((await replyIn(await send("upload", "quiet"))).result).toBeDefined()
  release()
  expect(new Set((await Promise.all(flood)).map(({ status }) => status))).toEqual(new Set([200, 503]))
})
