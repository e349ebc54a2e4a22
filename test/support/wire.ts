/** Messages as a client writes them, and a way to wait for those that a server writes. */
import { setTimeout as sleep } from "node:timers/promises"

export const revisions = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"] as const

export const request = (id, method, params?) => ({ jsonrpc: "2.0", id, method, params })
export const notification = (method, params?) => ({ jsonrpc: "2.0", method, params })
export const cancel = (requestId) => notification("notifications/cancelled", { requestId })
export const call = (id, name, args?, more = {}) => request(id, "tools/call", { name, arguments: args, ...more })

export const initialize = (protocolVersion = "2025-11-25", capabilities = {}, id: unknown = "init") =>
  request(id, "initialize", { protocolVersion, capabilities, clientInfo: { name: "test", version: "1" } })

/** The same request in revision 2026-07-28. */
export const stateless = (message, capabilities = {}) => ({
  ...message,
  params: {
    ...message.params,
    _meta: {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientCapabilities": capabilities,
      ...message.params?._meta
    }
  }
})

export const textOf = (reply) => reply.result.content.map((block) => block.text).join("")

export const toText = (message) => (typeof message === "string" ? message : JSON.stringify(message))

/** Polls until `check` gives something truthy, and returns that. */
export const eventually = async (check, millis = 40_000) => {
  // `uptime` is real time, whatever a test does to the clock.
  for (const deadline = process.uptime() + millis / 1000; ; await sleep(5)) {
    const value = await check()
    if (value) return value
    if (process.uptime() > deadline) throw new Error(`Still not true after ${millis} ms: ${check}`)
  }
}

/** What a server has written so far. */
export class Inbox {
  readonly lines: Array<string> = []
  readonly messages = []
  readonly #taken = new Set()
  readonly #decoder = new TextDecoder()
  #partial = ""

  add(line: string) {
    this.lines.push(line)
    this.messages.push(JSON.parse(line))
  }

  feed(bytes: Uint8Array) {
    const lines = (this.#partial + this.#decoder.decode(bytes, { stream: true })).split("\n")
    this.#partial = lines.pop()
    for (const line of lines) this.add(line)
  }

  /** The first matching message that has not been taken yet. */
  take(matches = (_message) => true) {
    return eventually(() => {
      const found = this.messages.find((message) => !this.#taken.has(message) && matches(message))
      if (found !== undefined) this.#taken.add(found)
      return found
    })
  }

  reply(id) {
    return this.take((message) => message.id === id && message.method === undefined)
  }

  /** The next notification or request from the server with this method. */
  notice(method: string) {
    return this.take((message) => message.method === method)
  }
}
