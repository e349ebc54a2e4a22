import { createServer } from "node:http"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { getRequestListener } from "@hono/node-server"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import express from "express"
import Fastify from "fastify"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Account from "../../../../src/Account.ts"
import * as Auth from "../../../../src/Auth.ts"
import * as Http from "../../../../src/Http.ts"
import * as Tool from "../../../../src/Tool.ts"
import { listen } from "../../../support/http.ts"
import { callAs, hostAt, linkIn, service, stateFolder, User } from "../../../support/login.ts"
import { freePort } from "../../../support/process.ts"

const provider = { issuer: "http://127.0.0.1:1", clientId: "id", clientSecret: "a-secret" }
const allow = ["*@example.com"]

describe("a login does not start", () => {
  it.each([
    ["auth.allow is required", { provider }],
    ["auth.allow is required", { provider, allow: [] }],
    ["auth.allow is required", { provider, allow: "*@example.com" }],
    ['auth.allow has "*example.com"', { provider, allow: ["*example.com"] }],
    ["auth.provider needs an object", { allow }],
    ["auth.alow is not one of", { provider, allow, alow: [] }],
    [
      "auth.provider.issuer must be an https URL",
      { allow, provider: { ...provider, issuer: "http://login.example.com" } }
    ],
    [
      "must end before /.well-known",
      { allow, provider: { ...provider, issuer: "https://a.example/.well-known/openid-configuration" } }
    ],
    [
      "must name your own tenant",
      { allow, provider: { ...provider, issuer: "https://login.microsoftonline.com/common/v2.0" } }
    ],
    ["auth.provider.clientId is empty", { allow, provider: { ...provider, clientId: undefined } }],
    [
      "auth.provider.clientSecret is empty",
      { allow, provider: Auth.github({ clientId: "id", clientSecret: undefined }) }
    ],
    [
      "auth.provider.authorizationUrl must be an https URL",
      { allow, provider: Auth.github({ clientId: "id", url: "http://git.example" }) }
    ],
    [
      "auth.provider.claims is needed",
      { allow, provider: { clientId: "id", authorizationUrl: provider.issuer, tokenUrl: provider.issuer } }
    ],
    ["a key's name has no @ or :", { provider, allow, keys: { "a-long-enough-key": { caller: "ada@example.com" } } }],
    ["auth.keys must be a plain object with at least one key", { provider, allow, keys: {} }]
  ])("if %s", async (message, options) => {
    await expect(listen({ publicUrl: "https://notes.example.com", auth: Auth.login(options) })).rejects.toThrow(message)
  })

  it.each([undefined, "http://notes.example.com"])("with the publicUrl %s", async (publicUrl) => {
    await expect(listen({ publicUrl, auth: Auth.login({ provider, allow }) })).rejects.toThrow("publicUrl is needed")
  })

  it("with a state folder that cannot be made", async () => {
    const options = {
      publicUrl: "https://a.example",
      stateDir: "/dev/null/state",
      auth: Auth.login({ provider, allow })
    }
    await expect(listen(options)).rejects.toThrow("stateDir cannot be used")
  })
})

const serving = async (listener, port) => {
  const server = createServer(listener).listen(port, "127.0.0.1")
  onTestFinished(() => server.close().closeAllConnections())
}

const nodeHandler = (options) => {
  const mcp = Http.toNodeHandler(options)
  onTestFinished(mcp.dispose)
  return mcp.handler
}

const ways = {
  "node:http": ["", (options, port) => serving(nodeHandler(options), port)],
  "Express under a prefix": ["/api", (options, port) => serving(express().use("/api", nodeHandler(options)), port)],
  "Express, after its parsers": [
    "",
    (options, port) => serving(express().use(express.json(), express.urlencoded(), nodeHandler(options)), port)
  ],
  "Fastify under a prefix": [
    "/api",
    async (options, port) => {
      const app = Fastify({ forceCloseConnections: true }).all("/api/*", nodeHandler(options))
      app.addContentTypeParser("application/x-www-form-urlencoded", { parseAs: "string" }, async (_, body) => body)
      onTestFinished(() => app.close())
      await app.listen({ port, host: "127.0.0.1" })
    }
  ],
  "a web handler": [
    "",
    (options, port) => {
      const mcp = Http.toWebHandler(options)
      onTestFinished(mcp.dispose)
      return serving(
        getRequestListener((request) => mcp.handler(request), { overrideGlobalObjects: false }),
        port
      )
    }
  ],
  "an application's router": [
    "",
    async (options, port) => {
      const app = HttpRouter.serve(Http.routes(options), { disableLogger: true, disableListenLog: true })
      const runtime = ManagedRuntime.make(
        Layer.provide(app, NodeHttpServer.layer(createServer, { port, host: "127.0.0.1" }))
      )
      onTestFinished(() => runtime.dispose())
      await runtime.context()
    }
  ]
}

it.each(Object.keys(ways))("signs in and connects an account in %s", async (way) => {
  const [[prefix, serve], port, github] = [ways[way], await freePort(), await service()]
  const root = `http://127.0.0.1:${port}${prefix}`
  const account = Account.oauth("github", github.oauth)
  const items = [Tool.make("there", { execute: async (_, call) => github.tokens.get(await call.token(account)) })]
  const auth = Auth.login({ provider: Auth.github({ ...github.client, url: github.url }), allow })
  await serve({ items, publicUrl: root, stateDir: stateFolder(), auth }, port)
  expect(await (await fetch(`${root}/.well-known/openid-configuration`)).json()).toMatchObject({ issuer: root })
  const [host, ada] = [await hostAt(root), new User("ada")]
  const tokens = await host.refresh(await host.signIn(ada))
  expect((await ada.goThrough(linkIn(await callAs(root, tokens, "there")))).text).toContain("github is connected")
  expect(await callAs(root, tokens, "there")).toBe("ada")
})
