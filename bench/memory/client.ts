/** Any number of peers of one server, on stdio or over HTTP. It notes how each request ends, and never retries. */
import { Agent, type IncomingMessage, request } from "node:http"
import * as Net from "node:net"
import { createInterface } from "node:readline"
import type { Child } from "../driver/child.ts"
import * as Http from "../driver/http.ts"
import { clientInfo, LEGACY, MODERN } from "../driver/messages.ts"
import * as Stdio from "../driver/stdio.ts"

export interface Target extends Child {
  readonly port?: number
  /** What the name and the arguments of a tool become on this server. */
  readonly callOf: (name: string, args: string) => readonly [name: string, args: string]
}

export interface Habits {
  /** Nobody, if it is empty. */
  readonly caller?: string
  readonly modern?: boolean
  readonly headers?: Http.Headers
  /** The JSON of its answer to every ask. Without one, it abandons them. */
  readonly answer?: string
  /** Whether it leaves its replies unread. */
  readonly deaf?: boolean
  /** What its handshake has besides. */
  readonly hello?: object
}

interface Message {
  readonly id?: number
  readonly method?: string
  readonly error?: { readonly code: number; readonly message: string }
  readonly result?: { readonly isError?: boolean; readonly content?: ReadonlyArray<{ readonly text: string }> }
}

const capabilities = { sampling: {}, elicitation: { form: {} }, extensions: { "io.modelcontextprotocol/tasks": {} } }
const meta = JSON.stringify({
  "io.modelcontextprotocol/protocolVersion": MODERN,
  "io.modelcontextprotocol/clientCapabilities": capabilities
})

const ignore = () => {}
const endOf = ({ error, result }: Message) =>
  error ? `${error.code} ${error.message}` : result?.isError ? `isError ${result.content?.[0]?.text}` : "served"

export const connect = ({ port, callOf, ...child }: Target) => {
  /** How each request has ended: `served`, `cut`, an error, or `open` if it has not. */
  const ends: Array<string> = []
  const track = async (end: Promise<string>) => {
    const at = ends.push("open") - 1
    return (ends[at] = (await end).slice(0, 120))
  }
  const agent = new Agent({ keepAlive: true })
  const sockets: Array<Net.Socket> = []
  const waiting = new Map<number | undefined, (end: string) => void>()
  let lastId = 0
  let onLine: (line: string) => void = ignore
  const link = port === undefined ? Stdio.connect(child) : undefined
  link?.listen((lines) => lines.forEach((line) => onLine(line.toString())), ignore)

  const peer = async ({ caller = "greedy", modern, answer, deaf, hello, ...habits }: Habits = {}) => {
    const headers: Record<string, string> = { ...Http.json, ...(caller && Http.asCaller(caller)), ...habits.headers }
    let onResponse: () => void = ignore
    const responded = new Promise<void>((resolve) => (onResponse = resolve))
    const receive = (line: string) => {
      if (!/^(data: ?)?\{/.test(line)) return
      const message = JSON.parse(line.slice(line.indexOf("{"))) as Message
      if (message.method === undefined) waiting.get(message.id)?.(endOf(message))
      else if (answer && "id" in message)
        void send(`{"jsonrpc":"2.0","id":${JSON.stringify(message.id)},"result":${answer}}`)
    }
    /** Resolves when the response ends, which on stdio it never does. With no body, it opens the session's stream. */
    const send = (body?: string, more: Http.Headers = {}, reads = true) =>
      new Promise<string>((resolve) => {
        if (!reads) child.process.stdout.pause()
        if (link) return ((onLine = receive), link.send(`${body}\n`))
        const all = { ...headers, ...more }
        const read = (response: IncomingMessage) => {
          const [status, session] = [response.statusCode ?? 0, response.headers["mcp-session-id"]]
          if (session) headers["Mcp-Session-Id"] = String(session)
          response.on("close", () => setImmediate(resolve, status < 300 ? "cut" : `HTTP ${status}`))
          if (reads) createInterface(response).on("line", receive).on("error", ignore)
        }
        request({ agent, host: Http.host, port, path: "/mcp", method: body ? "POST" : "GET", headers: all }, read)
          .on("error", () => resolve("cut"))
          .on("response", onResponse)
          .on("close", onResponse)
          .end(body)
      })
    const frame = (id: number, method: string, members: string) =>
      `{"jsonrpc":"2.0","id":${id},"method":"${method}","params":{${members}${modern ? `,"_meta":${meta}` : ""}}}`
    const ask = (method: string, members: string, name?: string, reads = !deaf) =>
      new Promise<string>((resolve) => {
        const mirrors = { "MCP-Protocol-Version": MODERN, "Mcp-Method": method, ...(name && { "Mcp-Name": name }) }
        waiting.set(++lastId, resolve)
        void send(frame(lastId, method, members), modern ? mirrors : {}, reads).then(resolve)
      })
    if (!modern) {
      const members = JSON.stringify({ protocolVersion: LEGACY, clientInfo, capabilities, ...hello }).slice(1, -1)
      const end = await ask("initialize", members, undefined, true)
      if (end !== "served") {
        const fail = () => track(Promise.resolve(end))
        return { headers, responded, request: fail, call: fail, listen: fail }
      }
    }
    return {
      headers,
      /** Over HTTP, resolves when its first response has begun, or its connection has failed. */
      responded,
      request: (method: string, params: object) => track(ask(method, JSON.stringify(params).slice(1, -1))),
      call: (tool: string, given: string) => {
        const [name, args] = callOf(tool, given)
        return track(ask("tools/call", `"name":"${name}","arguments":${args}`, name))
      },
      listen: () => track(send(undefined, {}, !deaf))
    }
  }

  /** Writes bytes as they are, and over HTTP on a new connection, of which it reads no more than the first status. */
  const write = async (data: string | Buffer) => {
    if (link) return link.send(data)
    const socket = Net.connect(port!, Http.host).on("error", ignore)
    sockets.push(socket)
    const end = new Promise<string>((resolve) => {
      socket.on("close", () => resolve("cut"))
      socket.once("data", (head) => resolve(socket.pause() && `HTTP ${head.toString("latin1", 9, 12)}`))
    })
    void track(end)
    socket.write(data)
    await new Promise((resolve) => socket.on("connect", resolve).on("close", resolve))
  }

  const close = () => {
    child.process.stdout.resume()
    agent.destroy()
    for (const socket of sockets) socket.destroy()
  }
  return { ends, peer, write, close }
}

export type Client = ReturnType<typeof connect>
export type Peer = Awaited<ReturnType<Client["peer"]>>
