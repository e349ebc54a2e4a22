import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import * as Limits from "../../../../../src/Limits.ts"
import { listen, openSession, openSse, postStateless, readEvents, replyIn } from "../../../../support/http.ts"
import { startHttp } from "../../../../support/process.ts"
import { makeTools, openSocket, rawPost, tracked } from "../../../../support/site.ts"
import { clock } from "../../../../support/clock.ts"
import { call, eventually, request, textOf } from "../../../../support/wire.ts"

it("on SIGTERM ends the GET stream, finishes the running call and exits with 0", async () => {
  const server = await startHttp()
  const session = await openSession(server.root)
  const standing = readEvents(await session.get())
  const slept = session.ask(call(1, "sleep", { ms: 1500 }))
  await eventually(async () => JSON.parse(textOf(await session.ask(call(2, "gauge")))).peak === 1)
  expect(await server.stop("SIGTERM")).toBe(0)
  expect(textOf(await slept)).toBe("slept")
  await eventually(() => standing.ended)
})

it("stops admitting, ends the listening streams, and finishes the calls of every transport", async () => {
  const { items, running, release } = makeTools()
  const { root, runtime, server } = await listen({ items, limits: { drainTimeout: "1 minute" } })
  const [session, sse, late] = [await openSession(root), await openSse(root), await openSocket(root)]
  const unused = await openSocket(root)
  const bytes = rawPost(call(7, "echo", { text: "a" }))
  late.socket.write(bytes.slice(0, -1))
  const standing = readEvents(await session.get())
  const listening = readEvents(await postStateless(root, request(1, "subscriptions/listen", { notifications: {} })))
  const calls = [postStateless(root, call(1, "hold")).then(replyIn), session.ask(call(1, "hold", {}, tracked))]
  await sse.post(call(1, "hold"))
  await running(3)

  const stopped = runtime.dispose()
  await eventually(() => standing.ended && listening.ended && unused.socket.closed)
  expect(await listening.inbox.reply(1)).toHaveProperty("result")
  late.socket.write(bytes.slice(-1))
  await late.hears("the server is stopping")
  expect(late.text).toMatch(/^HTTP\/1.1 503.*connection: close.*"id":7/s)

  release()
  expect((await Promise.all([...calls, sse.inbox.reply(1)])).map(textOf)).toEqual(Array(3).fill("released"))
  await stopped
  await Effect.runPromise(server.done)
})

it("lets a long reply reach a slow reader", async () => {
  // More than the kernel takes from a socket that nobody reads.
  const bytes = 16_000_000
  const limits = Limits.raised({ maxOutputBytes: bytes + 100 })
  const { root, runtime } = await listen({ items: makeTools().items, limits })
  const standing = readEvents(await (await openSession(root)).get())
  const reader = await openSocket(root)
  reader.socket.once("data", () => reader.socket.pause()).write(rawPost(call(1, "blob", { bytes })))
  await reader.hears("200 OK")
  // The reader gets only two seconds, after a quarter of a second for requests on their way.
  clock.stop()
  const stopped = runtime.dispose()
  await clock.runOut(250)
  await eventually(() => standing.ended)
  reader.socket.resume()
  await eventually(() => reader.text.length > bytes)
  clock.start()
  await stopped
  await eventually(() => reader.socket.closed)
  expect(reader.text.length).toBeGreaterThan(bytes)
})

it("answers and interrupts a call that outlasts drainTimeout", async () => {
  const { items, running, seen } = makeTools()
  const { root, runtime } = await listen({ items, limits: { drainTimeout: 20 } })
  const held = postStateless(root, call(1, "hold"))
  await running(1)
  await runtime.dispose()
  expect((await replyIn(await held)).error).toMatchObject({ message: expect.stringContaining("drainTimeout") })
  expect(seen.interrupted).toBe(1)
})
