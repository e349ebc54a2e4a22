/** The server inside someone else's: `Http.routes` and `Http.toWebHandler`. */
import { createServer } from "node:http"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServer from "effect/http/HttpServer"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import { Unauthorized } from "../../../../src/Errors.ts"
import * as Http from "../../../../src/Http.ts"
import * as Tool from "../../../../src/Tool.ts"
import { mirrorsOf, openSession, openSse, post, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { makeTools, openSocket, rawPost, tracked } from "../../../support/site.ts"
import { call, eventually, initialize, stateless, textOf, toText } from "../../../support/wire.ts"

class User extends Context.Service<User, string>()("User") {}
const user = Tool.make("user", { handler: () => User.use(Effect.succeed) })
const echo = call(1, "echo", { text: "a" })

describe("Http.routes", () => {
  /** Nothing but the routes can make this server's shutdown end within a test. */
  const serve = async (routes) => {
    const address = { host: "127.0.0.1", port: 0, gracefulShutdownTimeout: "1 hour" }
    const server = NodeHttpServer.layer(() => createServer({ keepAliveTimeout: 3_600_000 }), address)
    const app = HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true })
    const runtime = ManagedRuntime.make(Layer.provideMerge(app, server))
    onTestFinished(() => runtime.dispose())
    return { runtime, root: HttpServer.formatAddress((await runtime.runPromise(HttpServer.HttpServer)).address) }
  }
  const under = (prefix: string) =>
    Layer.effect(
      HttpRouter.HttpRouter,
      Effect.map(HttpRouter.HttpRouter, (router) => router.prefixed(prefix))
    )
  const fromHeader = HttpRouter.middleware()((next) =>
    Effect.flatMap(HttpServerRequest, ({ headers }) => Effect.provideService(next, User, headers["x-user"]))
  ).layer

  it("serves every transport under a prefix, beside the application's routes, and takes no health route", async () => {
    const mcp = Layer.provide(Http.routes({ items: makeTools().items }), under("/api"))
    const { root } = await serve(Layer.merge(mcp, HttpRouter.add("GET", "/", HttpServerResponse.text("home"))))
    expect(await (await fetch(root)).text()).toBe("home")
    expect((await fetch(`${root}/api/health`)).status).toBe(404)
    expect(textOf(await replyIn(await postStateless(`${root}/api`, echo)))).toBe("a")
    expect(textOf(await (await openSession(`${root}/api`)).ask(echo))).toBe("a")
    const sse = await openSse(`${root}/api`)
    await sse.post(echo)
    expect(textOf(await sse.inbox.reply(1))).toBe("a")
  })

  it("points a challenge at metadata that it serves under the prefix", async () => {
    const auth = Auth.make({ authorizationServers: ["https://login.example"], verify: () => new Unauthorized() })
    const { root } = await serve(Layer.provide(Http.routes({ auth }), under("/api")))
    const challenge = (await postStateless(`${root}/api`, echo)).headers.get("www-authenticate")
    const metadata = await fetch(/resource_metadata="(.*)"/.exec(challenge)[1])
    expect((await metadata.json()).resource).toBe(`${root}/api/mcp`)
  })

  it("gives a handler the services of its own request, over those of the layer and of the handshake", async () => {
    const { root } = await serve(
      Layer.provide(Http.routes({ items: [user] }), [fromHeader, Layer.succeed(User, "layer")])
    )
    const [first, later] = [{ "x-user": "first" }, { "x-user": "later" }]
    const message = call(1, "user")
    expect(textOf(await replyIn(await postStateless(root, message, { headers: later })))).toBe("later")
    const session = await openSession(root, { headers: first })
    expect(textOf(await replyIn(await post(`${root}/mcp`, message, { ...session.headers, ...later })))).toBe("later")
    const sse = await openSse(root, first)
    await post(sse.endpoint, message, later)
    expect(textOf(await sse.inbox.reply(1))).toBe("later")
  })

  it("takes the caller from the application, who then owns the session", async () => {
    const caller = User.use((name) => (name === undefined ? Effect.fail(new Unauthorized()) : Effect.succeed(name)))
    const { root } = await serve(Layer.provide(Http.routes({ items: makeTools().items, caller }), fromHeader))
    const session = await openSession(root, { headers: { "x-user": "one" } })
    expect(textOf(await session.ask(call(1, "whoami")))).toBe("one")
    expect((await post(`${root}/mcp`, echo, { ...session.headers, "x-user": "two" })).status).toBe(404)
    expect((await postStateless(root, echo)).status).toBe(401)
  })

  it.each(["text", "json", "arrayBuffer"])("serves a body that middleware has read as %s", async (how) => {
    const reads = HttpRouter.middleware()((next) =>
      Effect.flatMap(HttpServerRequest, (request) => Effect.andThen(request[how], next))
    )
    const { root } = await serve(Layer.provide(Http.routes({ items: makeTools().items }), reads.layer))
    expect(textOf(await replyIn(await postStateless(root, echo)))).toBe("a")
  })

  it("does not hold up the application's shutdown with its streams, or with their connections", async () => {
    const { items, release } = makeTools()
    const { root, runtime } = await serve(Http.routes({ items, limits: { drainTimeout: "1 minute" } }))
    const standing = readEvents(await (await openSession(root)).get())
    const [sse, calling] = [await openSocket(root), await openSocket(root)]
    sse.socket.write("GET /sse HTTP/1.1\r\nhost: localhost\r\n\r\n")
    calling.socket.write(rawPost(call(1, "hold", {}, tracked)))
    await Promise.all([sse.hears("endpoint"), calling.hears("progress")])
    const stopped = runtime.dispose()
    await eventually(() => standing.ended)
    release()
    await eventually(() => sse.socket.closed && calling.socket.closed, 10_000)
    await stopped
    expect(calling.text).toContain("released")
  })
})

