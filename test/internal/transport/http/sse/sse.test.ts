import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { listen, openSession, openSse, post } from "../../../../support/http.ts"
import { makeTools, tracked } from "../../../../support/site.ts"
import { call, cancel, eventually, initialize, request, textOf } from "../../../../support/wire.ts"

const open = async (options = {}) => {
  const tools = makeTools()
  const site = await listen({ items: tools.items, ...options })
  return { ...tools, ...site, sse: await openSse(site.root) }
}
const ping = request(1, "ping")
const form = { "content-type": "application/x-www-form-urlencoded" }

it("gives a JSON POST 202 at once, and its progress and reply on the stream", async () => {
  const { sse, release } = await open()
  const response = await sse.post(call(1, "hold", {}, tracked))
  expect([response.status, await response.text()]).toEqual([202, ""])
  await sse.inbox.notice("notifications/progress")
  release()
  expect(textOf(await sse.inbox.reply(1))).toBe("released")
})

it("gives a POST of another type its reply as well, or nothing once it is cancelled", async () => {
  const { sse, running } = await open()
  expect(await (await post(sse.endpoint, ping, form)).json()).toEqual(await sse.inbox.reply(1))
  const held = post(sse.endpoint, call(2, "hold"), form)
  await running(1)
  await sse.post(cancel(2))
  expect(await (await held).text()).toBe("")
})

it("refuses an id that is still live, since the replies share one stream", async () => {
  const { sse, release } = await open()
  await sse.post(call(1, "hold"))
  await sse.post(ping)
  expect((await sse.inbox.reply(1)).error.code).toBe(-32600)
  release()
  expect(textOf(await sse.inbox.reply(1))).toBe("released")
})

it("carries changes of lists", async () => {
  const { sse, server } = await open({ listChanged: true })
  await sse.post(initialize("2024-11-05"))
  await Effect.runPromise(server.registry.remove("echo"))
  expect(await sse.inbox.notice("notifications/tools/list_changed")).not.toHaveProperty("id")
})

it("ends the session and its calls when the stream is dropped", async () => {
  const { sse, running, seen } = await open()
  await sse.post(call(1, "hold"))
  await sse.close()
  await running(0)
  expect(seen.interrupted).toBe(1)
  expect((await sse.post(ping)).status).toBe(404)
})

it("needs a session of its own kind", async () => {
  const { root, sse } = await open()
  expect((await post(`${root}/message`, ping)).status).toBe(400)
  expect((await post(`${root}/message?sessionId=${(await openSession(root)).id}`, ping)).status).toBe(404)
  const id = new URL(sse.endpoint).searchParams.get("sessionId")
  expect((await post(`${root}/mcp`, ping, { "mcp-session-id": id })).status).toBe(404)
})

it("counts against maxSessions for as long as its stream is open", async () => {
  const { root, sse } = await open({ capacity: { maxSessions: 1 } })
  expect((await fetch(`${root}/sse`)).status).toBe(503)
  await sse.close()
  await eventually(async () => (await post(`${root}/mcp`, initialize())).ok)
})
