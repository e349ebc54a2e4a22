/** An HTTP server in this process, and requests to any server as a client makes them. */
import * as Effect from "effect/Effect"
import * as HttpServer from "effect/http/HttpServer"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import { onTestFinished } from "vitest"
import * as Http from "../../src/Http.ts"
import * as Server from "../../src/Server.ts"
import { captureLogs } from "./memory.ts"
import { eventually, Inbox, initialize, stateless, toText } from "./wire.ts"

/** Listens on a free loopback port until the test ends. */
export const listen = async (options, services = Layer.empty) => {
  const logs: Array<string> = []
  const layer = Layer.provideMerge(Http.run({ ...options, port: 0 }), Layer.merge(services, captureLogs(logs)))
  const runtime = ManagedRuntime.make(layer)
  onTestFinished(() => runtime.dispose())
  const [server, http] = await runtime.runPromise(Effect.all([Server.Server, HttpServer.HttpServer]))
  return { root: HttpServer.formatAddress(http.address), server, runtime, logs }
}

const json = { "content-type": "application/json", accept: "application/json, text/event-stream" }

export const post = (url: string, message, headers = {}, init = {}) =>
  fetch(url, { method: "POST", body: toText(message), headers: { ...json, ...headers }, ...init })

/** The headers that mirror a stateless request. */
export const mirrorsOf = ({ method, params }) => ({
  "mcp-protocol-version": "2026-07-28",
  "mcp-method": method,
  ...((params?.name ?? params?.uri) !== undefined && { "mcp-name": params.name ?? params.uri })
})

export const postStateless = (root: string, message, { capabilities = {}, headers = {}, ...init } = {}) =>
  post(`${root}/mcp`, stateless(message, capabilities), { ...mirrorsOf(message), ...headers }, init)

/** Reads an event stream as it comes. `events` has every event, and `inbox` the messages among them. */
export const readEvents = (response: Response) => {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader()
  const stream = { text: "", events: [], inbox: new Inbox(), ended: false, close: () => reader.cancel() }
  const pump = async () => {
    let partial = ""
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      stream.text += chunk.value
      const blocks = (partial + chunk.value).split("\n\n")
      partial = blocks.pop()
      for (const block of blocks.filter((each) => !each.startsWith(":"))) {
        const event = Object.fromEntries(block.split("\n").map((line) => /^(\w+): ?(.*)$/s.exec(line).slice(1)))
        stream.events.push(event)
        if (event.event === "message") stream.inbox.add(event.data)
      }
    }
  }
  void pump()
    .catch(() => {})
    .then(() => (stream.ended = true))
  return stream
}

/** The reply in a response, whether it came as JSON or at the end of a stream. */
export const replyIn = async (response: Response) =>
  response.headers.get("content-type") === "text/event-stream"
    ? readEvents(response).inbox.take((message) => message.method === undefined)
    : response.json()

/** Opens a session of Streamable HTTP. */
export const openSession = async (root: string, { revision = "2025-11-25", capabilities = {}, headers = {} } = {}) => {
  const url = `${root}/mcp`
  const opened = await post(url, initialize(revision, capabilities), headers)
  const id = opened.headers.get("mcp-session-id")
  const own = { ...headers, "mcp-session-id": id, "mcp-protocol-version": revision }
  return {
    id,
    headers: own,
    handshake: await opened.json(),
    post: (message, init = {}) => post(url, message, own, init),
    ask: async (message) => replyIn(await post(url, message, own)),
    get: (more = {}) => fetch(url, { headers: { ...own, accept: "text/event-stream", ...more } }),
    end: () => fetch(url, { method: "DELETE", headers: own })
  }
}

/** Opens a session of HTTP+SSE, with no handshake yet. */
export const openSse = async (root: string, headers = {}) => {
  const stream = readEvents(await fetch(`${root}/sse`, { headers }))
  const { data } = await eventually(() => stream.events.find(({ event }) => event === "endpoint"))
  const endpoint = new URL(data, root).href
  return Object.assign(stream, { endpoint, post: (message) => post(endpoint, message, headers) })
}
