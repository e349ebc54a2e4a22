/** The server inside real frameworks: `Http.toNodeHandler`, and `handlerFor` on both handlers. */
import { AsyncLocalStorage } from "node:async_hooks"
import { once } from "node:events"
import { createServer } from "node:http"
import { gzipSync } from "node:zlib"
import { getRequestListener } from "@hono/node-server"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import express from "express"
import Fastify from "fastify"
import { Hono } from "hono"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Auth from "../../../../../src/Auth.ts"
import * as Call from "../../../../../src/Call.ts"
import { Unauthorized } from "../../../../../src/Errors.ts"
import * as Http from "../../../../../src/Http.ts"
import { connectClient, httpClients } from "../../../../support/clients.ts"
import { mirrorsOf, openSession, openSse, post, postStateless, readEvents, replyIn } from "../../../../support/http.ts"
import { captureLogs } from "../../../../support/memory.ts"
import { makeTools, openSocket, rawPost, send, tracked } from "../../../../support/site.ts"
import { tool } from "../../../../support/tools.ts"
import { call, eventually, initialize, request, stateless, textOf, toText } from "../../../../support/wire.ts"

class User extends Context.Service<User, string>()("User") {}
const storage = new AsyncLocalStorage()
const echo = call(1, "echo", { text: "a" })
const as = (user, scopes = "") => ({ "x-user": user, "x-scopes": scopes })

const me = tool("me", {
  handler: () =>
    Effect.gen(function* () {
      yield* Effect.sleep(1)
      return [(yield* Call.Call).caller, yield* User, storage.getStore()].join()
    })
})
const admin = tool("admin", { scopes: ["admin"] })

const identified = (user, scopes) => ({
  caller: user ?? Auth.anonymous,
  auth: user && { caller: user, scopes: scopes.split(" ") },
  services: user && Context.make(User, user)
})
const forRequest = (mcp) => (req, res) =>
  mcp.handlerFor(identified(req.headers["x-user"], req.headers["x-scopes"]))(req, res)
const signIn = (req, _, next) => storage.run(req.headers["x-user"], next)

const withExpress =
  (...parsers) =>
  (mcp) =>
    express()
      .use([...parsers, signIn])
      .use("/api", forRequest(mcp))

const fastifyListener = async (setUp) => {
  const app = Fastify()
  setUp(app)
  await app.ready()
  return (req, res) => app.routing(req, res)
}

const withFastify = (parses) => (mcp) =>
  fastifyListener((app) => {
    const routes = async (scope) => {
      if (!parses) {
        scope.removeAllContentTypeParsers()
        scope.addContentTypeParser("*", (_request, _payload, done) => done(null))
      }
      scope.addHook("preHandler", signIn)
      scope.all("/*", forRequest(mcp))
    }
    app.register(routes, { prefix: "/api" })
  })

const withHono = (mcp) => {
  const app = new Hono()
    .use((c, next) => storage.run(c.req.header("x-user"), next))
    .mount("/api", (req) => mcp.handlerFor(identified(req.headers.get("x-user"), req.headers.get("x-scopes")))(req))
  return getRequestListener(app.fetch, { overrideGlobalObjects: false })
}

const frameworks = [
  { name: "node:http", make: (mcp) => (req, res) => signIn(req, res, () => forRequest(mcp)(req, res)) },
  { name: "Express", make: withExpress() },
  { name: "Express with express.json()", make: withExpress(express.json({ limit: "1mb" })), parses: true },
  { name: "Express with express.raw()", make: withExpress(express.raw({ limit: "1mb", type: "*/*" })), parses: true },
  { name: "Fastify", make: withFastify(true), parses: true },
  { name: "Fastify without its parser", make: withFastify(false) },
  { name: "Hono", make: withHono, web: true }
]

const start = async ({ make, web = false }, options = {}, services = Layer.succeed(User, "layer")) => {
  const tools = makeTools()
  const logs = []
  const all = { items: [...tools.items, me, admin], ...options }
  const layer = Layer.merge(services, captureLogs(logs))
  // Hono's `mount` leaves no trace of its prefix in the request.
  const mcp = web
    ? Http.toWebHandler({ publicUrl: "http://localhost/api", ...all }, layer)
    : Http.toNodeHandler(all, layer)
  const server = createServer(await make(mcp)).listen(0, "127.0.0.1")
  onTestFinished(async () => {
    tools.release()
    server.close().closeAllConnections()
    await mcp.dispose()
  })
  await once(server, "listening")
  const origin = `http://127.0.0.1:${server.address().port}`
  return { ...tools, mcp, logs, server, origin, root: `${origin}/api` }
}

