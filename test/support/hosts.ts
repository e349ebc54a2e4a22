/** The official clients as hosts that sign in, with a user who says yes to everything. */
import * as V2 from "@modelcontextprotocol/client"
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js"
import { SSEClientTransport as Sse1 } from "@modelcontextprotocol/sdk/client/sse.js"
import { StreamableHTTPClientTransport as Http1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js"
import { onTestFinished } from "vitest"
import { redirectUri, User } from "./login.ts"

const transports = {
  1: { http: Http1, sse: Sse1 },
  2: { http: V2.StreamableHTTPClientTransport, sse: V2.SSEClientTransport }
}

/** `kind` is one of `httpClients`. With `clientMetadataUrl`, it comes by that document. */
export const officialHost = async (kind, root: string, { name = "ada", clientMetadataUrl } = {}) => {
  const host = { visits: 0, stored: {} }
  const { stored } = host
  let back
  const authProvider = {
    redirectUrl: redirectUri,
    clientMetadataUrl,
    clientMetadata: {
      client_name: "Official client",
      redirect_uris: [redirectUri],
      token_endpoint_auth_method: "client_secret_post"
    },
    clientInformation: () => stored.client,
    saveClientInformation: (client) => void (stored.client = client),
    tokens: () => stored.tokens,
    saveTokens: (tokens) => void (stored.tokens = tokens),
    codeVerifier: () => stored.verifier,
    saveCodeVerifier: (verifier) => void (stored.verifier = verifier),
    discoveryState: () => stored.discovery,
    saveDiscoveryState: (discovery) => void (stored.discovery = discovery),
    invalidateCredentials: (what) => what === "tokens" && delete stored.tokens,
    redirectToAuthorization: async (url) => {
      host.visits++
      back = new URL((await new User(name).goThrough(url.href)).url).searchParams
    }
  }
  let client, transport
  const open = () => {
    transport = new transports[kind.sdk][kind.transport](
      new URL(`${root}/${kind.transport === "http" ? "mcp" : "sse"}`),
      { authProvider }
    )
    client = new (kind.sdk === 1 ? Client1 : V2.Client)(
      { name: "test", version: "1" },
      kind.stateless ? { versionNegotiation: { mode: "auto" } } : {}
    )
    return client.connect(transport)
  }
  /** Each client throws once it has sent its user away, and the host then brings the code and tries again. */
  const signingIn = async (work) => {
    try {
      return await work()
    } catch (error) {
      if (back === undefined) throw error
      const query = back
      back = undefined
      await transport.finishAuth(kind.sdk === 1 ? query.get("code") : query)
      return work()
    }
  }
  await signingIn(open)
  onTestFinished(() => client.close())
  return Object.assign(host, {
    call: async (tool) => (await signingIn(() => client.callTool({ name: tool, arguments: {} }))).content[0].text,
    reconnect: () => client.close().then(() => signingIn(open))
  })
}
