/** `sluice-mcp prompt`. */
import * as Effect from "effect/Effect"
import { arrayOrEmpty } from "../base/arrays.ts"
import { type JsonObject, objectOrEmpty } from "../base/json.ts"
import { argumentsFor } from "./arguments.ts"
import { helpOn } from "./flags.ts"
import { argumentFlags, handlers, inputOf, shown, withArguments } from "./request.ts"
import { json, line, textOf } from "./terminal.ts"
import { itemsOf, targetHelp } from "./visit.ts"

const help = (name: string): string => `Usage: ${name} NAME [key=value...] [options] TARGET

Gets a prompt and prints its messages, each after its role.
Progress, logs and questions go to stderr. Exits with 1 if the server fails, and with 2 for a mistake in the name or the arguments.
${targetHelp}

${helpOn("Options", argumentFlags)}`

/** A prompt's arguments are all strings. One that does not list them may take any. */
const asTool = ({ name, arguments: listed }: JsonObject): JsonObject => {
  if (!Array.isArray(listed)) return { name }
  const declared = listed.map(objectOrEmpty)
  const properties = Object.fromEntries(declared.map((each) => [textOf(each.name), { type: "string" }]))
  const required = declared.filter((each) => each.required === true).map((each) => each.name)
  return { name, inputSchema: { properties, required } }
}

const textIn = ({ messages }: JsonObject): string =>
  arrayOrEmpty(messages)
    .map(objectOrEmpty)
    .map(({ role, content }) => `${line(textOf(role))}: ${shown(objectOrEmpty(content))}`)
    .join("\n\n")

export const main = withArguments(
  help,
  Effect.fnUntraced(function* (connected, { wanted, given, asJson }) {
    const prompts = yield* itemsOf(connected, "prompts", handlers)
    const input = yield* inputOf("prompt", wanted, prompts, (prompt) => argumentsFor(asTool(prompt), given))
    const result = yield* connected.session.request("prompts/get", { name: wanted, arguments: input }, handlers)
    return { text: asJson ? json(result) : textIn(result), code: 0 }
  })
)
