import * as V2 from "@modelcontextprotocol/client"
import { inspect } from "node:util"
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import { expect, it, onTestFinished, vi } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Tool from "../../../../src/Tool.ts"
import { listen, openSession, openSse, post, postStateless } from "../../../support/http.ts"
import { bearer } from "../../../support/issuer.ts"
import { makeTools } from "../../../support/site.ts"
import { call, initialize, textOf } from "../../../support/wire.ts"

const key = "sk-Ada_0+1/2=="
const ada = { caller: "ada", scopes: ["admin"] }
const keys = { [key]: ada, "sk-ada-next": ada, "sk-bob": { caller: "bob" } }
const items = [
  ...makeTools().items,
  Tool.make("erase", { scopes: ["write"], handler: () => Effect.succeed("erased") }),
  Tool.make("leak", {
    handler: () => Effect.flatMap(HttpServerRequest, ({ headers }) => Effect.die(`got ${headers["x-api-key"]}`))
  })
]
const open = async (options) => {
  const site = await listen({ items, auth: Auth.apiKeys(options) })
  return { ...site, ask: (headers, tool = "whoami") => postStateless(site.root, call(1, tool), { headers }) }
}

it.each([
  { authorization: `Bearer ${key}` },
  { authorization: `bearer  Bearer ${key}` },
  { authorization: `Bearer "${key}"` },
  { authorization: key },
  { "x-api-key": key },
  { "x-api-key": `'Bearer ${key}'` },
  { "x-api-key": key, authorization: "Bearer " },
  { "x-api-key": key, authorization: "Basic b25l" },
  { "x-api-key": "sk-bob", authorization: `Bearer ${key}` }
])("finds the key in %j", async (headers) => {
  expect(textOf(await (await (await open({ keys })).ask(headers)).json())).toBe("ada")
})

it.each([`${key}\r\n`, ` "${key}"`, `“${key}”`, `Bearer ${key}`, `\uFEFF${key}`])(
  "takes %j as a key",
  async (pasted) => {
    expect((await (await open({ keys: { [pasted]: ada } })).ask(bearer(key))).status).toBe(200)
  }
)

it.each([
  [{}, "is required"],
  [{ "x-api-key": "" }, "is required"],
  [{ "x-api-key": `${key}, sk-bob` }, "is required"],
  [bearer(key.slice(0, -1)), "not valid"],
  [bearer(`${key}=`), "not valid"],
  [bearer(key.toLowerCase()), "not valid"],
  [bearer("constructor"), "not valid"],
  [bearer("undefined"), "placeholder"],
  [bearer("${env:API_KEY}"), "placeholder"]
])("refuses %j, and names nowhere to sign in", async (headers, words) => {
  const { ask, logs } = await open({ keys })
  const response = await ask(headers)
  expect([response.status, response.headers.get("www-authenticate")]).toEqual([401, 'Bearer realm="API key"'])
  const text = await response.text()
  expect(text).toContain(words)
  expect(text + logs.join()).not.toMatch(/sk-/)
})

it.each(["", "/mcp", "/sse"])("publishes no metadata at the suffix %j", async (suffix) => {
  const { root } = await open({ keys })
  expect((await fetch(`${root}/.well-known/oauth-protected-resource${suffix}`)).status).toBe(404)
})

it("requires the server's scopes, and widens a key's", async () => {
  const { ask } = await open({ keys, scopes: ["write"], implies: { admin: ["write"] } })
  expect([(await ask(bearer(key), "erase")).status, (await ask(bearer("sk-bob"))).status]).toEqual([200, 403])
})

