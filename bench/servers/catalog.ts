/** A stdio upstream that costs as little as one can. It lists as many tools as its argument says, and each is an `echo`. */
import { identity, serveLines, textResult } from "./common.ts"

interface Message {
  readonly id?: number | string
  readonly method: string
  readonly params: { readonly arguments: { readonly text: string } }
}

const described = (type: string, what: string) => ({ type, description: `The ${what}, as the service spells it.` })

/** About 700 bytes, so that the lists weigh what real ones do. */
const toolAt = (index: number) => ({
  name: `tool_${index}`,
  description: `Gives back its text, as tool number ${index} of this server. `.repeat(4),
  inputSchema: {
    type: "object",
    properties: {
      text: described("string", "text to give back"),
      owner: described("string", "owner of the project"),
      project: described("string", "name of the project"),
      page: described("integer", "number of the page")
    },
    required: ["text"]
  },
  annotations: { readOnlyHint: index % 2 === 0 }
})

const results: Readonly<Record<string, (message: Message) => object>> = {
  initialize: () => ({
    protocolVersion: "2025-11-25",
    capabilities: { tools: { listChanged: true } },
    serverInfo: identity
  }),
  "tools/list": () => ({ tools: Array.from({ length: Number(process.argv[2]) }, (_, index) => toolAt(index)) }),
  "tools/call": ({ params }) => textResult(params.arguments.text)
}

serveLines<Message>((message, send) => {
  const result = results[message.method]?.(message)
  const error = result ? undefined : { code: -32601, message: "Method not found" }
  send(JSON.stringify({ jsonrpc: "2.0", id: message.id, result, error }))
})
