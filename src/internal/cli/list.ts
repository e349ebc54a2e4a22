/** `sluice-mcp list`. */
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { arrayOrEmpty } from "../base/arrays.ts"
import { cut, type JsonObject, objectOrEmpty, quote } from "../base/json.ts"
import type { ListKind } from "../client/session.ts"
import { type FlagTable, helpOn, orUsage, parse, print, type Values } from "./flags.ts"
import { secondsOf, targetOf } from "./target.ts"
import { json, line, say, textOf } from "./terminal.ts"
import { itemsOf, printing, type Printout, targetHelp, visit, visitFlags, visitOf } from "./visit.ts"

const table = {
  json: { type: "boolean", help: ["--json", "print { tools, resources, resourceTemplates, prompts } in full"] },
  config: { type: "string", help: ["--config FILE", "check a file of the proxy, and print what it would serve"] },
  as: { type: "string", multiple: true, help: ["--as CALLER|group:NAME", "apply the file's roles for this caller"] },
  ...visitFlags
} as const satisfies FlagTable

const help = (name: string): string => `Usage: ${name} [options] TARGET
       ${name} [options] --config FILE

Prints a server's tools, resources, resource templates and prompts. A ? marks an optional argument.
${targetHelp}

${helpOn("Options", table)}`

const signature = (name: unknown, parameters: ReadonlyArray<readonly [name: unknown, required: boolean]>): string =>
  `${textOf(name)}(${parameters.map(([each, required]) => `${textOf(each)}${required ? "" : "?"}`).join(", ")})`

const sections: Record<ListKind, readonly [heading: string, label: (item: JsonObject) => string]> = {
  tools: [
    "Tools",
    ({ name, inputSchema }) => {
      const { properties, required } = objectOrEmpty(inputSchema)
      const needed = new Set(arrayOrEmpty(required))
      return signature(
        name,
        Object.keys(objectOrEmpty(properties)).map((key) => [key, needed.has(key)])
      )
    }
  ],
  resources: ["Resources", ({ uri }) => textOf(uri)],
  resourceTemplates: ["Resource templates", ({ uriTemplate }) => textOf(uriTemplate)],
  prompts: [
    "Prompts",
    ({ name, arguments: given }) =>
      signature(
        name,
        arrayOrEmpty(given)
          .map(objectOrEmpty)
          .map((each) => [each.name, each.required === true])
      )
  ]
}

/** A longer label has its description on the next line. */
const widestLabel = 40

const sectionOf = (kind: ListKind, items: ReadonlyArray<JsonObject>): string => {
  const [heading, labelOf] = sections[kind]
  const rows = items.map((item) => {
    const [about = ""] = textOf(item.description ?? item.title ?? "")
      .trim()
      .split("\n", 1)
    return [line(labelOf(item)), line(about)] as const
  })
  const width = rows.reduce((most, [{ length }]) => (length > widestLabel ? most : Math.max(most, length)), 0)
  const room = Math.max(20, (process.stdout.columns || 120) - width - 4)
  const lines = rows.map(([label, about]) => {
    const start = label.length > width ? `${label}\n  ${" ".repeat(width)}` : label.padEnd(width)
    return `  ${start}  ${cut(about, room)}`.trimEnd()
  })
  return [`${heading} (${items.length})`, ...lines].join("\n")
}

const kinds = Object.keys(sections) as Array<ListKind>

const printoutOf = <E>(
  list: (kind: ListKind) => Effect.Effect<ReadonlyArray<JsonObject>, E>,
  asJson: boolean | undefined
): Effect.Effect<Printout, E> =>
  Effect.map(
    Effect.forEach(kinds, (kind) => Effect.map(list(kind), (items) => [kind, items] as const)),
    (lists) => {
      if (asJson) return { text: json(Object.fromEntries(lists)), code: 0 }
      const shown = lists.filter(([, items]) => items.length > 0).map(([kind, items]) => sectionOf(kind, items))
      return { text: shown.join("\n\n") || "The server offers nothing.", code: 0 }
    }
  )

const listFile = Effect.fnUntraced(
  function* (file: string, { as = [], json: asJson }: Values<typeof table>) {
    const { preview } = yield* Effect.promise(() => import("./config/preview.ts"))
    const { list, faults } = yield* preview(file, as)
    const { text } = yield* printoutOf(list, asJson)
    const found = faults()
    for (const fault of found) say(fault)
    return { text, code: found.length > 0 ? 1 : 0 }
  },
  Effect.provideService(References.LogToStderr, true)
)

export const main = (name: string, args: ReadonlyArray<string>): void =>
  orUsage(name, () => {
    const parsed = parse(args, table)
    const { values } = parsed
    if (values.help) return print(help(name))
    if (values.config !== undefined) {
      if (targetOf(parsed) ?? parsed.words[0]) throw new Error("Give either --config or a target")
      return printing(name, secondsOf(values.timeout ?? "Infinity"), listFile(values.config, values))
    }
    if (values.as !== undefined) throw new Error("--as needs --config")
    const where = visitOf(parsed)
    if (where.words[0] !== undefined) throw new Error(`Unexpected argument ${quote(where.words[0])}`)
    visit(name, where, (connected) => printoutOf((kind) => itemsOf(connected, kind), values.json))
  })
