/** What the driver sends, and the answer that it expects. */

export const LEGACY = "2025-11-25"
export const MODERN = "2026-07-28"
export type Revision = typeof LEGACY | typeof MODERN

export interface Call {
  readonly name: string
  readonly arguments: object
  readonly expected: { readonly text: string } | { readonly structuredContent: object }
}

export const echo = (text: string): Call => ({ name: "echo", arguments: { text }, expected: { text } })

export const smallEcho = echo("Hello, world!")

export const blob = (bytes: number): Call => ({
  name: "blob",
  arguments: { bytes },
  expected: { text: "x".repeat(bytes) }
})

export const sleep = (ms: number): Call => ({ name: "sleep", arguments: { ms }, expected: { text: "slept" } })

export const burn: Call = { name: "burn", arguments: { ms: 5 }, expected: { text: "burnt" } }

export const narrow: Call = { ...sleep(10), name: "narrow" }

export const summarize = (count: number): Call => {
  // Quarters add up exactly, in whatever order a server adds them.
  const rows = Array.from({ length: count }, (_, id) => ({ id, name: `Item ${id}`, price: id / 4, tags: ["a", "b"] }))
  const total = rows.reduce((sum, row) => sum + row.price, 0)
  return { name: "summarize", arguments: { rows }, expected: { structuredContent: { count, total } } }
}

export const clientInfo = { name: "bench", version: "1.0.0" }

const _meta = {
  "io.modelcontextprotocol/protocolVersion": MODERN,
  "io.modelcontextprotocol/clientInfo": clientInfo,
  "io.modelcontextprotocol/clientCapabilities": {}
}

/** Serialises a call once; only the id differs between requests. It stands last, as the official client writes it. */
export const requestFor = (call: Call, revision: Revision) => {
  const params = { name: call.name, arguments: call.arguments, ...(revision === MODERN && { _meta }) }
  const head = `{"method":"tools/call","params":${JSON.stringify(params)},"jsonrpc":"2.0","id":`
  return (id: number) => `${head}${id}}`
}

export const statelessRequest = (method: string, params: object) =>
  JSON.stringify({ method, params: { ...params, _meta }, jsonrpc: "2.0", id: 0 })

export const initialize = (overrides: object = {}) =>
  JSON.stringify({
    method: "initialize",
    params: { protocolVersion: LEGACY, capabilities: {}, clientInfo, ...overrides },
    jsonrpc: "2.0",
    id: 0
  })

export const initialized = JSON.stringify({ method: "notifications/initialized", jsonrpc: "2.0" })
