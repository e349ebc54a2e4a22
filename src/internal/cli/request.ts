/** What `call`, `read` and `prompt` share: they name one item, hear from the server while it works, and print its content. */
import * as Effect from "effect/Effect"
import { cut, type JsonObject, objectOrEmpty, quote } from "../base/json.ts"
import { messageOf } from "../base/mistake.ts"
import type { Connected } from "../client/connect.ts"
import type { ClientError } from "../client/errors.ts"
import type { Notification } from "../client/incoming.ts"
import type { Handlers } from "../client/session.ts"
import { type Given, givenOf } from "./arguments.ts"
import { type FlagTable, orUsage, parse, print } from "./flags.ts"
import { answer, capabilities } from "./questions.ts"
import { block, line, say, textOf } from "./terminal.ts"
import { Mistaken, type Printout, visit, type Visit, visitFlags, visitOf } from "./visit.ts"

export const requestFlags = {
  json: { type: "boolean", help: ["--json", "print the whole result"] },
  ...visitFlags
} as const satisfies FlagTable

export const argumentFlags = {
  args: { type: "string", help: ["--args JSON", "the arguments as one object, which key=value adds to"] },
  ...requestFlags
} as const satisfies FlagTable

const report = ({ method, params }: Notification): void => {
  const { progress, total, message, level, data } = params
  if (method === "notifications/message") say(cut(`${textOf(level)}: ${textOf(data)}`, 4096))
  if (method !== "notifications/progress") return
  say(cut(`[${textOf(progress)}${total === undefined ? "" : `/${textOf(total)}`}] ${textOf(message)}`.trimEnd(), 4096))
}

export const handlers: Handlers = { onProgress: report, onRequest: answer }

/** A visit in which the server's logs are shown, and its questions are put to the user. */
export const converse = (
  name: string,
  where: Visit,
  use: (connected: Connected) => Effect.Effect<Printout, ClientError | Mistaken>
): void => visit(name, where, use, { capabilities, logLevel: "info", onNotification: report, onRequest: answer })

interface Asked {
  readonly wanted: string | undefined
  readonly given: Given
  readonly asJson: boolean
}

/** The `main` of a command that takes `NAME [key=value...]`. */
export const withArguments =
  (
    help: (name: string) => string,
    use: (connected: Connected, asked: Asked) => Effect.Effect<Printout, ClientError | Mistaken>
  ) =>
  (name: string, args: ReadonlyArray<string>): void =>
    orUsage(name, () => {
      const parsed = parse(args, argumentFlags)
      if (parsed.values.help) return print(help(name))
      const where = visitOf(parsed)
      const [wanted, ...pairs] = where.words
      const asked = { wanted, given: givenOf(pairs, parsed.values.args), asJson: parsed.values.json === true }
      converse(name, where, (connected) => use(connected, asked))
    })

/** A content block's text, or a line that says what else it is. */
export const shown = ({ type, text, mimeType, uri, resource }: JsonObject): string => {
  const embedded = objectOrEmpty(resource)
  const own = type === "text" ? text : embedded.text
  if (typeof own === "string") return block(own).replace(/\n$/, "")
  return line(`[${[type, uri ?? embedded.uri, mimeType ?? embedded.mimeType].filter(Boolean).map(textOf).join(" ")}]`)
}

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

export const noSuch = (noun: string, given: string | undefined, names: ReadonlyArray<string>): Mistaken => {
  const problem = given === undefined ? `Name a ${noun}` : `There is no ${noun} ${quote(given)}`
  return new Mistaken({ message: `${problem}. ${offered(names, given)}` })
}

/** The arguments that `inputFor` makes for the item of this name. What it throws is the user's mistake. */
export const inputOf = (
  noun: string,
  wanted: string | undefined,
  items: ReadonlyArray<JsonObject>,
  inputFor: (item: JsonObject) => JsonObject
): Effect.Effect<JsonObject, Mistaken> => {
  const item = items.find(({ name }) => wanted !== undefined && name === wanted)
  const names = items.map(({ name }) => textOf(name))
  if (item === undefined) return Effect.fail(noSuch(noun, wanted, names))
  return Effect.try({ try: () => inputFor(item), catch: (error) => new Mistaken({ message: messageOf(error) }) })
}
