/** What the `sluice-mcp` command serves when it is given no module. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Tool from "../../Tool.ts"
import { metaKeys, newest } from "../protocol/revision.ts"
import type { ProgramOptions } from "./program.ts"
import { identity } from "./identity.ts"

const hello = Tool.make("hello_world", {
  description: "Say hello to someone",
  input: Schema.Struct({ name: Schema.String.annotate({ description: "Name of the person to greet" }) }),
  handler: ({ name }) => Effect.succeed(`Hello, ${name}!`)
})

export const demo: ProgramOptions = { ...identity, items: [hello] }

export const tryIt = (url: string, needsKey: boolean): string => {
  const _meta = { [metaKeys.version]: newest, [metaKeys.capabilities]: {} }
  const params = { name: hello.name, arguments: { name: "world" }, _meta }
  const headers = [
    "Content-Type: application/json",
    `MCP-Protocol-Version: ${newest}`,
    "Mcp-Method: tools/call",
    `Mcp-Name: ${hello.name}`,
    ...(needsKey ? ["X-API-Key: YOUR-KEY"] : [])
  ]
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params })
  return `Try it:\ncurl ${url} ${headers.map((header) => `-H '${header}'`).join(" ")} -d '${body}'`
}
