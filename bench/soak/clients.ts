/** A client for each transport. Whatever the server sends goes to the ledger. */
import type { ChildProcess } from "node:child_process"
import * as Http from "node:http"
import type { Readable } from "node:stream"
import { LEGACY, MODERN } from "../driver/messages.ts"
import type { Ledger } from "./ledger.ts"

export interface Outgoing {
  readonly id?: number | string | null | undefined
  readonly method?: unknown
  readonly params?: { readonly name?: string; readonly _meta?: object; readonly [field: string]: unknown }
  readonly result?: object
}

export interface Client {
  readonly stateless: boolean
  /** With `slow`, its reply is left unread for a moment. Gives a function that drops its POST, if it has one. */
  readonly send: (message: Outgoing | string, slow?: boolean) => () => void
  /** Closes the connections that carry nothing. */
  readonly rest: () => void
  /** Goes away without a word. */
  readonly vanish: () => void
}

export interface Target {
  readonly process: ChildProcess
  readonly root: string
  readonly ledger: Ledger
}

const stallMillis = 10

const stall = (stream: Readable) => {
  stream.pause()
  setTimeout(() => stream.resume(), stallMillis)
}

const readLines = (stream: Readable, onLine: (line: string) => void) => {
  let partial = ""
  stream.setEncoding("utf8").on("data", (text: string) => {
    const lines = text.split("\n")
    lines[0] = partial + lines[0]
    partial = lines.pop() as string
    lines.forEach(onLine)
  })
  stream.on("end", () => onLine(partial))
}

const encode = (message: Outgoing | string) =>
  typeof message === "string" ? message : JSON.stringify({ jsonrpc: "2.0", ...message })

const handshake = async (ledger: Ledger, client: Client) => {
  const params = {
    protocolVersion: LEGACY,
    capabilities: { elicitation: {} },
    clientInfo: { name: "soak", version: "1" }
  }
  const reply = await ledger.track((ticket) => {
    client.send({ id: ticket.id, method: "initialize", params })
    return ticket.next()
  })
  if (reply.result === undefined) throw new Error(`the handshake failed: ${JSON.stringify(reply)}`)
  return client
}

const stdio = ({ process: { stdin, stdout }, ledger }: Target) => {
  readLines(stdout as Readable, (line) => line && ledger.receive(line))
  const send: Client["send"] = (message, slow) => {
    if (slow) stall(stdout as Readable)
    stdin?.write(`${encode(message)}\n`)
    return () => {}
  }
  return handshake(ledger, { stateless: false, send, rest: () => {}, vanish: () => {} })
}

/** One client's connections. */
const dial = ({ root, ledger }: Target) => {
  const agent = new Http.Agent({ keepAlive: true, noDelay: true })
  let gone = false
  const open = (method: string, path: string, headers: Http.OutgoingHttpHeaders, slow = false) => {
    let dropped = false
    const accept = "application/json, text/event-stream"
    const options = { method, agent, headers: { accept, "content-type": "application/json", ...headers } }
    const request = Http.request(root + path, options)
    const broken = (error: Error) => gone || dropped || ledger.fault(`${method} ${path}: ${error.message}`)
    request.on("error", broken).on("response", (response) => {
      readLines(response.on("error", broken), (line) => {
        const text = line.startsWith("data: ") ? line.slice("data: ".length) : line
        if (text.startsWith("{") && !gone && !dropped) ledger.receive(text)
      })
      if (slow) stall(response)
    })
    const drop = () => {
      dropped = true
      request.destroy()
    }
    return { request, drop }
  }
  return {
    post: (path: string, headers: Http.OutgoingHttpHeaders, message: Outgoing | string, slow?: boolean) => {
      const posted = open("POST", path, headers, slow)
      posted.request.end(encode(message))
      return posted
    },
    /** Opens an event stream, and gives it with its first event. */
    get: (path: string, headers: Http.OutgoingHttpHeaders) =>
      new Promise<[Readable, string]>((resolve, reject) => {
        const { request } = open("GET", path, headers)
        request.end().on("response", (response) => {
          if (response.statusCode === 200) response.once("data", (first: string) => resolve([response, first]))
          else reject(new Error(`GET ${path}: HTTP ${response.statusCode}`))
        })
      }),
    rest: () => Object.values(agent.freeSockets).forEach((sockets) => sockets?.forEach((socket) => socket.destroy())),
    vanish: () => {
      gone = true
      agent.destroy()
    }
  }
}

const statelessMeta = {
  "io.modelcontextprotocol/protocolVersion": MODERN,
  "io.modelcontextprotocol/clientCapabilities": { elicitation: {} }
}

const stateless = async (target: Target): Promise<Client> => {
  const { post, rest, vanish } = dial(target)
  const send: Client["send"] = (message, slow) => {
    const version = { "mcp-protocol-version": MODERN }
    if (typeof message === "string") return post("/mcp", version, message).drop
    const { method, params } = message
    const headers = { ...version, "mcp-method": String(method), ...(params?.name && { "mcp-name": params.name }) }
    const _meta = { ...statelessMeta, ...params?._meta }
    return post("/mcp", headers, { ...message, params: { ...params, _meta } }, slow).drop
  }
  return { stateless: true, send, rest, vanish }
}

const session = async (target: Target) => {
  const { post, get, rest, vanish } = dial(target)
  const headers: Http.OutgoingHttpHeaders = { "mcp-protocol-version": LEGACY }
  const send: Client["send"] = (message, slow) => {
    const { request, drop } = post("/mcp", headers, message, slow)
    request.on("response", (response) => (headers["mcp-session-id"] ??= response.headers["mcp-session-id"]))
    return drop
  }
  const client = await handshake(target.ledger, { stateless: false, send, rest, vanish })
  await get("/mcp", headers)
  return client
}

const sse = async (target: Target) => {
  const { post, get, rest, vanish } = dial(target)
  const [stream, first] = await get("/sse", {})
  const endpoint = /^data: (.*)$/m.exec(first)?.[1] ?? ""
  const send: Client["send"] = (message, slow) => {
    if (slow) stall(stream)
    return post(endpoint, {}, message).drop
  }
  return handshake(target.ledger, { stateless: false, send, rest, vanish })
}

/** `crowd` has the requests of `session`, and then greedy and quiet callers. */
export const transports = { stdio, stateless, session, sse, crowd: session } satisfies Record<
  string,
  (to: Target) => Promise<Client>
>
export type Transport = keyof typeof transports
