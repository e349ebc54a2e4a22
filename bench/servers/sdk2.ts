/** `@modelcontextprotocol/server` 2.x, with `@modelcontextprotocol/node` for HTTP. */
import type { NodeIncomingMessageLike, NodeStreamableHTTPServerTransport } from "@modelcontextprotocol/node"
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server"
import { serveStdio } from "@modelcontextprotocol/server/stdio"
import { httpPort, identity, isShared } from "./common.ts"
import { configs, handlers } from "./zod-tools.ts"

const makeServer = () => {
  const server = new McpServer(identity)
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
  const { NodeStreamableHTTPServerTransport, toNodeHandler } = await import("@modelcontextprotocol/node")
  const { isInitialize, listen } = await import("./listen.ts")
  const stateless = toNodeHandler(createMcpHandler(makeServer, { legacy: "reject" }))
  const sessions = new Map<unknown, NodeStreamableHTTPServerTransport>()

  listen(port, async (request, response, body) => {
    const session = sessions.get(request.headers["mcp-session-id"])
    if (session) return session.handleRequest(request, response, body)
    // The SDK's type and Node's disagree under `exactOptionalPropertyTypes`.
    if (!isInitialize(body)) return stateless(request as NodeIncomingMessageLike, response, body)

    const transport: NodeStreamableHTTPServerTransport = new NodeStreamableHTTPServerTransport({
      enableJsonResponse: true,
      sessionIdGenerator: () => crypto.randomUUID(),
      onsessioninitialized: (id) => void sessions.set(id, transport)
    })
    await makeServer().connect(transport)
    await transport.handleRequest(request, response, body)
  })
}

if (httpPort === undefined) serveStdio(makeServer)
else await serveHttp(httpPort)