describe("Http.toWebHandler", () => {
  const open = (options = {}, services = Layer.succeed(User, "layer")) => {
    const tools = makeTools()
    const { handler, dispose } = Http.toWebHandler({ items: [...tools.items, user], ...options }, services)
    onTestFinished(dispose)
    const fetch = (init, url = "http://localhost/mcp") => handler(new Request(url, init))
    const json = { "content-type": "application/json" }
    const send = (message, headers, init = {}, url?) =>
      fetch({ method: "POST", body: toText(message), headers: { ...json, ...headers }, ...init }, url)
    const ask = (message, init?, url?) => send(stateless(message), mirrorsOf(message), init, url)
    return { ...tools, dispose, fetch, send, ask }
  }

  it.each([
    [undefined, 200],
    [false, 404]
  ])("with health: %j, answers /health with %i", async (health, status) => {
    expect((await open({ health }).fetch({}, "http://localhost/health")).status).toBe(status)
  })

  it("serves both eras with the services that it is given", async () => {
    const { ask, send, fetch } = open()
    expect(textOf(await replyIn(await ask(call(1, "user"))))).toBe("layer")
    const headers = { "mcp-session-id": (await send(initialize())).headers.get("mcp-session-id") }
    expect(textOf(await replyIn(await send(echo, headers)))).toBe("a")
    expect((await fetch({}, "http://localhost/health")).status).toBe(200)
  })

  it("checks the host of the request's URL", async () => {
    const url = "https://mcp.example/mcp"
    expect((await open().ask(echo, {}, url)).status).toBe(403)
    expect((await open({ allowedHosts: ["mcp.example"] }).ask(echo, {}, url)).status).toBe(200)
  })

  it("refuses a body that is too long, missing or broken off", async () => {
    const { ask } = open()
    const response = await ask(call(7, "echo", { text: "x".repeat(300_000) }))
    expect([response.status, (await response.json()).id]).toEqual([413, 7])
    expect((await ask(echo, { body: null })).status).toBe(400)
    const body = new ReadableStream({ pull: (controller) => controller.error(new Error("reset")) })
    expect((await ask(echo, { body, duplex: "half" })).status).toBe(400)
  })

  it("cancels a call whose request is aborted, or whose stream is cancelled", async () => {
    const { ask, running, seen } = open()
    const abort = new AbortController()
    const aborted = ask(call(1, "hold"), { signal: abort.signal })
    const stream = readEvents(await ask(call(2, "hold", {}, tracked)))
    await running(2)
    abort.abort()
    await Promise.all([aborted, stream.close(), running(0)])
    expect(seen.interrupted).toBe(2)
  })

  it("cancels a call whose stream is cancelled unread", async () => {
    const { ask, running, seen } = open()
    await (await ask(call(1, "hold", {}, tracked))).body.cancel()
    await running(0)
    expect(seen.interrupted).toBe(1)
  })

  it("on dispose lets a running call finish, ends the streams, and only then releases the services", async () => {
    const order = []
    const services = Layer.effectDiscard(Effect.addFinalizer(() => Effect.sync(() => order.push(site.seen.finished))))
    const site = open({ limits: { drainTimeout: "1 minute" } }, services)
    const sse = readEvents(await site.fetch({}, "http://localhost/sse"))
    const held = site.ask(call(1, "hold"))
    await site.running(1)
    const disposed = site.dispose()
    await eventually(async () => (await site.ask(echo)).status === 503)
    site.release()
    expect(textOf(await replyIn(await held))).toBe("released")
    await disposed
    await eventually(() => sse.ended)
    expect(order).toEqual([1])
  })
})
