/** The library with default limits, and a server of the official SDK for each caller. A slow function gives the headers of five other mounts. */
import { setTimeout as delay } from "node:timers/promises"
import { McpServer } from "@modelcontextprotocol/server"
import * as Cli from "sluice-mcp/Cli"
import * as Gateway from "sluice-mcp/Gateway"
import * as z from "zod"
import { caller, sharedTools } from "../servers/shared-tools.ts"

const server = (): McpServer => {
  const made = new McpServer({ name: "mounted", version: "1" })
  for (let at = 0; at < 30; at++) {
    const inputSchema = z.object({
      text: z.string().optional(),
      count: z.number().optional(),
      kind: z.enum(["a", "b"]).optional()
    })
    made.registerTool(`tool${at}`, { inputSchema }, () => ({ content: [{ type: "text", text: "x" }] }))
  }
  return made
}

/** It never answers in time, so no connection is made. */
const headers = (): Promise<Record<string, string>> => delay(600_000, {}, { ref: false })

const mounts = [
  Gateway.mount({ server }, { prefix: "sdk_" }),
  ...[0, 1, 2, 3, 4].map((at) => Gateway.mount({ url: "http://127.0.0.1:1", headers }, { prefix: `keyed${at}_` }))
]

Cli.run({ name: "mounted", items: [...sharedTools, ...mounts], caller })
