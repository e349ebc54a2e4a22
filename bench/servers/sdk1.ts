/** `@modelcontextprotocol/sdk` 1.x. It has no 2026-07-28; its stateless HTTP is 2025-11-25 without a session. */
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js"
import type { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js"
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js"
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv"
import { httpPort, identity, isShared } from "./common.ts"
import { configs, handlers } from "./zod-tools.ts"

// Left to itself, the SDK builds a new Ajv for each server, and so for each stateless request.
const jsonSchemaValidator = new AjvJsonSchemaValidator()

const makeServer = () => {
  const server = new McpServer(identity, { jsonSchemaValidator })
  server.registerTool("echo", configs.echo, handlers.echo)
  server.registerTool("summarize", configs.summarize, handlers.summarize)
  server.registerTool("blob", configs.blob, handlers.blob)
  server.registerTool("sleep", configs.sleep, handlers.sleep)
  if (isShared) {
    server.registerTool("burn", configs.sleep, handlers.burn)
    server.registerTool("narrow", configs.sleep, handlers.narrow)
  }
  return server
}

const serveHttp = async (port: number) => {
  const { StreamableHTTPServerTransport } = await import("@modelcontextprotocol/sdk/server/streamableHttp.js")
  const { isInitialize, listen } = await import("./listen.ts")
  const sessions = new Map<unknown, StreamableHTTPServerTransport>()

  listen(port, async (request, response, body) => {
    const session = sessions.get(request.headers["mcp-session-id"])
    if (session) return session.handleRequest(request, response, body)

    const server = makeServer()
    const opensSession = isInitialize(body)
    const transport: StreamableHTTPServerTransport = new StreamableHTTPServerTransport({
      enableJsonResponse: true,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      ...(opensSession && { sessionIdGenerator: () => crypto.randomUUID() })
    })
    if (!opensSession) response.on("close", () => void server.close())
    // The SDK's own types disagree with each other under `exactOptionalPropertyTypes`.
    await server.connect(transport as Transport)
    await transport.handleRequest(request, response, body)
  })
}

await (httpPort === undefined ? makeServer().connect(new StdioServerTransport()) : serveHttp(httpPort))