describe.each(frameworks)("inside $name", (framework) => {
  it.each(httpClients)("the application's user reaches the handler from $name", async (kind) => {
    const { root } = await start(framework)
    const users = ["ann", "bob"]
    const answers = { "elicitation/create": () => ({ action: "accept", content: { ok: true } }) }
    const capabilities = { elicitation: {} }
    const clients = await Promise.all(
      users.map((user) => connectClient(kind, { root, headers: as(user), capabilities, answers }))
    )
    const results = await Promise.all(clients.map((client) => client.call("me")))
    expect(results.map((result) => textOf({ result }))).toEqual(["ann,ann,ann", "bob,bob,bob"])
    expect(textOf({ result: await clients[0].call("confirm") })).toBe("ok=true")
  })

  it("a session is its caller's alone, and scopes are checked", async () => {
    const { root } = await start(framework)
    const session = await openSession(root, { headers: as("ann") })
    const sse = await openSse(root, as("ann"))
    const other = { ...session.headers, ...as("bob") }
    expect((await post(`${root}/mcp`, echo, other)).status).toBe(404)
    expect((await post(sse.endpoint, echo, as("bob"))).status).toBe(404)
    expect(textOf(await session.ask(echo))).toBe("a")
    const callAdmin = async (headers) => (await postStateless(root, call(1, "admin"), { headers })).status
    expect([await callAdmin(as("ann", "admin")), await callAdmin(as("ann", "read"))]).toEqual([200, 403])
    expect(await (await postStateless(root, call(1, "admin"))).json()).toHaveProperty("error")
    expect(textOf(await replyIn(await postStateless(root, call(1, "me"))))).toBe(",layer,")
  })

  it("a greedy caller is held to its own limits, and another is served", async () => {
    const limits = { maxConcurrentRequests: 2, maxWaitingRequests: 1 }
    const { root, seen, release } = await start(framework, { limits })
    const statuses = []
    const flood = Array.from({ length: 8 }, async (_, id) =>
      statuses.push((await postStateless(root, call(id, "hold"), { headers: as("greedy") })).status)
    )
    await eventually(() => statuses.length === 5)
    expect(textOf(await replyIn(await postStateless(root, echo, { headers: as("quiet") })))).toBe("a")
    release()
    await Promise.all(flood)
    expect([statuses, seen.peak]).toEqual([[503, 503, 503, 503, 503, 200, 200, 200], 2])
  })

  it("a disconnect cancels, before the response has begun and after", async () => {
    const { root, seen, running } = await start(framework)
    const abort = new AbortController()
    const silent = postStateless(root, call(1, "hold"), { signal: abort.signal }).catch(() => {})
    const stream = readEvents(await postStateless(root, call(2, "hold", {}, tracked)))
    await running(2)
    abort.abort()
    await Promise.all([silent, stream.close(), running(0)])
    expect(seen.interrupted).toBe(2)
  })

  it("progress arrives while the call runs", async () => {
    const { root, seen, release } = await start(framework)
    const { inbox } = readEvents(await postStateless(root, call(1, "hold", {}, tracked)))
    await inbox.notice("notifications/progress")
    expect(seen.running).toBe(1)
    release()
    expect(textOf(await inbox.reply(1))).toBe("released")
  })

  it("a body passes at exactly each bound, and not past it", async () => {
    const { root } = await start(framework)
    const verdictOn = async (text) => {
      const response = await post(`${root}/mcp`, text, mirrorsOf(echo))
      const { id, error } = await response.json()
      return [response.status, id, /max\w+/.exec(error?.message)?.[0]]
    }
    const padded = (pad) => toText(stateless(call(7, "echo", { text: "a" }, { pad })))
    const sized = (bytes) => padded("x".repeat(bytes - padded("").length))
    const nested = (depth) => padded(0).replace('"pad":0', `"pad":${"[".repeat(depth - 2)}${"]".repeat(depth - 2)}`)
    const withInput = (bytes) => toText(stateless(call(7, "echo", { text: "a", b: "x".repeat(bytes - 19) })))
    for (const text of [sized(266_240), nested(128), withInput(262_144)])
      expect(await verdictOn(text)).toEqual([200, 7, undefined])
    expect(await verdictOn(sized(266_241))).toEqual([413, 7, "maxMessageBytes"])
    expect(await verdictOn(withInput(262_145))).toEqual([200, 7, "maxInputBytes"])
    expect(await verdictOn(nested(129))).toEqual([400, 7, "maxDepth"])
    expect(await verdictOn(nested(50_000))).toEqual([400, 7, "maxDepth"])
  })

  it.skipIf(framework.parses)("refuses a body that is far too long, or not JSON", async () => {
    const { root } = await start(framework)
    const response = await postStateless(root, call(7, "echo", { text: "x".repeat(4_000_000) }))
    expect([response.status, (await response.json()).id]).toEqual([413, 7])
    expect((await (await post(`${root}/mcp`, "{")).json()).error.code).toBe(-32700)
  })

  it("answers pipelined requests in order", async () => {
    const { root, running, release } = await start(framework)
    const peer = await openSocket(root)
    const messages = [call(1, "hold"), call(2, "echo", { text: "second" }), call(3, "echo", { text: "third" })]
    const raw = messages.map((each) => rawPost(each, { "content-type": "application/json" }).replace("/", "/api/"))
    peer.socket.write(raw.join(""))
    await running(1)
    release()
    await peer.hears("third")
    expect(peer.statuses()).toEqual([200, 200, 200])
  })

  it("on dispose lets a call finish, ends the streams, and then releases the services", async () => {
    const finished = []
    const services = Layer.effectDiscard(
      Effect.addFinalizer(() => Effect.sync(() => finished.push(site.seen.finished)))
    )
    const site = await start(framework, { limits: { drainTimeout: "1 minute" } }, services)
    const sse = await openSse(site.root)
    const held = postStateless(site.root, call(1, "hold"))
    await site.running(1)
    const disposed = site.mcp.dispose()
    await eventually(async () => (await postStateless(site.root, echo)).status === 503)
    site.release()
    expect(textOf(await replyIn(await held))).toBe("released")
    await disposed
    await eventually(() => sse.ended)
    // On a new connection, since that of the stream is closing.
    const late = await send(`${site.root}/mcp`, {
      method: "POST",
      headers: { "content-type": "application/json", ...mirrorsOf(echo) },
      body: toText(stateless(echo))
    })
    expect([finished, late.status]).toEqual([[1], 503])
  })
})

