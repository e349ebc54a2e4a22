/** The ceiling: parse, reply, and nothing else. It validates nothing and bounds nothing. */
import { httpPort, identity, serveLines, sleep, structuredResult, summarize, textResult } from "./common.ts"

interface Message {
  readonly id?: number
  readonly method: string
  readonly params: {
    readonly name: "echo" | "summarize" | "blob" | "sleep"
    readonly arguments: { text: string; rows: Array<{ price: number }>; bytes: number; ms: number }
  }
}

const handshake = { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: identity }

const answer = ({ id, method, params }: Message, send: (reply: string) => void) => {
  const reply = (result: object) => send(JSON.stringify({ jsonrpc: "2.0", id, result }))
  if (method === "initialize") return reply(handshake)
  switch (params.name) {
    case "echo":
      return reply(textResult(params.arguments.text))
    case "summarize":
      return reply(structuredResult(summarize(params.arguments.rows)))
    case "blob":
      return reply(textResult("x".repeat(params.arguments.bytes)))
    case "sleep":
      return void sleep(params.arguments.ms).then(() => reply(textResult("slept")))
  }
}

const serveHttp = async (port: number) => {
  const { listen } = await import("./listen.ts")
  // The replies of one turn of the event loop are written together, as ours are, or this would be no ceiling.
  const ready: Array<() => void> = []
  const later = (write: () => void) =>
    ready.push(write) === 1 && setImmediate(() => ready.splice(0).forEach((each) => each()))
  listen(port, (_, response, body) => {
    const message = body as Message
    if (message.id === undefined) return void response.writeHead(202).end()
    if (message.method === "initialize") response.setHeader("mcp-session-id", "bare")
    answer(message, (reply) => later(() => response.setHeader("content-type", "application/json").end(reply)))
  })
}

if (httpPort === undefined) serveLines(answer)
else await serveHttp(httpPort)
