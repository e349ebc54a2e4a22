/** A slip in a server's options or in an application's lookup lets nobody in. */
import { once } from "node:events"
import { createServer } from "node:http"
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Layer from "effect/Layer"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Http from "../../../../src/Http.ts"
import * as Tool from "../../../../src/Tool.ts"
import { connectClient, httpClients } from "../../../support/clients.ts"
import { listen, mirrorsOf, post, postStateless } from "../../../support/http.ts"
import { bearer, startIssuer } from "../../../support/issuer.ts"
import { call, initialize, stateless, textOf } from "../../../support/wire.ts"

const items = [Tool.make("who", { execute: (_, { caller }) => caller ?? "anonymous" })]
const who = call(1, "who")
const outcomeOf = async (response: Response) => (response.ok ? textOf(await response.json()) : response.status)
const keys = Auth.apiKeys({ keys: { "key-of-ada": { caller: "ada" } } })

describe("the caller option", () => {
  it.each([undefined, null, "", false, Number.NaN])("refuses %o on every route, also beside a key", async (nobody) => {
    for (const auth of [undefined, Auth.none, keys]) {
      const { root } = await listen({ items, auth, caller: Effect.succeed(nobody) })
      const headers = bearer("key-of-ada")
      const responses = await Promise.all([
        postStateless(root, who, { headers }),
        post(`${root}/mcp`, initialize(), headers),
        fetch(`${root}/sse`, { headers }),
        post(`${root}/message?sessionId=1`, who, headers),
        fetch(`${root}/health`)
      ])
      expect(responses.map(({ status }) => status)).toEqual([401, 401, 401, 401, 200])
      expect((await responses[0].json()).error.message).toContain("Auth.anonymous")
    }
  })

  it.each([
    [Auth.anonymous, undefined, "anonymous"],
    [Auth.anonymous, keys, "ada"],
    [0, undefined, "0"],
    [{ ...Auth.anonymous }, undefined, 503]
  ])("takes %o", async (given, auth, expected) => {
    const { root } = await listen({ items, auth, caller: Effect.succeed(given) })
    expect(await outcomeOf(await postStateless(root, who, { headers: bearer("key-of-ada") }))).toBe(expected)
  })

  it.each(httpClients)("tells a user, a guest and a stranger apart for $name", async (kind) => {
    const users = { a: "ada", guest: Auth.anonymous }
    const { root } = await listen({ items, caller: HttpServerRequest.useSync(({ headers }) => users[headers.cookie]) })
    const as = async (cookie) => (await (await connectClient(kind, { root, headers: { cookie } })).call("who")).content
    expect(await Promise.all([as("a"), as("guest")])).toMatchObject([[{ text: "ada" }], [{ text: "anonymous" }]])
    await expect(as("stranger")).rejects.toThrow(/401|no user|nauthorized/)
  })
})

describe("handlerFor", () => {
  const cases = [
    [{ caller: undefined }, 401],
    [{ caller: null }, 401],
    [{ caller: "" }, 401],
    [{ auth: undefined }, 401],
    [{ auth: { caller: "", scopes: [] } }, 401],
    [{ caller: undefined, auth: { caller: "ada", scopes: [] } }, "ada"],
    [{ caller: "ada", auth: undefined }, "ada"],
    [{ caller: Auth.anonymous, auth: undefined }, "anonymous"],
    [{}, "anonymous"]
  ]

  it.each(cases)("of a web handler answers %o with %s", async (identified, expected) => {
    const { handlerFor, dispose } = Http.toWebHandler({ items })
    onTestFinished(dispose)
    const headers = { ...mirrorsOf(who), "content-type": "application/json" }
    const init = { method: "POST", headers, body: JSON.stringify(stateless(who)) }
    expect(await outcomeOf(await handlerFor(identified)(new Request("http://localhost/mcp", init)))).toBe(expected)
  })

  it.each(cases)("of a Node handler answers %o with %s", async (identified, expected) => {
    const { handlerFor, dispose } = Http.toNodeHandler({ items })
    const server = createServer(handlerFor(identified)).listen(0, "127.0.0.1")
    onTestFinished(() => dispose().then(() => server.close().closeAllConnections()))
    await once(server, "listening")
    expect(await outcomeOf(await postStateless(`http://127.0.0.1:${server.address().port}`, who))).toBe(expected)
  })
})

describe("the address", () => {
  // The port is one that cannot be bound, so no mistake here opens a socket to other machines.
  const refusalOf = (options) =>
    Effect.runPromise(Effect.flip(Layer.launch(Http.run({ ...options, port: -1 })))).then(({ message }) => message)

  it.each(["0.0.0.0", "0", "0x0", "::", "::0", "0:0:0:0:0:0:0:0", "::ffff:0.0.0.0", "192.0.2.1", "128.0.0.1", "::2"])(
    "%s needs auth, a caller or Auth.none",
    async (host) => {
      expect(await refusalOf({ host })).toMatch(/is not loopback.*auth: Auth\.none.*--no-auth/)
      expect(await refusalOf({ host, auth: undefined, allowedHosts: ["*"] })).toContain("is not loopback")
      for (const guard of [{ auth: keys }, { auth: Auth.none }, { caller: Effect.succeed("ada") }]) {
        expect(await refusalOf({ host, ...guard })).toContain("port must be")
      }
    }
  )

  it.each([undefined, "", "localhost", "127.0.0.2", "127.1", "::1", "0:0:0:0:0:0:0:1", "::ffff:127.0.0.1"])(
    "%o is loopback",
    async (host) => expect(await refusalOf({ host })).toContain("port must be")
  )

  it("serves anyone under Auth.none, with no metadata", async () => {
    const { root } = await listen({ items, auth: Auth.none })
    expect(await outcomeOf(await postStateless(root, who, { headers: bearer("junk") }))).toBe("anonymous")
    expect((await fetch(`${root}/.well-known/oauth-protected-resource`)).status).toBe(404)
  })
})

describe.each([{ jkt: "thumbprint" }, { "x5t#S256": "thumbprint" }, { jwk: {} }, {}])("a token with cnf %j", (cnf) => {
  const authorizationServers = ["https://login.example"]
  const expectRefusal = async (auth, token) => {
    const response = await postStateless((await listen({ items, auth })).root, who, { headers: bearer(token) })
    expect([response.status, (await response.json()).error.message]).toEqual([401, expect.stringContaining("(cnf)")])
  }

  it("is refused as a JWT, whoever verifies it", async () => {
    const { options, sign } = await startIssuer()
    const verify = () => ({ caller: "ada" })
    for (const auth of [Auth.jwt(options), Auth.make({ authorizationServers, verify }), Auth.apiKeys({ verify })]) {
      await expectRefusal(auth, await sign({ cnf }))
      const headers = bearer(await sign({ sub: "ada", cnf: null }))
      expect(await outcomeOf(await postStateless((await listen({ items, auth })).root, who, { headers }))).toBe("ada")
    }
  })

  it.each([{ claims: { cnf } }, { cnf }])("is refused when introspection gives %j", async (found) => {
    const verify = async () => ({ caller: "ada", ...found })
    await expectRefusal(Auth.make({ authorizationServers, verify }), "an.opaque.token")
  })
})
