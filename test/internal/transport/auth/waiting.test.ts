/** A 403 is a status, so the response must not have begun when a call that waited turns out to lack a scope. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Redacted from "effect/Redacted"
import { describe, expect, it } from "vitest"
import * as Ask from "../../../../src/Ask.ts"
import * as Auth from "../../../../src/Auth.ts"
import { InsufficientScope } from "../../../../src/Errors.ts"
import * as Redis from "../../../../src/Redis.ts"
import * as Tool from "../../../../src/Tool.ts"
import { clock } from "../../../support/clock.ts"
import { listen, openSession, openSse, post, postStateless } from "../../../support/http.ts"
import { bearer } from "../../../support/issuer.ts"
import { describeRedis, useCluster } from "../../../support/redis.ts"
import { call, eventually, initialize, textOf } from "../../../support/wire.ts"

/** Its tokens are the scopes of one caller. */
const auth = Auth.make({
  authorizationServers: ["https://login.example"],
  verify: (token) => Effect.succeed({ caller: "one", scopes: [Redacted.value(token)] })
})

/** Each gives a function that posts a message with a token. */
const transports = {
  "2026-07-28": (root) => (message, token) => postStateless(root, message, { headers: bearer(token) }),
  "a session": async (root) => {
    const { headers } = await openSession(root, { headers: bearer("read") })
    return (message, token) => post(`${root}/mcp`, message, { ...headers, ...bearer(token) })
  },
  "HTTP+SSE": async (root) => {
    const sse = await openSse(root, bearer("read"))
    await sse.post(initialize("2024-11-05", { roots: {} }))
    return Object.assign((message, token) => post(sse.endpoint, message, bearer(token)), { inbox: sse.inbox })
  }
}

const open = async (transport, { tool, ...options } = {}) => {
  const latch = Latch.makeUnsafe()
  const handler = ({ hold, needs }) =>
    Effect.andThen(hold ? latch.await : Effect.void, () =>
      needs ? Effect.fail(new InsufficientScope({ scopes: [needs] })) : Effect.succeed("done")
    )
  const items = [Tool.make("work", { concurrency: 1, handler, ...tool })]
  const { root, server, runtime } = await listen({ items, auth, ...options })
  const send = await transports[transport](root)
  clock.stop()
  const has = (state) => eventually(async () => (await runtime.runPromise(server.stats))[state] === 1)
  const occupy = async () => {
    send(call(1, "work", { hold: true }), "write").catch(() => {})
    await has("running")
  }
  return { send, has, occupy, release: () => latch.openUnsafe() }
}

const expectChallenge = async (pending, scope) => {
  const response = await pending
  expect([response.status, response.headers.get("www-authenticate")]).toEqual([
    403,
    expect.stringContaining(`error="insufficient_scope", scope="${scope}"`)
  ])
  expect(await response.json()).toMatchObject({ id: 2, error: { code: -31004 } })
}

describe.each([
  ["2026-07-28", { waiting: 15_000, running: 15_000, forbidden: 20_000 }],
  ["a session", { waiting: 15_000, running: 1000, forbidden: 20_000 }],
  ["HTTP+SSE", { waiting: 4000, running: 250, forbidden: 3999 }]
])("in %s, the challenge reaches a call", (transport, millis) => {
  const tool = { scopes: ["write"] }
  const middleware = (run) => run

  it.each([
    ["the tool is busy", { tool }],
    ["every slot is taken", { tool, limits: { maxConcurrentRequests: 1 } }],
    ["the tool is busy, and there is middleware", { tool, middleware }],
    ["the tool is busy, and may be hidden", { tool: { ...tool, visible: Effect.succeed(true) } }]
  ])("that lacks a tool's scopes, with no wait while %s", async (_, options) => {
    const { send, occupy, release } = await open(transport, options)
    await occupy()
    await expectChallenge(send(call(2, "work"), "read"), "write")
    release()
  })

  it("that lacks a tool's scopes, and waits for a slot to run middleware in", async () => {
    const limits = { maxConcurrentRequests: 1 }
    const { send, has, occupy, release } = await open(transport, { tool, middleware, limits })
    await occupy()
    const response = send(call(2, "work"), "read")
    await has("waiting")
    await clock.advance(millis.forbidden)
    release()
    await expectChallenge(response, "write")
  })

  it("that lacks a tool's scopes, behind a slow `visible`", async () => {
    const latch = Latch.makeUnsafe()
    const { send, has } = await open(transport, { tool: { ...tool, visible: Effect.as(latch.await, true) } })
    const response = send(call(2, "work"), "read")
    await has("running")
    await clock.advance(millis.forbidden)
    latch.openUnsafe()
    await expectChallenge(response, "write")
  })

  it("whose handler asks for a scope after it has waited for its turn", async () => {
    const { send, has, occupy, release } = await open(transport)
    await occupy()
    const response = send(call(2, "work", { needs: "billing" }), "read")
    await has("waiting")
    await clock.advance(millis.waiting - 1)
    release()
    await expectChallenge(response, "billing")
  })

  it("whose handler asks for a scope after a lookup", async () => {
    const { send, has, release } = await open(transport)
    const response = send(call(2, "work", { hold: true, needs: "billing" }), "read")
    await has("running")
    await clock.advance(millis.running - 1)
    release()
    await expectChallenge(response, "billing")
  })

  it.each(["waiting", "running"])("only so long: the response begins while it is still %s", async (state) => {
    const { send, has, occupy, release } = await open(transport)
    if (state === "waiting") await occupy()
    const pending = send(call(2, "work", { hold: true }), "read")
    await has(state)
    await clock.advance(millis[state])
    const response = await pending
    release()
    clock.start()
    expect(response.status).toBe(send.inbox ? 202 : 200)
    const reply = send.inbox ? textOf(await send.inbox.take(({ id }) => id === 2)) : await response.text()
    expect(reply).toContain("done")
  })
})

it("answers the POST of an HTTP+SSE call as soon as the call asks, so that the client can answer", async () => {
  const handler = () => Effect.as(Ask.roots("roots"), "done")
  const { send } = await open("HTTP+SSE", { tool: { handler } })
  expect((await send(call(2, "work"), "read")).status).toBe(202)
  clock.start()
  const { id } = await send.inbox.notice("roots/list")
  await send({ jsonrpc: "2.0", id, result: { roots: [] } }, "read")
  expect(textOf(await send.inbox.reply(2))).toBe("done")
})

describeRedis("On two nodes", () => {
  const cluster = useCluster()

  it("the challenge reaches an HTTP+SSE POST that waits at the other node", async () => {
    const latch = Latch.makeUnsafe()
    const handler = () => Effect.succeed("done")
    const items = [Tool.make("work", { scopes: ["write"], visible: Effect.as(latch.await, true), handler })]
    const options = { items, auth, stateKeys: [new Uint8Array(32)] }
    const start = () => listen(options, Redis.layer({ url: cluster.redis.url }))
    const [a, b] = [await start(), await start()]
    const { endpoint } = await openSse(a.root, bearer("read"))
    const response = post(endpoint.replace(a.root, b.root), call(2, "work"), bearer("read"))
    await eventually(async () => (await a.runtime.runPromise(a.server.stats)).running === 1)
    latch.openUnsafe()
    await expectChallenge(response, "write")
  })
})

it("does not give away a hidden tool by its scopes", async () => {
  const { send } = await open("2026-07-28", { tool: { scopes: ["write"], visible: Effect.succeed(false) } })
  const response = await send(call(2, "work"), "read")
  expect([response.status, (await response.json()).error.message]).toEqual([200, 'Unknown tool: "work"'])
})
