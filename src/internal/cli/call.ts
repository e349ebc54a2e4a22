/** `sluice-mcp call`. */
import * as Effect from "effect/Effect"
import { cut, type JsonObject, objectOrEmpty, quote } from "../base/json.ts"
import type { Notification } from "../client/incoming.ts"
import { taskIdKey, waitToolName } from "../features/tasks/spec.ts"
import { type FlagTable, helpOn, orUsage, parse, print } from "./flags.ts"
import { argumentsFor, givenOf } from "./arguments.ts"
import { messageOf } from "../base/mistake.ts"
import { answer, capabilities } from "./questions.ts"
import { block, json, line, say, textOf } from "./terminal.ts"
import { itemsOf, Mistaken, targetHelp, visit, visitFlags, visitOf } from "./visit.ts"

const table = {
  args: { type: "string", help: ["--args JSON", "the arguments as one object, which key=value adds to"] },
  json: { type: "boolean", help: ["--json", "print the whole result"] },
  ...visitFlags
} as const satisfies FlagTable

const help = (name: string): string => `Usage: ${name} TOOL [key=value...] [options] TARGET

Calls a tool and prints its text. Each value gets the type that the tool's schema gives it; write a list or an object as JSON.
Progress, logs and questions go to stderr. Exits with 1 if the tool or the server fails, and with 2 for a mistake in the call.
${targetHelp}

${helpOn("Options", table)}`

const report = ({ method, params }: Notification): void => {
  const { progress, total, message, level, data } = params
  if (method === "notifications/message") say(cut(`${textOf(level)}: ${textOf(data)}`, 4096))
  if (method !== "notifications/progress") return
  say(cut(`[${textOf(progress)}${total === undefined ? "" : `/${textOf(total)}`}] ${textOf(message)}`.trimEnd(), 4096))
}

const shown = ({ type, text, mimeType, uri, resource }: JsonObject): string => {
  const embedded = objectOrEmpty(resource)
  const own = type === "text" ? text : embedded.text
  if (typeof own === "string") return block(own).replace(/\n$/, "")
  return line(`[${[type, uri ?? embedded.uri, mimeType ?? embedded.mimeType].filter(Boolean).map(textOf).join(" ")}]`)
}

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

const maxNamed = 12
const maxNearest = 5

/** The letters of a name in pairs, so that a slip of one letter, or words in another order, change few of them. */
const pairsIn = (name: string): Set<string> => {
  const letters = ` ${name.toLowerCase().replace(/[\s_.-]/g, "")} `
  return new Set(Array.from({ length: letters.length - 1 }, (_, at) => letters.slice(at, at + 2)))
}

/** All of a few names, or those of many that are most like the one that was given. */
const offered = (names: ReadonlyArray<string>, given: string | undefined): string => {
  if (names.length <= maxNamed) return `The server has ${names.join(", ") || "none"}`
  const all = `The command list shows all ${names.length}`
  if (given === undefined) return all
  const wanted = pairsIn(given)
  const likeness = (pairs: Set<string>): number =>
    [...pairs].filter((pair) => wanted.has(pair)).length / (pairs.size + wanted.size)
  const nearest = names.map((name) => [name, likeness(pairsIn(name))] as const).sort(([, a], [, b]) => b - a)
  return `The nearest are ${nearest
    .slice(0, maxNearest)
    .map(([name]) => name)
    .join(", ")}. ${all}`
}

export const main = (name: string, args: ReadonlyArray<string>): void =>
  orUsage(name, () => {
    const parsed = parse(args, table)
    if (parsed.values.help) return print(help(name))
    const where = visitOf(parsed)
    const [wanted, ...pairs] = where.words
    const given = givenOf(pairs, parsed.values.args)
    const handlers = { onProgress: report, onRequest: answer }
    visit(
      name,
      where,
      Effect.fnUntraced(function* (connected) {
        const tools = yield* itemsOf(connected, "tools", handlers)
        const tool = tools.find((each) => wanted !== undefined && each.name === wanted)
        if (tool === undefined) {
          const problem = wanted === undefined ? "Name a tool" : `There is no tool ${quote(wanted)}`
          const names = tools.map((each) => textOf(each.name))
          return yield* new Mistaken({ message: `${problem}. ${offered(names, wanted)}` })
        }
        const input = yield* Effect.try({
          try: () => argumentsFor(tool, given),
          catch: (error) => new Mistaken({ message: messageOf(error) })
        })
        const call = (called: unknown, values: unknown): ReturnType<typeof connected.session.request> =>
          connected.session.request("tools/call", { name: called, arguments: values }, handlers)
        const waiter = waiterFor(textOf(wanted), tools)
        let result = yield* call(wanted, input)
        while (waiter !== undefined && taskIn(result) !== undefined) {
          // A server that is stopping, or has no room for an answer, returns at once each time.
          result = yield* Effect.delay(call(waiter, { taskId: taskIn(result) }), 250)
        }
        return { text: parsed.values.json ? json(result) : textIn(result), code: result.isError === true ? 1 : 0 }
      }),
      { capabilities, logLevel: "info", onNotification: report, onRequest: answer }
    )
  })
