/** The costliest requests that we know, and the server that keeps them. */
import { fileURLToPath } from "node:url"
import { defaults } from "sluice-mcp/Limits"
import type { Program } from "../driver/child.ts"
import * as Http from "../driver/http.ts"
import { exchange } from "../driver/link.ts"
import { initialize } from "../driver/messages.ts"

export const hoarder: Program = {
  script: fileURLToPath(new URL("../servers/hoarder.js", import.meta.url)),
  nodeFlags: ["--expose-gc"]
}

/** V8 gives each of these objects 35 element slots, so parsed, this takes 50 times its size: the most that we found. */
const nest = (depth: number) => `${'{"34":'.repeat(depth)}0${"}".repeat(depth)}`

/** One character outside Latin-1 doubles the size of the whole frame's text. */
export const costly = (bytes: number) =>
  `["雷",${Array(Math.floor(bytes / (nest(120).length + 1)) - 1)
    .fill(nest(120))
    .join(",")}]`
export const longText = `["雷${"x".repeat(defaults.maxInputBytes - 1024)}"]`
/** A request of up to 512 bytes stays parsed while it waits. */
export const shortCostly = `[${nest(58)}]`

export const callOf = (id: number, tool: string, pad: string) =>
  `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"${tool}","arguments":{"pad":${pad}}}}`

export const canAsk = initialize({ capabilities: { roots: {} } })

/** The headers of a new session whose client can be asked. */
export const openAsking = (port: number, caller: Http.Headers = {}) =>
  Http.withConnection(port, async (connection) => ({
    ...caller,
    ...Http.sessionHeaders(await exchange(connection, Http.post(port, caller)(canAsk)))
  }))
