/** Streamable HTTP over raw loopback sockets. */
import { once } from "node:events"
import * as Net from "node:net"
import { setTimeout as delay } from "node:timers/promises"
import { checkHandshake } from "./answers.ts"
import { type Child, type Program, start } from "./child.ts"
import { exchange, type Link, makeLink } from "./link.ts"
import { type Call, initialize, initialized, LEGACY, MODERN, type Revision } from "./messages.ts"
import { makeResponseReader, messageOf, type Response } from "./responses.ts"

export const host = "127.0.0.1"

export interface Connection extends Link<Response> {
  readonly socket: Net.Socket
}

export type Headers = Readonly<Record<string, string>>

export const keyOf = (caller: string) => `benchmark-key-of-${caller}`

/** Our shared servers tell callers apart by the first header, and the command by the second. */
export const asCaller = (name: string): Headers => ({ "X-Caller": name, Authorization: `Bearer ${keyOf(name)}` })

// Reads are handled one at a time and copied out at once, so every socket can share this.
const readBuffer = Buffer.allocUnsafe(65_536)

export const connect = async (port: number): Promise<Connection> => {
  const { link, deliver, fail } = makeLink<Response>((data) => socket.write(data))
  const read = makeResponseReader()
  const callback = (length: number) => {
    deliver(read(readBuffer.toString("latin1", 0, length)))
    return true
  }
  const socket: Net.Socket = Net.connect({ host, port, noDelay: true, onread: { buffer: readBuffer, callback } })
  socket.on("error", fail).on("close", () => fail(new Error("the connection closed")))
  await once(socket, "connect")
  return { ...link, socket }
}

/** Opens `count` connections for the length of `use`. */
export const withConnections = async <A>(
  port: number,
  count: number,
  use: (connections: ReadonlyArray<Connection>) => Promise<A>
) => {
  const connections = await Promise.all(Array.from({ length: count }, () => connect(port)))
  return use(connections).finally(() => connections.forEach(({ socket }) => socket.destroy()))
}

export const withConnection = <A>(port: number, use: (connection: Connection) => Promise<A>) =>
  withConnections(port, 1, ([connection]) => use(connection as Connection))

export const freePort = async () => {
  const server = Net.createServer().listen(0, host)
  await once(server, "listening")
  const { port } = server.address() as Net.AddressInfo
  await once(server.close(), "close")
  return port
}

/** Starts a server on a free port, and waits until it accepts a connection. */
export const serve = async (program: Program): Promise<Child & { readonly port: number }> => {
  const port = await freePort()
  const child = start(program, program.httpArgs?.(host, port) ?? ["-t", "http", "--address", `${host}:${port}`])
  child.process.stdout.resume()
  for (let tries = 0; tries < 400; tries++) {
    const ended = await Promise.race([child.ended, delay(50)])
    if (ended) throw ended
    if (await withConnection(port, async () => true).catch(() => false)) return { ...child, port }
  }
  await child.stop()
  throw new Error("the server did not listen in 20 s")
}

export const json: Headers = { Accept: "application/json, text/event-stream", "Content-Type": "application/json" }

/** The start of a POST, up to the header that frames its body. */
export const postHead = (port: number, headers: Headers, path = "/mcp") => {
  const lines = Object.entries({ Host: `${host}:${port}`, ...json, ...headers })
  return lines.reduce((head, [name, value]) => `${head}${name}: ${value}\r\n`, `POST ${path} HTTP/1.1\r\n`)
}

/** Builds the headers once, and gives a function from a body to a whole request. */
export const post = (port: number, headers: Headers = {}, path?: string) => {
  const head = postHead(port, headers, path)
  return (body: string) => `${head}Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`
}

export const statelessHeaders = (call: Call, revision: Revision): Headers => ({
  "MCP-Protocol-Version": revision,
  ...(revision === MODERN && { "Mcp-Method": "tools/call", "Mcp-Name": call.name })
})

/** Checks the response to `initialize`, and gives the headers of the session that it opened. */
const sessionHeaders = (response: Response): Headers => {
  checkHandshake(messageOf(response))
  const id = /\nmcp-session-id: *(\S+)/i.exec(response.head)?.[1]
  if (id === undefined) throw new Error("the handshake opened no session")
  return { "MCP-Protocol-Version": LEGACY, "Mcp-Session-Id": id }
}

export const openSession = (port: number, caller: Headers = {}) =>
  withConnection(port, async (connection) => {
    const headers = { ...caller, ...sessionHeaders(await exchange(connection, post(port, caller)(initialize()))) }
    const { status } = await exchange(connection, post(port, headers)(initialized))
    if (status !== 202) throw new Error(`HTTP ${status} for notifications/initialized`)
    return headers
  })
