/** What belongs to one caller, one tool or one server stays with it. */
import { AsyncLocalStorage } from "node:async_hooks"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Ask from "../../../../src/Ask.ts"
import * as Auth from "../../../../src/Auth.ts"
import * as Call from "../../../../src/Call.ts"
import * as Http from "../../../../src/Http.ts"
import { range } from "../../../support/dispatch.ts"
import { listen, mirrorsOf, openSession, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { connect } from "../../../support/memory.ts"
import { makeTools, tracked } from "../../../support/site.ts"
import { tool } from "../../../support/tools.ts"
import { call, eventually, initialize, request, stateless, textOf } from "../../../support/wire.ts"

describe("a handler behind toWebHandler sees its own tenant's AsyncLocalStorage", () => {
  const storage = new AsyncLocalStorage()
  const tenant = Effect.sync(() => String(storage.getStore()))
  const burn = Effect.sync(() => {
    for (const end = performance.now() + 6; performance.now() < end;);
  })
  const tenants = range(12).map((number) => `tenant ${number}`)
  const open = (options) => {
    const { handler, dispose } = Http.toWebHandler(options)
    onTestFinished(dispose)
    return (who: string, message, headers) =>
      storage.run(
        who,
        handler,
        new Request("http://localhost/mcp", {
          method: "POST",
          body: JSON.stringify(message),
          headers: { "content-type": "application/json", ...headers }
        })
      )
  }

  it.each([
    ["that keeps the processor busy", { handler: () => Effect.andThen(burn, tenant) }, {}],
    ["that waits for its tool's concurrency", { concurrency: 1, handler: () => Effect.delay(tenant, 1) }, {}],
    [
      "that waits for its caller's slots",
      { handler: () => Effect.delay(tenant, 1) },
      { caller: Effect.succeed("one"), limits: { maxConcurrentRequests: 1 } }
    ],
    ["that waits for a rate limiter", { rateLimit: { limit: 99, window: "1 minute" }, handler: () => tenant }, {}]
  ])("%s", async (_, definition, options) => {
    const send = open({ items: [tool("who", definition)], ...options })
    const message = call(1, "who")
    const replies = tenants.map(async (who) => replyIn(await send(who, stateless(message), mirrorsOf(message))))
    expect((await Promise.all(replies)).map(textOf)).toEqual(tenants)
  })

  it("after an ask, whose answer came in another context", async () => {
    const ask = Ask.form("ok", { message: "Go on?", schema: Schema.Struct({}) })
    const send = open({ items: [tool("who", { handler: () => Effect.andThen(ask, tenant) })] })
    const opened = await send("opener", initialize("2025-11-25", { elicitation: {} }), {})
    const session = { "mcp-session-id": opened.headers.get("mcp-session-id") }
    const { inbox } = readEvents(await send("caller", call(1, "who"), session))
    const { id } = await inbox.notice("elicitation/create")
    await send("answerer", { jsonrpc: "2.0", id, result: { action: "accept", content: {} } }, session)
    expect(textOf(await inbox.reply(1))).toBe("caller")
  })
})

describe("a string where a list belongs", () => {
  const verify = () => Effect.succeed({ caller: "me", scopes: "admin other" })
  const auth = (more) => Auth.make({ authorizationServers: ["https://login.example"], verify, ...more })
  const failure = (options) =>
    Effect.runPromise(Effect.flip(Effect.scoped(Layer.build(Http.run({ ...options, port: 0 })))))

  it.each([
    ["allowedHosts", { allowedHosts: "*.example.com" }],
    ["allowedHosts", { allowedHosts: [["a.example.com"]] }],
    ["allowedOrigins", { allowedOrigins: "https://*.example.com" }],
    ["allowedOrigins", { allowedOrigins: [new URL("https://example.com")] }],
    ["auth.implies.admin", { auth: auth({ implies: { admin: "read" } }) }],
    ["auth.scopes", { auth: auth({ scopes: "read" }) }]
  ])("is refused in %s", async (field, options) => {
    expect(await failure(options)).toMatchObject({ _tag: "InvalidConfig", field })
  })

  it("is split at its spaces when a verifier gives it as scopes", async () => {
    const scopes = tool("scopes", { handler: () => Effect.map(Call.Call, (own) => own.auth.scopes.join("|")) })
    const { root } = await listen({ items: [scopes], auth: auth({ implies: { admin: ["read"] } }) })
    const response = await postStateless(root, call(1, "scopes"), { headers: { authorization: "Bearer x" } })
    expect(textOf(await response.json())).toBe("admin|other|read")
  })
})

it("runs a call whose tool was replaced while it waited under the new tool's handler and policy", async () => {
  const { items, running, release } = makeTools()
  const old = tool("job", { timeout: "1 hour", handler: () => Effect.succeed("old") })
  const peer = await connect({ items: [...items, old], listChanged: true, limits: { maxConcurrentRequests: 1 } })
  peer.send(stateless(call(1, "hold")), stateless(call(2, "job")))
  await running(1)
  const { registry } = peer.server
  await peer.runtime.runPromise(registry.remove(old))
  await peer.runtime.runPromise(registry.register(tool("job", { timeout: 10, handler: () => Effect.never })))
  release()
  expect((await peer.inbox.reply(2)).error.message).toContain("timeout")
})

describe("a stream that only listens ends when its token expires", () => {
  const verify = (token) => {
    const exp = Date.now() / 1000 + Number(Redacted.value(token))
    return Effect.succeed({ caller: "me", scopes: [], claims: { exp } })
  }
  const auth = Auth.make({ authorizationServers: ["https://login.example"], verify })
  const [lasting, brief] = [{ authorization: "Bearer 3600" }, { authorization: "Bearer 0.1" }]

  it("for subscriptions/listen", async () => {
    const { root } = await listen({ auth })
    const message = request(1, "subscriptions/listen", { notifications: {} })
    const [stays, ends] = await Promise.all(
      [lasting, brief].map(async (headers) => readEvents(await postStateless(root, message, { headers })))
    )
    await eventually(() => ends.ended)
    expect(stays.ended).toBe(false)
  })

  it("for a GET, whose session goes on", async () => {
    const { root } = await listen({ auth })
    const session = await openSession(root, { headers: lasting })
    const stream = readEvents(await session.get(brief))
    await eventually(() => stream.ended)
    expect(await session.ask(request(1, "ping"))).toHaveProperty("result")
  })

  it("for a GET that resumes a call, which a new token can resume again", async () => {
    const { items, release } = makeTools()
    const { root } = await listen({ auth, items })
    const session = await openSession(root, { headers: lasting })
    const dropped = readEvents(await session.post(call(1, "hold", {}, tracked)))
    const place = { "last-event-id": (await eventually(() => dropped.events[0])).id }
    await dropped.close()
    const first = readEvents(await session.get({ ...brief, ...place }))
    await eventually(() => first.ended)
    release()
    expect(textOf(await replyIn(await session.get(place)))).toBe("released")
  })
})

it("keeps two servers in one process apart, though they serve the same items", async () => {
  const { items, running, release } = makeTools()
  const options = { items, capacity: { maxRunning: 1 } }
  const [full, other] = [await listen(options), await listen(options)]
  const held = postStateless(full.root, call(1, "hold"))
  await running(1)
  const statuses = [full, other].map(async ({ root }) => (await postStateless(root, call(2, "whoami"))).status)
  expect(await Promise.all(statuses)).toEqual([503, 200])
  expect([full.logs.length, other.logs.length]).toEqual([1, 0])
  release()
  await held
})
