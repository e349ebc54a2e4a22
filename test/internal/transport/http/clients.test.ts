/** The official clients over HTTP, in what depends on the transport: progress, cancel, resumption and OAuth. */
import * as V2 from "@modelcontextprotocol/client"
import { ClientCredentialsProvider } from "@modelcontextprotocol/sdk/client/auth-extensions.js"
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js"
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js"
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import { connectClient, httpClients } from "../../../support/clients.ts"
import { listen } from "../../../support/http.ts"
import { startIssuer } from "../../../support/issuer.ts"
import { makeTools } from "../../../support/site.ts"
import { eventually } from "../../../support/wire.ts"

const sdks = {
  1: {
    Client: Client1,
    Provider: ClientCredentialsProvider,
    http: StreamableHTTPClientTransport,
    sse: SSEClientTransport
  },
  2: {
    Client: V2.Client,
    Provider: V2.ClientCredentialsProvider,
    http: V2.StreamableHTTPClientTransport,
    sse: V2.SSEClientTransport
  }
}

const open = async (kind) => {
  const tools = makeTools()
  const { root } = await listen({ items: tools.items })
  return { ...tools, ...(await connectClient(kind, { root })) }
}

describe.each(httpClients)("$name", (kind) => {
  it("hears progress before the result", async () => {
    const { call, release } = await open(kind)
    const heard = []
    const result = call("hold", {}, { onprogress: ({ progress }) => heard.push(progress) })
    await eventually(() => heard.length > 0)
    release()
    expect((await result).content[0].text).toBe("released")
    expect(heard[0]).toBe(1)
  })

  it("cancels a call, and goes on", async () => {
    const { call, running, seen } = await open(kind)
    const abort = new AbortController()
    const cancelled = call("hold", {}, { signal: abort.signal }).catch(() => "cancelled")
    await running(1)
    abort.abort()
    await running(0)
    expect([await cancelled, seen.interrupted]).toEqual(["cancelled", 1])
    expect((await call("echo", { text: "a" })).content[0].text).toBe("a")
  })

  it("loses only the call whose message is too long", async () => {
    const { call } = await open(kind)
    await expect(call("echo", { text: "x".repeat(1_000_000) })).rejects.toThrow("maxMessageBytes")
    expect((await call("echo", { text: "a" })).content[0].text).toBe("a")
  })

  it("finds the issuer from a challenge, and comes back with a token for this endpoint", async () => {
    const issuer = await startIssuer()
    // The audience is the server's URL, which is known only once it listens.
    let jwt
    const auth = Auth.make({ authorizationServers: [issuer.options.issuer], verify: (token) => jwt.verify(token) })
    const { root } = await listen({ items: makeTools().items, auth })
    const audience = `${root}/${kind.transport === "sse" ? "sse" : "mcp"}`
    jwt = Auth.jwt({ ...issuer.options, audience })

    const { Client, Provider, [kind.transport]: Transport } = sdks[kind.sdk]
    const authProvider = new Provider({ clientId: "id", clientSecret: "secret", expectedIssuer: issuer.options.issuer })
    const client = new Client(
      { name: "test", version: "1" },
      kind.stateless ? { versionNegotiation: { mode: "auto" } } : {}
    )
    await client.connect(new Transport(new URL(audience), { authProvider }))
    onTestFinished(() => client.close())
    expect((await client.callTool({ name: "whoami" })).content[0].text).toBe("service")
    expect(issuer.grants).toMatchObject([{ resource: audience }])
  })
})

const inSessions = httpClients.filter(({ transport, stateless }) => transport === "http" && !stateless)

it.each(inSessions)("$name resumes a reply whose stream was cut", async (kind) => {
  const { fetch } = globalThis
  let cut
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
    const response = await fetch(url, init)
    if (!init?.body?.includes("hold")) return response
    const cable = new TransformStream({ start: (controller) => void (cut = () => controller.terminate()) })
    return new Response(response.body.pipeThrough(cable), response)
  })
  onTestFinished(() => spy.mockRestore())

  const { call, release, seen } = await open(kind)
  const result = call("hold", {}, { onprogress: ({ progress }) => progress === 1 && cut() })
  await eventually(() => spy.mock.calls.some(([, init]) => new Headers(init?.headers).has("last-event-id")))
  release()
  expect((await result).content[0].text).toBe("released")
  expect(seen).toMatchObject({ finished: 1, interrupted: 0 })
})
