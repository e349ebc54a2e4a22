import * as Effect from "effect/Effect"
import { once } from "node:events"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { describe, expect, it, onTestFinished } from "vitest"
import { Pool } from "../../../../src/internal/limits/pool.ts"
import { maxCookieBytes, maxRedirects } from "../../../../src/internal/client/http/remote.ts"
import { fromRoot, start, startHttp } from "../../../support/process.ts"
import { clock } from "../../../support/clock.ts"
import { eventually } from "../../../support/wire.ts"
import { connected } from "../connected.ts"

const listen = async (handler) => {
  const seen = []
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request
    const received = { method, url, headers, message: method === "POST" ? await json(request) : undefined, response }
    seen.push(received)
    handler(received)
  }).listen(0, "127.0.0.1")
  await once(server, "listening")
  const close = () => server.close().closeAllConnections()
  onTestFinished(close)
  return { url: `http://127.0.0.1:${server.address().port}/mcp`, seen, close }
}

const text = (value: string) => ({ content: [{ type: "text", text: value }] })
const event = (message) => `data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`
const stream = (response) => (response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders(), response)
const reply = ({ message, response }, result, headers = {}) =>
  response
    .writeHead(200, { "content-type": "application/json", ...headers })
    .end(JSON.stringify({ jsonrpc: "2.0", id: message.id, result }))

/** A server with a session. `call` and `get` answer a tool's call and a GET. */
const withSession =
  ({ call = (received) => reply(received, text("ok")), get = ({ response }) => response.writeHead(405).end() } = {}) =>
  (received) => {
    const { method, message, response } = received
    if (method === "GET") return get(received)
    if (message?.method === "server/discover") return response.writeHead(400).end()
    if (message?.method === "tools/call") return call(received)
    if (message?.method !== "initialize") return response.writeHead(202).end()
    return reply(received, { protocolVersion: "2025-06-18", capabilities: {} }, { "mcp-session-id": "s1" })
  }

describe("real servers", () => {
  it.each([
    ["streamableHttp", "mcp", false],
    ["sse", "sse", true]
  ])("speaks to the official everything server over %s", async (transport, path, isContinuous) => {
    const spare = await listen(() => {})
    spare.close()
    const { port } = new URL(spare.url)
    const script = fromRoot("node_modules/@modelcontextprotocol/server-everything/dist/index.js")
    const program = start(["--import", fromRoot("test/fixtures/loopback.mjs"), script, transport], {
      env: { PORT: port }
    })
    program.child.stdout.resume()
    await eventually(() => program.stderr.includes(port))
    const client = await connected({ url: `http://127.0.0.1:${port}/${path}` })
    expect([client.session.revision, client.isContinuous]).toEqual(["2025-11-25", isContinuous])
    const steps = []
    const onProgress = ({ params }) => steps.push(params.progress)
    await client.call("trigger-long-running-operation", { duration: 0.1, steps: 2 }, { onProgress })
    expect(steps).toEqual([1, 2])
    expect(await client.call("echo", { message: "hi" })).toBe("Echo: hi")
  })

  it("speaks 2026-07-28 to our own, which checks every header", async () => {
    const { root } = await startHttp([fromRoot("build/examples/everything.js")])
    const client = await connected({ url: `${root}/mcp` })
    expect(client.session.revision).toBe("2026-07-28")
    const tool = (await client.list()).find(({ inputSchema }) => JSON.stringify(inputSchema).includes("x-mcp-header"))
    const [key] = Object.entries(tool.inputSchema.properties).find(([, property]) => property["x-mcp-header"])
    for (const value of ["plain", " padded ", "世界", "a\r\nb: c", "=?base64?eA==?="]) {
      expect(await client.call(tool.name, { [key]: value })).toBeTypeOf("string")
    }
    await expect(client.call("世界")).rejects.toMatchObject({ _tag: "RpcError", code: -32602 })
  })
})

