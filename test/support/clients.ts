/** The two official clients, on each transport and in each era that they have. */
import * as V2 from "@modelcontextprotocol/client"
import { StdioClientTransport as Stdio2 } from "@modelcontextprotocol/client/stdio"
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js"
import { SSEClientTransport as Sse1 } from "@modelcontextprotocol/sdk/client/sse.js"
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js"
import { StreamableHTTPClientTransport as Http1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js"
import * as Types1 from "@modelcontextprotocol/sdk/types.js"
import { onTestFinished } from "vitest"

export const clients = [
  { name: "SDK 1 over stdio", sdk: 1, transport: "stdio", stateless: false },
  { name: "SDK 2 over stdio", sdk: 2, transport: "stdio", stateless: false },
  { name: "SDK 2 over stdio, 2026-07-28", sdk: 2, transport: "stdio", stateless: true },
  { name: "SDK 1 over Streamable HTTP", sdk: 1, transport: "http", stateless: false },
  { name: "SDK 2 over Streamable HTTP", sdk: 2, transport: "http", stateless: false },
  { name: "SDK 2 over Streamable HTTP, 2026-07-28", sdk: 2, transport: "http", stateless: true },
  { name: "SDK 1 over HTTP+SSE", sdk: 1, transport: "sse", stateless: false },
  { name: "SDK 2 over HTTP+SSE", sdk: 2, transport: "sse", stateless: false }
]
export const stdioClients = clients.filter(({ transport }) => transport === "stdio")
export const httpClients = clients.filter(({ transport }) => transport !== "stdio")

const transports = {
  1: { stdio: Stdio1, http: Http1, sse: Sse1 },
  2: { stdio: Stdio2, http: V2.StreamableHTTPClientTransport, sse: V2.SSEClientTransport }
}

/** SDK 1 names a method by its schema. */
const schemaOf = (method: string) => Object.values(Types1).find((schema) => schema?.shape?.method?.value === method)

/**
 * Connects to a program that it spawns (`args`, `cwd`, `env`) or to a server at `root`, until the test ends. `answers`
 * and `notifications` map the server's methods to functions of their params.
 */
export const connectClient = async (kind, options) => {
  const { args, cwd, env, root, headers, capabilities = {}, answers = {}, notifications = {} } = options
  const Transport = transports[kind.sdk][kind.transport]
  const transport =
    kind.transport === "stdio"
      ? new Transport({ command: process.execPath, args, cwd, env, stderr: "ignore" })
      : new Transport(new URL(`${root}/${kind.transport === "http" ? "mcp" : "sse"}`), { requestInit: { headers } })
  const client = new (kind.sdk === 1 ? Client1 : V2.Client)(
    { name: "test", version: "1" },
    { capabilities, ...(kind.stateless && { versionNegotiation: { mode: "auto" } }) }
  )
  const key = (method: string) => (kind.sdk === 1 ? schemaOf(method) : method)
  for (const [method, answer] of Object.entries(answers)) {
    client.setRequestHandler(key(method), ({ params }) => answer(params))
  }
  for (const [method, hear] of Object.entries(notifications)) {
    client.setNotificationHandler(key(method), ({ params }) => hear(params))
  }
  await client.connect(transport)
  onTestFinished(() => client.close())
  /** `callTool`, whose request options the two take in different places. */
  const call = (name: string, input = {}, more = {}) =>
    kind.sdk === 1
      ? client.callTool({ name, arguments: input }, undefined, more)
      : client.callTool({ name, arguments: input }, more)
  return { client, transport, call }
}