it("serves the official client, which starts no OAuth flow for a missing scope", async () => {
  const { root } = await open({ keys })
  const redirectToAuthorization = vi.fn()
  const authProvider = { tokens: () => {}, clientInformation: () => {}, clientMetadata: {}, redirectToAuthorization }
  const paths = new Set()
  const transport = new V2.StreamableHTTPClientTransport(new URL(`${root}/mcp`), {
    authProvider,
    requestInit: { headers: { "X-API-Key": "sk-bob" } },
    fetch: (url, init) => (paths.add(new URL(url).pathname), fetch(url, init))
  })
  const client = new V2.Client({ name: "test", version: "1" })
  await client.connect(transport)
  onTestFinished(() => client.close())
  await expect(client.callTool({ name: "erase" })).rejects.toThrow("needs the scopes: write")
  expect((await client.callTool({ name: "whoami" })).content[0].text).toBe("bob")
  expect([...paths]).toEqual(["/mcp"])
})

it("keeps a session for its caller under any of its keys, on both transports", async () => {
  const { root } = await open({ keys })
  const session = await openSession(root, { headers: { "x-api-key": key } })
  const sse = await openSse(root, { "x-api-key": key })
  const statusesFor = async (other) => [
    (await post(`${root}/mcp`, call(1, "whoami"), { ...session.headers, "x-api-key": other })).status,
    (await post(sse.endpoint, initialize("2024-11-05"), { "x-api-key": other })).status
  ]
  expect(await statusesFor("sk-ada-next")).toEqual([200, 202])
  expect(await statusesFor("sk-bob")).toEqual([404, 404])
  await sse.close()
})

it("keeps a key out of the log when a handler or the verifier quotes it", async () => {
  const table = await open({ keys })
  await table.ask({ "x-api-key": key }, "leak")
  const lookup = await open({ verify: (given) => Promise.reject(new Error(`got ${given}`)) })
  expect((await lookup.ask(bearer(`"${key}"`))).status).toBe(503)
  for (const { logs } of [table, lookup]) {
    expect(logs.join()).toContain("got <redacted>")
    expect(logs.join()).not.toContain(key)
  }
  expect(inspect(Auth.apiKeys({ keys }), { depth: null })).not.toContain(key)
})

it("is no way into an OAuth server", async () => {
  const auth = Auth.make({ authorizationServers: ["https://login.example"], verify: () => ada })
  const { root } = await listen({ items, auth })
  const response = await postStateless(root, call(1, "whoami"), { headers: { "x-api-key": key } })
  expect(response.status).toBe(401)
  expect(response.headers.get("www-authenticate")).toMatch(/^Bearer resource_metadata/)
})

it.each([
  [undefined, "needs an object"],
  [{}, "is required"],
  [{ keys, verify: () => ada }, "not both"],
  [keys, "takes only"],
  [{ keys: null }, "not null"],
  [{ keys: [key] }, "not array"],
  [{ keys: {} }, "at least one"],
  [{ keys: new Map([[key, ada]]) }, "plain object"],
  [{ keys: { ada: key } }, "to its owner"],
  [{ keys: { [key]: { caller: "" } } }, "to its owner"],
  [{ keys: { [key]: { caller: "ada", scope: ["read"] } } }, "other than caller"],
  [{ keys: { [key]: { caller: "ada", scopes: "read" } } }, "array of scopes"],
  [{ keys: { [key]: ada, [`${key}\n`]: ada } }, "twice"],
  [{ keys, scopes: ["two words"] }, "ASCII"],
  ...["", " \n", '""', "Bearer ", "sk-a sk-b", "sk-é"].map((bad) => [{ keys: { [bad]: ada } }, '"ada" that is empty']),
  ...["undefined", "Bearer undefined", "null", "${KEY}", "$API_KEY", "%KEY%", "<redacted>"].map((bad) => [
    { keys: { ...keys, [bad]: ada } },
    "placeholder"
  ])
])("refuses to start with %j, and repeats no key", async (options, words) => {
  const error = await open(options).catch((failure) => failure)
  expect(error).toMatchObject({ _tag: "InvalidConfig", message: expect.stringContaining(words) })
  expect(inspect(error)).not.toContain("sk-")
})