describe("a session", () => {
  it("is named with its revision on every later request, and deleted at the end", async () => {
    const { url, seen } = await listen(withSession())
    // The client waits only half a second for the GET, and for the DELETE.
    clock.stop()
    const client = await connected({ url, headers: { Authorization: "Bearer k" } })
    await client.call("any")
    await client.close()
    expect(
      seen.map(({ method, message, headers }) => [
        message?.method ?? method,
        headers["mcp-protocol-version"],
        headers["mcp-session-id"]
      ])
    ).toEqual([
      ["server/discover", "2026-07-28", undefined],
      ["initialize", undefined, undefined],
      ...["notifications/initialized", "GET", "tools/call", "DELETE"].map((name) => [name, "2025-06-18", "s1"])
    ])
    expect(seen.every(({ headers }) => headers.authorization === "Bearer k")).toBe(true)
  })

  it("opens the GET stream again from its last event, and learns there that the session is lost", async () => {
    const get = ({ headers, response }) =>
      headers["last-event-id"] === "7"
        ? response.writeHead(404).end()
        : stream(response).end(`id: 7\nretry: 1\n${event({ method: "notifications/tools/list_changed" })}`)
    const forgetful = (received) =>
      received.message?.method === "ping" ? received.response.writeHead(404).end() : withSession({ get })(received)
    const client = await connected(await listen(forgetful))
    expect((await client.ended()).message).toContain("has ended the session")
    expect(client.notifications).toHaveLength(1)
  })

  it("goes on if the server has no route for GET", async () => {
    const client = await connected(await listen(withSession({ get: ({ response }) => response.writeHead(404).end() })))
    expect(await client.call("any")).toBe("ok")
  })

  it("resumes a response that was closed early, and does not send the call again", async () => {
    const calls = []
    const call = ({ message, response }) => (calls.push(message.id), stream(response).end("id: a\nretry: 1\ndata:\n\n"))
    const get = ({ headers, response }) =>
      headers["last-event-id"] === "a"
        ? stream(response).end(event({ id: calls[0], result: text("resumed") }))
        : response.writeHead(405).end()
    expect(await (await connected(await listen(withSession({ call, get })))).call("any")).toBe("resumed")
    expect(calls).toHaveLength(1)
  })

  it("gives a question to the call on whose stream it came, and cancels a call that is interrupted", async () => {
    const call = ({ message, response }) =>
      stream(response).write(event({ id: message.params.name, method: "roots/list" }))
    const { url, seen } = await listen(withSession({ call }))
    const client = await connected({ url })
    const abort = new AbortController()
    for (const name of ["a", "b"]) {
      client.call(name, {}, { signal: abort.signal, onRequest: () => Effect.succeed({ name }) }).catch(() => {})
    }
    const answers = () =>
      seen.filter(({ message }) => message?.result).map(({ message }) => message.id + message.result.name)
    await eventually(() => answers().length === 2)
    expect(new Set(answers())).toEqual(new Set(["aa", "bb"]))
    abort.abort()
    await eventually(() => seen.filter(({ message }) => message?.method === "notifications/cancelled").length === 2)
    await eventually(() => seen.every(({ response }) => response.closed))
  })
})

describe("a bad response costs its call alone", () => {
  const limits = { maxFrameBytes: 100_000 }
  const sized = (id, bytes) => {
    const of = (value) => JSON.stringify({ jsonrpc: "2.0", id, result: text(value) })
    return of("x".repeat(bytes - of("").length))
  }
  const responses = {
    body: (response, id, bytes) => response.end(sized(id, bytes)),
    event: (response, id, bytes) => stream(response).end(`data: ${sized(id, bytes)}\n\n`),
    page: (response) => response.end("<html>"),
    accepted: (response) => response.writeHead(202).end(),
    cut: (response) => stream(response).write("data: {", () => response.destroy()),
    silent: (response) => stream(response).end(),
    other: (response, id) => response.end(sized(id + 1, 200)),
    gateway: (response) => response.writeHead(502).end("Bad gateway"),
    error: (response) => response.writeHead(500).end('{"id":"server-error","error":{"code":7,"message":"No"}}'),
    unfinished: (response, _, bytes) => stream(response).write(`data: ${"x".repeat(bytes)}`)
  }
  const call = ({ message: { id, params }, response }) => responses[params.name](response, id, params.arguments.bytes)

  it.each([
    ["body", "BadReply"],
    ["event", "BadReply"],
    ["page", "BadReply"],
    ["accepted", "BadReply"],
    ["other", "BadReply"],
    ["cut", "Disconnected"],
    ["silent", "Disconnected"],
    ["gateway", "Disconnected"],
    ["error", "RpcError"]
  ])("%s", async (name, _tag) => {
    const client = await connected(await listen(withSession({ call })), { limits })
    await expect(client.call(name, { bytes: 100_001 })).rejects.toMatchObject({ _tag })
    for (const good of ["body", "event"]) expect(await client.call(good, { bytes: 100_000 })).toMatch(/^x+$/)
  })

  it("charges each unfinished frame to the caller of its call, and fails only a call that finds no room", async () => {
    const memory = new Pool(250_000)
    const client = await connected(await listen(withSession({ call })), { limits, budget: { memory, holder: "link" } })
    const abort = new AbortController()
    const held = client.call("unfinished", { bytes: 100_000 }, { lease: memory.lease("ada"), signal: abort.signal })
    await eventually(() => memory.heldBy("ada") >= 100_000)
    const taken = memory.take("other", memory.capacity - memory.total - 10_000)
    for (const name of ["body", "event"]) {
      await expect(client.call(name, { bytes: 100_000 })).rejects.toMatchObject({ hadNoRoom: true })
      expect(await client.call(name, { bytes: 1000 })).toMatch(/^x+$/)
    }
    taken.release()
    abort.abort()
    await expect(held).rejects.toThrow()
    await eventually(() => memory.total === 0)
  })
})

