/** The budget that callers share for calls whose JSON takes much memory when parsed. */
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import { expect, test } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import { progress } from "../../../../src/Call.ts"
import { listen, openSession, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { argumentsOf, costly, held, rows } from "../../../support/large.ts"
import { tracked } from "../../../support/site.ts"
import { tool } from "../../../support/tools.ts"
import { call, eventually } from "../../../support/wire.ts"

const caller = Effect.map(HttpServerRequest, ({ headers }) => headers["x-caller"] ?? Auth.anonymous)
const worst = costly(262_144)

const serve = async () => {
  const { item, release } = held({})
  const { root, server } = await listen({ items: [item, tool("quick")], caller })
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
  // Without the budget, 8 would run and 15 wait.
  ["a known caller", "greedy", 1, 24],
  // Without the budget, 31 would run and none wait.
  ["the anonymous crowd", undefined, 4, 32]
])("%s that floods costly calls holds up neither text nor another caller", async (_, name, running, waiting) => {
  const { send, holds, answered } = await serve()
  const flood = Array.from({ length: running + waiting }, () => send("held", worst, name))
  await holds(running, waiting)
  expect((await send("held", worst, name)).status).toBe(503)
  expect((await replyIn(await send("quick", argumentsOf(250_000), name))).result).toBeDefined()
  expect((await replyIn(await send("quick", worst, "quiet"))).result).toBeDefined()
  expect(await answered(flood)).toBe(running + waiting)
})

test("all callers together run costly calls up to 128 MiB", async () => {
  const { send, holds, answered } = await serve()
  const replies = Array.from({ length: 7 }, (_, index) => send("held", worst, `caller${index}`))
  await holds(5, 2)
  expect(await answered(replies)).toBe(7)
})

test("calls with 200 rows of data use every slot of the server", async () => {
  const { send, holds, answered } = await serve()
  const replies = Array.from({ length: 256 }, () => send("held", rows(200)))
  await holds(256, 0)
  expect(await answered(replies)).toBe(256)
})

test("costly calls whose clients have hung up give way to one that waits", async () => {
  const { item, release } = held({}, progress(1))
  const { root } = await listen({ items: [item, tool("quick")] })
  for (const id of [1, 2, 3, 4]) {
    const stream = readEvents(await (await openSession(root)).post(call(id, "held", worst, tracked)))
    await stream.inbox.notice("notifications/progress")
    await stream.close()
  }
  expect((await (await openSession(root)).ask(call(5, "quick", rows(1000)))).result).toBeDefined()
  release()
})
