/** What takes many seconds by the clock. */
import { expect, it } from "vitest"
import { clock } from "../../../support/clock.ts"
import { listen } from "../../../support/http.ts"
import { makeTools, openSocket, rawPost, send } from "../../../support/site.ts"
import { call, eventually, initialize, toText } from "../../../support/wire.ts"

const open = async (options = {}) => {
  const tools = makeTools()
  const { root } = await listen({ items: tools.items, limits: { drainTimeout: 50 }, ...options })
  return { ...tools, root, peer: await openSocket(root) }
}
const inSession = async (root: string, method: string, body = "") => {
  const { headers } = await send(`${root}/mcp`, { method: "POST", body: toText(initialize()) })
  const session = `mcp-session-id: ${headers["mcp-session-id"]}`
  return `${method} /mcp HTTP/1.1\r\nhost: localhost\r\n${session}\r\ncontent-length: ${body.length}\r\n\r\n${body}`
}

it.each([
  ["HTTP+SSE", () => "GET /sse HTTP/1.1\r\nhost: localhost\r\n\r\n"],
  ["a session's GET", (root) => inSession(root, "GET")],
  ["a session's slow POST", (root) => inSession(root, "POST", toText(call(1, "hold")))],
  ["a slow stateless POST", () => rawPost(call(1, "hold"))]
])("keeps the stream of %s alive with a comment every 15 seconds", async (_, bytes) => {
  const { root, peer, seen } = await open()
  peer.socket.write(await bytes(root))
  await eventually(() => seen.running === 1 || peer.text !== "")
  if (peer.text === "") await clock.advance(15_000)
  await peer.hears("\n\n")
  expect(peer.text).toContain("x-accel-buffering: no")
  for (let beat = 0; beat < 2; beat++) {
    peer.text = ""
    await clock.advance(15_000)
    await eventually(() => peer.text.includes(":\n\n"))
  }
})

it("cuts a connection whose writes have stalled, and frees what it held", async () => {
  const { root, peer } = await open({ capacity: { maxBufferedBytes: 2 * 266_240 } })
  const status = async () => (await send(`${root}/mcp`, { method: "POST", body: toText(initialize()) })).status
  for (const { socket } of [peer, await openSocket(root), await openSocket(root)]) {
    socket.pause().write(rawPost(call(1, "blob", { bytes: 260_000 })).repeat(64))
  }
  await eventually(async () => (await status()) === 503)
  await eventually(async () => {
    await clock.advance(10_000)
    return (await status()) === 200
  })
  expect(peer.text).toBe("")
})