describe("cookies", () => {
  const setting = (...cookies) =>
    listen((received) => {
      if (received.message?.method === "initialize") received.response.setHeader("set-cookie", cookies)
      withSession()(received)
    })
  const sentAfter = async ({ url, seen }, headers = {}) => {
    await (await connected({ url, headers })).call("any")
    return seen.at(-1).headers.cookie
  }

  it("go back with each later request, after the target's own", async () => {
    const server = await setting("lb=a%2Fb/c=; Path=/; HttpOnly", "old=1; Max-Age=0", "other=1; Path=/other", "node=2")
    expect(await sentAfter(server, { Cookie: "mine=1" })).toBe("mine=1; lb=a%2Fb/c=; node=2")
  })

  it("are kept within a bound, newest first", async () => {
    const value = "x".repeat(maxCookieBytes / 2)
    expect(await sentAfter(await setting(`a=${value}`, `b=${value}`, "c=1"))).toBe(`b=${value}; c=1`)
  })
})

describe("credentials", () => {
  const headers = { "X-Key": "secret" }

  it.each([
    ['Bearer realm="API key"', "a valid API key or token"],
    [
      'Bearer resource_metadata="http://localhost/metadata"',
      "a valid OAuth access token, which a mount gets for each caller with oauth: true"
    ]
  ])("says what to do about a 401 with the challenge %s", async (challenge, need) => {
    const server = await listen(({ response }) =>
      response.writeHead(401, { "www-authenticate": challenge }).end('{"error":{"code":1,"message":"No"}}')
    )
    await expect(connected(server)).rejects.toThrow(`HTTP 401. It needs ${need}. Send one with --header`)
  })

  it("follows neither a redirect nor an endpoint event to another origin", async () => {
    const other = await listen(withSession())
    const redirects = await listen(({ response }) => response.writeHead(307, { location: other.url }).end())
    const names = await listen(({ method, response }) =>
      method === "GET"
        ? stream(response).write(`event: endpoint\ndata: ${other.url}\n\n`)
        : response.writeHead(405).end()
    )
    for (const { url } of [redirects, names])
      await expect(connected({ url, headers })).rejects.toThrow("is not followed")
    expect(other.seen).toEqual([])
  })

  it("follows redirects within the origin, up to the bound", async () => {
    const { url } = await listen((received) => {
      const left = Number(received.url.split("?")[1])
      return left > 0 ? received.response.writeHead(308, { location: `?${left - 1}` }).end() : withSession()(received)
    })
    expect(await (await connected({ url: `${url}?${maxRedirects}` })).call("any")).toBe("ok")
    await expect(connected({ url: `${url}?${maxRedirects + 1}` })).rejects.toThrow("redirects more than 5 times")
  })

  it("keeps them out of every error", async () => {
    const missing = await listen(({ response }) => response.writeHead(404).end())
    const closed = await listen(() => {})
    closed.close()
    for (const [target, expected] of [
      [{ url: `${missing.url}/secret` }, "HTTP 404"],
      [{ url: `${closed.url}?key=secret` }, "ECONNREFUSED"],
      [{ url: missing.url.replace("//", "//me:secret@") }, "no user or password"],
      [{ url: "secret" }, "must start with http"],
      [{ url: missing.url, headers: { Key: "secret\nb" } }, 'The header "Key"']
    ]) {
      const { message } = await connected(target).catch((error) => error)
      expect(message).toContain(expected)
      expect(message).not.toContain("secret")
    }
  })
})
