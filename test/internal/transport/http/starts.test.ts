/** A server inside an application: its start, and the paths that it leaves to the application. */
import { once } from "node:events"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import express from "express"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Http from "../../../../src/Http.ts"
import { mirrorsOf, postStateless } from "../../../support/http.ts"
import { captureLogs } from "../../../support/memory.ts"
import { tool } from "../../../support/tools.ts"
import { call, stateless, textOf } from "../../../support/wire.ts"

const items = [tool("hello")]
const hello = call(1, "hello")

const serve = async (app) => {
  const server = app.listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => server.close().closeAllConnections())
  return `http://127.0.0.1:${server.address().port}`
}

/** A database that is down until it is told otherwise, behind something else that has been acquired. */
const database = () => {
  const state = { isUp: false, tries: 0, held: 0 }
  const other = Effect.acquireRelease(
    Effect.sync(() => state.held++),
    () => Effect.sync(() => state.held--)
  )
  const connect = Effect.suspend(
    () => (state.tries++, state.isUp ? Effect.void : Effect.fail(new Error("The database is down")))
  )
  return {
    state,
    layer: Layer.merge(Layer.effectDiscard(Effect.andThen(other, Effect.delay(connect, 20))), captureLogs([]))
  }
}

const makers = { toNodeHandler: Http.toNodeHandler, toWebHandler: Http.toWebHandler }
const handlers = {
  toNodeHandler: async (mcp) => {
    const root = await serve(express().use(mcp.handler))
    return async () => (await postStateless(root, hello)).status
  },
  toWebHandler: async (mcp) => () => {
    const headers = { ...mirrorsOf(hello), "content-type": "application/json" }
    const request = new Request("http://localhost/mcp", {
      method: "POST",
      headers,
      body: JSON.stringify(stateless(hello))
    })
    return mcp.handler(request).then(
      ({ status }) => status,
      () => 500
    )
  }
}

describe.each(Object.keys(handlers))("%s", (name) => {
  it("says that it cannot start, and starts with a later request", async () => {
    const { state, layer } = database()
    const mcp = makers[name]({ items }, layer)
    const send = await handlers[name](mcp)
    await expect(mcp.ready).rejects.toThrow("The database is down")
    expect([await send(), state]).toEqual([500, { isUp: false, tries: 2, held: 0 }])
    state.isUp = true
    expect(await Promise.all([send(), send(), send()])).toEqual([200, 200, 200])
    await expect(mcp.ready).resolves.toBeUndefined()
    expect(state).toMatchObject({ tries: 3, held: 1 })
    await mcp.dispose()
    expect(state.held).toBe(0)
  })

  it("does not start once it has been disposed of", async () => {
    const { state, layer } = database()
    const mcp = makers[name]({ items }, layer)
    const send = await handlers[name](mcp)
    await mcp.dispose()
    state.isUp = true
    expect(await send()).toBeGreaterThanOrEqual(500)
    expect(state).toMatchObject({ tries: 1, held: 0 })
  })
})

describe("in Express", () => {
  const start = (options, services?) => {
    const mcp = Http.toNodeHandler({ items, ...options }, services)
    onTestFinished(mcp.dispose)
    return mcp
  }
  const orders = express
    .Router()
    .all("/orders{/*rest}", express.json(), ({ url, body }, response) => response.json({ url, body }))

  it.each([true, false])("the application's own routes come after it, with isUp %s", async (isUp) => {
    const { state, layer } = database()
    state.isUp = isUp
    const root = await serve(express().use("/api", start({}, layer).handler, orders))
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: "[1]" }
    for (const url of ["/orders?page=2", "/orders/mcp", "/orders/health"])
      expect(await (await fetch(`${root}/api${url}`, init)).json()).toEqual({ url, body: [1] })
    expect((await postStateless(`${root}/api`, hello)).status).toBe(isUp ? 200 : 500)
  })

  const auth = (issuer) =>
    Auth.make({ authorizationServers: [issuer], verify: () => Effect.succeed({ caller: "ada", scopes: [] }) })
  const metadataAt = async (root, path) => (await fetch(`${root}/.well-known/oauth-protected-resource${path}`)).json()

  it("its metadata is where RFC 9728 puts it, under a prefix or with a path", async () => {
    const app = express().use(["/api", "/.well-known"], start({ auth: auth("https://a.example") }).handler)
    const root = await serve(app.get("/.well-known/security.txt", (_, response) => response.send("ours")))
    for (const path of ["/api/mcp", "/api/sse"]) expect((await metadataAt(root, path)).resource).toBe(root + path)
    expect(await (await fetch(`${root}/.well-known/security.txt`)).text()).toBe("ours")
    const headers = { authorization: "Bearer a" }
    expect(textOf(await (await postStateless(`${root}/api`, hello, { headers })).json())).toBe("ok")
    expect((await postStateless(`${root}/.well-known`, hello, { headers })).status).toBe(404)

    const both = ["a", "b"].map(
      (name) => start({ path: `/${name}/mcp`, sse: false, auth: auth(`https://${name}.example`) }).handler
    )
    const other = await serve(express().use(both))
    expect(await metadataAt(other, "/b/mcp")).toMatchObject({
      resource: `${other}/b/mcp`,
      authorization_servers: ["https://b.example"]
    })
  })
})