describe("Http.toNodeHandler", () => {
  const statusAt = async (url) => (await post(url, stateless(echo), mirrorsOf(echo))).status
  const plain = { make: (mcp) => mcp.handler }

  it.each([
    ["no prefix", plain.make, "/mcp", "/sse", "/message"],
    ["app.use", (mcp) => express().use("/a/:b", mcp.handler), "/a/b/mcp/", "/a/b/sse", "/a/b/message"],
    ["app.use at the endpoint", (mcp) => express().use("/mcp", mcp.handler), "/mcp?a=/b", "/mcp/sse", "/mcp/message"],
    ["app.all", (mcp) => express().all("/a/*rest", mcp.handler), "/a/mcp", "/a/sse", "/a/message"],
    [
      "a nested router",
      (mcp) => express().use("/a", express.Router().use("/b", mcp.handler)),
      "/a/b/mcp",
      "/a/b/sse",
      "/a/b/message"
    ],
    ["Fastify", (mcp) => fastifyListener((app) => app.all("/a/*", mcp.handler)), "/a/mcp", "/a/sse", "/a/message"]
  ])("finds its routes under %s", async (_, make, endpoint, sse, message) => {
    const { origin } = await start({ make })
    expect(await statusAt(`${origin}${endpoint}`)).toBe(200)
    const stream = readEvents(await fetch(`${origin}${sse}`))
    expect((await eventually(() => stream.events[0])).data.split("?")[0]).toBe(message)
    expect((await fetch(`${origin}${sse.replace("sse", "health")}`)).status).toBe(200)
    expect(await statusAt(`${origin}${sse.replace("sse", "xmcp")}`)).toBe(404)
  })

  it("takes no longer a prefix than app.use has, nor a well-known path for one", async () => {
    const make = (mcp) =>
      express()
        .use("/mcp", (_, res) => res.sendStatus(401))
        .use(mcp.handler)
    const { origin } = await start({ make })
    expect([await statusAt(`${origin}/mcp`), await statusAt(`${origin}/x/mcp`)]).toEqual([401, 404])
    expect((await fetch(`${(await start(plain)).origin}/.well-known/oauth-protected-resource/mcp`)).status).toBe(404)
  })

  it('with the path "/", serves wherever it is mounted', async () => {
    const { origin } = await start({ make: (mcp) => express().use("/rpc", mcp.handler) }, { path: "/" })
    expect(await statusAt(`${origin}/rpc`)).toBe(200)
  })

  it("sends a client for its OAuth metadata under the prefix, and asks a named caller for a token too", async () => {
    const verify = () => Effect.fail(new Unauthorized())
    const auth = Auth.make({ authorizationServers: ["https://issuer.example"], verify })
    const { root } = await start(frameworks[1], { auth })
    const refused = await postStateless(root, echo, { headers: as("ann") })
    const [, url] = /resource_metadata="(.*?)"/.exec(refused.headers.get("www-authenticate"))
    expect([refused.status, (await (await fetch(url)).json()).resource]).toEqual([401, `${root}/mcp`])
  })

  it("prefers the caller that it is given to that of the option, and of auth", async () => {
    const make = (mcp) => mcp.handlerFor({ caller: "given", auth: { caller: "token", scopes: [] } })
    const { origin } = await start({ make }, { caller: Effect.succeed("option") })
    expect(textOf(await replyIn(await postStateless(origin, call(1, "whoami"))))).toBe("given")
  })

  it("keeps the headers that a Fastify hook has set", async () => {
    const make = (mcp) =>
      fastifyListener((app) =>
        app.addHook("onRequest", async (_, reply) => void reply.header("x-trace", "7")).all("/mcp", mcp.handler)
      )
    expect((await postStateless((await start({ make })).origin, echo)).headers.get("x-trace")).toBe("7")
  })

  it("says what to do when a body was read and not passed on", async () => {
    const make = (mcp) => fastifyListener((app) => app.all("/mcp", (req, reply) => mcp.handler(req.raw, reply.raw)))
    const { origin, logs } = await start({ make })
    expect(await statusAt(`${origin}/mcp`)).toBe(500)
    expect(logs.join()).toContain("pass request and reply")
  })

  it("takes a body that Express has inflated", async () => {
    const { root } = await start(frameworks[2])
    const init = { headers: { "content-encoding": "gzip" }, body: gzipSync(toText(stateless(echo))) }
    expect(textOf(await replyIn(await postStateless(root, echo, init)))).toBe("a")
  })

  it("starts nothing for a client that left while middleware ran", async () => {
    const handled = []
    const make = (mcp) =>
      express().use(express.json(), (req, res) => {
        res.once("close", () => handled.push(mcp.handler(req, res)))
        peer.socket.destroy()
      })
    const { origin, seen } = await start({ make })
    const peer = await openSocket(origin)
    peer.socket.write(rawPost(call(1, "hold"), { "content-type": "application/json" }))
    await eventually(() => handled.length === 1)
    await handled[0]
    expect(seen.peak).toBe(0)
  })

  it("holds the requests that arrive before its services are built", async () => {
    const { root } = await start(frameworks[2], {}, Layer.effectDiscard(Effect.sleep(200)))
    expect(textOf(await replyIn(await postStateless(root, call(1, "me"), { headers: as("ann") })))).toBe("ann,ann,ann")
  })

  it("goes on when one of the application's servers closes", async () => {
    const first = await start(plain)
    await (await openSse(first.origin)).close()
    first.server.close().closeAllConnections()
    await new Promise((resolve) => setTimeout(resolve, 600))
    const { origin } = await start({ make: () => first.mcp.handler })
    expect((await (await openSession(origin)).ask(request(1, "ping"))).result).toEqual({})
  })

  it("logs why it could not start, and answers with 500", async () => {
    const { origin, logs } = await start(plain, { path: "no slash" })
    expect((await post(`${origin}/mcp`, initialize())).status).toBe(500)
    expect(logs.join()).toContain("could not start")
  })
})

it.each([
  [undefined, "takes { caller, auth, services }"],
  [{ user: "ann" }, "not user"],
  [{ caller: 7 }, "a string as caller"],
  [{ auth: { caller: "ann", scopes: "administrator" } }, "an array as scopes"],
  [{ services: { user: "ann" } }, "a Context as services"]
])("handlerFor refuses %j", (given, message) => {
  const { handlerFor, dispose } = Http.toWebHandler({})
  onTestFinished(dispose)
  expect(() => handlerFor(given)).toThrow(message)
})
