/** `sluice-mcp call`. */
import * as Effect from "effect/Effect"
import { type JsonObject, objectOrEmpty } from "../base/json.ts"
import { taskIdKey, waitToolName } from "../features/tasks/spec.ts"
import { helpOn } from "./flags.ts"
import { argumentsFor } from "./arguments.ts"
import { argumentFlags, handlers, inputOf, shown, withArguments } from "./request.ts"
import { json, textOf } from "./terminal.ts"
import { itemsOf, targetHelp } from "./visit.ts"

const help = (name: string): string => `Usage: ${name} TOOL [key=value...] [options] TARGET

Calls a tool and prints its text. Each value gets the type that the tool's schema gives it; write a list or an object as JSON.
Progress, logs and questions go to stderr. Exits with 1 if the tool or the server fails, and with 2 for a mistake in the call.
${targetHelp}

${helpOn("Options", argumentFlags)}`

const textIn = ({ content, structuredContent }: JsonObject): string => {
  const blocks = Array.isArray(content) ? content.map((each) => shown(objectOrEmpty(each))) : []
  return blocks.length === 0 && structuredContent !== undefined ? json(structuredContent) : blocks.join("\n")
}

/** The id of the task that a result says is still running. */
const taskIn = ({ _meta }: JsonObject): unknown => objectOrEmpty(_meta)[taskIdKey]

/** The tool that waits for this tool's tasks. Behind a gateway, the two have the same prefix. */
const waiterFor = (called: string, tools: ReadonlyArray<JsonObject>): string | undefined =>
  tools
    .map(({ name }) => textOf(name))
    .filter((name) => name.endsWith(waitToolName) && called.startsWith(name.slice(0, -waitToolName.length)))
    .sort((a, b) => b.length - a.length)[0]

export const main = withArguments(
  help,
  Effect.fnUntraced(function* (connected, { wanted, given, asJson }) {
    const tools = yield* itemsOf(connected, "tools", handlers)
    const input = yield* inputOf("tool", wanted, tools, (tool) => argumentsFor(tool, given))
    const call = (called: unknown, values: unknown): ReturnType<typeof connected.session.request> =>
      connected.session.request("tools/call", { name: called, arguments: values }, handlers)
    const waiter = waiterFor(textOf(wanted), tools)
    let result = yield* call(wanted, input)
    while (waiter !== undefined && taskIn(result) !== undefined) {
      // A server that is stopping, or has no room for an answer, returns at once each time.
      result = yield* Effect.delay(call(waiter, { taskId: taskIn(result) }), 250)
    }
    return { text: asJson ? json(result) : textIn(result), code: result.isError === true ? 1 : 0 }
  })
)
