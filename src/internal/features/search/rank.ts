/**
 * Ranks tools for a query. A score depends on how common a word is among the other tools, so an index that callers shared
 * would tell each of them about the tools that are hidden from it. Each search therefore has an index of its own, which is
 * cheap since it holds only the words of the query.
 */
import MiniSearch from "minisearch"
import { inBackground, later } from "../../base/platform.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import type { Entry } from "../../server/catalog/entry.ts"
import { newestHandshake } from "../../protocol/revision.ts"
import { abbreviationsOf, synonymsOf, wordsIn } from "./words.ts"

/** How many characters of each field are searched. */
const maxFieldLength = 1000
const maxQueryWords = 32
const synonymWeight = 0.7

const boost = { name: 2, summary: 2, description: 0.5, parameters: 0.5 }
type Field = keyof typeof boost
type Words = Readonly<Record<Field, ReadonlySet<string>>>
const fields = Object.keys(boost) as Array<Field>

const distinctIn = (text: string): Set<string> => wordsIn(text.slice(0, maxFieldLength))
const textOf = (value: unknown): string => (typeof value === "string" ? value.slice(0, maxFieldLength) : "")

const read = (tool: Entry): Words => {
  const { title, description, inputSchema, annotations } = JSON.parse(tool.listing(newestHandshake).text) as JsonObject
  const text = textOf(description)
  const [firstSentence] = text.split(/\n|\.\s/, 1)
  return {
    name: distinctIn(tool.key),
    summary: distinctIn(`${textOf(title ?? objectOrEmpty(annotations).title)} ${firstSentence}`),
    description: distinctIn(text),
    parameters: distinctIn(Object.keys(objectOrEmpty(objectOrEmpty(inputSchema).properties)).join(" "))
  }
}

/** An entry never changes, and its words go when it does. */
const known = new WeakMap<Entry, Words>()
const wordsOf = (tool: Entry): Words => known.get(tool) ?? known.set(tool, read(tool)).get(tool)!

const shareOf = (words: ReadonlySet<string>, terms: ReadonlyArray<string>): number =>
  terms.filter((term) => words.has(term)).length / (words.size || 1)

/** The tools that match, best first. Equals keep their order, and a tool whose name is the query comes before all. */
export const rank = (tools: ReadonlyArray<Entry>, query: string): Array<Entry> => {
  const given = new Set([...wordsIn(query)].slice(0, maxQueryWords))
  const terms = [...new Set([...given, ...synonymsOf(given), ...abbreviationsOf(given)])]
  const words = tools.map(wordsOf)
  // A document is a tool's place in `tools`, and a field is the terms that it has, if any.
  const index = new MiniSearch<number>({
    fields,
    extractField: (at, field) => {
      if (field === "id") return at
      const own = words[at]![field as Field]
      return terms.filter((term) => own.has(term)).join(" ") || undefined
    },
    tokenize: (text) => text.split(" "),
    processTerm: (term) => term
  })
  for (const at of tools.keys()) index.add(at)
  const found = index
    .search(terms.join(" "), {
      boost,
      boostTerm: (term) => (given.has(term) ? 1 : synonymWeight),
      // The index does not know how long a field is.
      bm25: { k: 1.2, b: 0, d: 0.5 }
    })
    .map(({ id, score, queryTerms }) => {
      // What tells "Get a user" from "Get a user's keys" is how much of its name or summary the query accounts for.
      const { name, summary } = words[id]!
      const covered = Math.max(shareOf(name, queryTerms), shareOf(summary, queryTerms))
      return { at: id as number, score: score * (0.25 + covered) }
    })
    .sort((a, b) => b.score - a.score || a.at - b.at)
    .map(({ at }) => tools[at]!)
  const name = query.trim()
  return [...new Set([...tools.filter(({ key }) => key === name), ...found])]
}

const toolsInOneTurn = 100

/** Reads the tools, and has the engine compile the code that ranks them, in turns between which requests are served. */
export const warmUp = (tools: ReadonlyArray<Entry>, from = 0): void => {
  const turn = (): void => {
    rank(tools.slice(from, from + toolsInOneTurn), "get or list")
    warmUp(tools, from + toolsInOneTurn)
  }
  if (from < tools.length) inBackground(later(turn, 1))
}
