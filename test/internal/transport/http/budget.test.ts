/** Callers share `limits.memory`. */
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import { expect, test } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import { progress } from "../../../../src/Call.ts"
import { listen, openSession, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { argumentsOf, costly, held, MiB, rows } from "../../../support/large.ts"
import { openSocket, rawPost, tracked } from "../../../support/site.ts"
import { tool } from "../../../support/tools.ts"
import { call, eventually } from "../../../support/wire.ts"

const caller = Effect.map(HttpServerRequest, ({ headers }) => headers["x-caller"] ?? Auth.anonymous)
const limits = { memory: 76 * MiB }
/** It takes about 12 MiB of the 38 that there are for working. */
const worst = costly(140_000)

const serve = async () => {
  const { item, release } = held({})
  const { root, server } = await listen({ items: [item, tool("quick")], caller, limits })
  const send = (name, args, who?) =>
    postStateless(root, call(1, name, args), { headers: who === undefined ? {} : { "x-caller": who } })
  const holds = (running, waiting) =>
    eventually(() => {
      const stats = Effect.runSync(server.stats)
      return stats.running === running && stats.waiting === waiting
    })
  const answered = async (replies) => {
    release()
    return (await Promise.all(replies)).filter(({ status }) => status === 200).length
  }
  return { send, holds, answered }
}

test.each([
  ["a known caller", "greedy"],
  ["the anonymous crowd", undefined]
])("%s that floods costly calls holds up neither a page of text nor another caller", async (_, name) => {
  const { send, holds, answered } = await serve()
  const flood = Array.from({ length: 24 }, () => send("held", worst, name))
  await holds(2, 22)
  expect((await replyIn(await send("quick", argumentsOf(50_000), name))).result).toBeDefined()
  expect((await replyIn(await send("quick", worst, "quiet"))).result).toBeDefined()
  expect(await answered(flood)).toBe(24)
})

test("all callers together work in half of the memory", async () => {
  const { send, holds, answered } = await serve()
  const replies = Array.from({ length: 7 }, (_, index) => send("held", worst, `caller${index}`))
  await holds(3, 4)
  expect(await answered(replies)).toBe(7)
})

test("calls with 20 rows of data use every slot of the server", async () => {
  const { send, holds, answered } = await serve()
  const replies = Array.from({ length: 256 }, () => send("held", rows(20)))
  await holds(256, 0)
  expect(await answered(replies)).toBe(256)
})

test("a modest call passes another caller's costly one, which waits for a third", async () => {
  const { send, holds, answered } = await serve()
  const replies = [send("held", costly(250_000), "ada")]
  await holds(1, 0)
  replies.push(send("held", costly(250_000), "bob"))
  await holds(1, 1)
  expect((await replyIn(await send("quick", rows(200), "cy"))).result).toBeDefined()
  expect(await answered(replies)).toBe(2)
})

test.each([
  [100, 200],
  [101, 431]
])("a request with %i header lines gets %i", async (lines, status) => {
  const peer = await openSocket((await listen({ items: [tool("quick")] })).root)
  const [start, ...rest] = rawPost(call(1, "quick")).split("\r\n")
  const more = Array.from({ length: lines - rest.indexOf("") }, (_, at) => `x-${at}: v`)
  peer.socket.write([start, ...more, ...rest].join("\r\n"))
  expect(await eventually(() => peer.statuses()[0])).toBe(status)
})

test("costly calls whose clients have hung up give way to one that waits", async () => {
  const { item, release } = held({}, progress(1))
  const { root } = await listen({ items: [item, tool("quick")], limits })
  for (const id of [1, 2]) {
    const stream = readEvents(await (await openSession(root)).post(call(id, "held", worst, tracked)))
    await stream.inbox.notice("notifications/progress")
    await stream.close()
  }
  expect((await (await openSession(root)).ask(call(5, "quick", worst))).result).toBeDefined()
  release()
})
