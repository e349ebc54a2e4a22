import { once } from "node:events"
import { createServer } from "node:http"
import { expect, it, onTestFinished, vi } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as outbound from "../../../../src/internal/base/undici.ts"
import { discoverKeys } from "../../../../src/internal/transport/auth/keys.ts"
import { clock } from "../../../support/clock.ts"
import { listen, postStateless } from "../../../support/http.ts"
import { audience, bearer, startIssuer } from "../../../support/issuer.ts"
import { startProvider } from "../../../support/provider.ts"
import { makeTools } from "../../../support/site.ts"
import { call, eventually, textOf } from "../../../support/wire.ts"

const oauth = "/.well-known/oauth-authorization-server"
const openid = "/.well-known/openid-configuration"

const open = async (issuer) => {
  const { root, logs } = await listen({ items: makeTools().items, auth: Auth.jwt({ issuer, audience }) })
  return { logs, ask: (token) => postStateless(root, call(1, "whoami"), { headers: bearer(token) }) }
}

/** An issuer at `path`, which serves `documents`: JSON, text, or a function that answers. Its keys are at another server. */
const start = async (path = "") => {
  const signer = await startIssuer()
  const documents = {}
  const requests = []
  const server = createServer(({ url }, response) => {
    requests.push(url)
    const document = documents[url]
    if (typeof document === "function") document(response)
    else
      response.writeHead(document ? 200 : 404).end(typeof document === "string" ? document : JSON.stringify(document))
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server.close().closeAllConnections())
  const issuer = `http://127.0.0.1:${server.address().port}${path}`
  const { ask, logs } = await open(issuer)
  const token = await signer.sign({ iss: issuer, exp: 2 ** 32 })
  const metadata = { issuer, jwks_uri: signer.options.jwksUrl }
  return { signer, documents, requests, metadata, logs, status: async () => (await ask(token)).status }
}

it("finds the keys of a real provider", async () => {
  const provider = await startProvider()
  const { ask } = await open(provider.options.issuer)
  const { access_token: token } = await provider.signIn("ada", { resource: audience, scope: "read" })
  expect(textOf(await (await ask(token)).json())).toBe("ada")
})

it.each([
  ["", [oauth]],
  ["", [oauth, openid]],
  ["/", [oauth, openid]],
  ["/team", [`${oauth}/team`]],
  ["/team/", [`${oauth}/team`, `${openid}/team`, `/team${openid}`]]
])("for the path %j asks for %j, on first need and once for all callers", async (path, tried) => {
  const { documents, metadata, requests, signer, status } = await start(path)
  documents[tried.at(-1)] = metadata
  expect(requests).toEqual([])
  expect([...(await Promise.all([status(), status(), status()])), await status()]).toEqual([200, 200, 200, 200])
  expect([requests, signer.requests]).toEqual([tried, ["/jwks"]])
})

it.each([
  ["another issuer", (metadata) => ({ ...metadata, issuer: `${metadata.issuer}/` }), "its issuer is"],
  ["no keys", ({ issuer }) => ({ issuer }), "jwks_uri"],
  ["keys that are not behind https", ({ issuer }) => ({ issuer, jwks_uri: "data:,{}" }), "jwks_uri"],
  ["a web page", () => "<html>", "JSON"],
  ["a redirect", () => (response) => response.writeHead(302, { location: "/moved" }).end(), "status 302"],
  ["a byte too many", (metadata) => JSON.stringify(metadata).padEnd(2 ** 20 + 1), "longer than"]
])("passes over a document with %s, says why, and recovers", async (_, spoil, words) => {
  const { documents, metadata, signer, status, logs } = await start()
  Object.assign(documents, { [oauth]: spoil(metadata), "/moved": metadata })
  expect([await status(), signer.requests]).toEqual([503, []])
  expect(logs.join()).toContain(words)
  documents[openid] = JSON.stringify(metadata).padEnd(2 ** 20)
  await clock.advance(1000)
  expect(await status()).toBe(200)
})

it("asks a failing issuer once a second", async () => {
  const { requests, status } = await start()
  clock.stop()
  for (let count = 0; count < 20; count++) expect(await status()).toBe(503)
  await clock.advance(999)
  expect([await status(), requests]).toEqual([503, [oauth, openid]])
  await clock.advance(1)
  expect([await status(), requests.length]).toEqual([503, 4])
})

it("gives up on a document that never ends", async () => {
  const { documents, requests, status, logs } = await start()
  documents[oauth] = (response) => response.write("{")
  const answered = status()
  await eventually(() => requests.length > 0)
  await clock.advance(5000)
  expect([await answered, logs.join()]).toEqual([503, expect.stringContaining("did not answer in time")])
})

it("follows keys that move, and keeps their address while the metadata is down", async () => {
  const { documents, metadata, requests, signer, status } = await start()
  const keys = await (await fetch(metadata.jwks_uri)).json()
  documents["/keys"] = JSON.stringify(keys).padEnd(2 ** 20)
  for (const document of [metadata, { ...metadata, jwks_uri: `${metadata.issuer}/keys` }, undefined]) {
    documents[oauth] = document
    expect(await status()).toBe(200)
    await clock.advance(600_000)
  }
  expect([requests, signer.requests.length]).toEqual([[oauth, oauth, "/keys", oauth, openid, "/keys"], 2])
  documents["/keys"] += " "
  expect(await status()).toBe(503)
})

it.each(["http://login.example/jwks", "https://127.0.0.1/jwks"])("refuses %s from a remote issuer", async (address) => {
  const issuer = "https://login.example"
  const body = [Buffer.from(JSON.stringify({ issuer, jwks_uri: address }))]
  const request = vi.spyOn(outbound, "request").mockResolvedValue({ status: 200, body })
  onTestFinished(() => request.mockRestore())
  await expect(discoverKeys(issuer)).rejects.toThrow("jwks_uri")
})

it.each([undefined, "", "login.example", "http://login.example", "https://login.example?team=1"])(
  "refuses to start with the issuer %j",
  async (issuer) => {
    await expect(open(issuer)).rejects.toMatchObject({ _tag: "InvalidConfig", field: "auth.issuer" })
  }
)
