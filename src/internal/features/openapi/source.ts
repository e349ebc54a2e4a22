/** An API, as an item of a server. */
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import * as Tool from "../../../Tool.ts"
import { cut, objectOrEmpty, oneLine } from "../../base/json.ts"
import { warn } from "../../base/options.ts"
import type { Place, Source, SourceHooks } from "../../server/catalog/source.ts"
import { pagingIn } from "../paging/settings.ts"
import { introductionOf, readDocument } from "./document.ts"
import { Fault } from "./place.ts"
import { maxPagedResponseBytes } from "./response.ts"
import { type FromCommand, type Options, owner, settingsOf } from "./settings.ts"
import { toolsOf } from "./tools.ts"

const maxNotes = 100

const refusalOf = (error: unknown): InvalidConfig => {
  if (error instanceof InvalidConfig) return error
  const problem = error instanceof Fault ? error.message : `cannot be read: ${oneLine(cut(String(error), 512))}`
  return new InvalidConfig({ field: "The OpenAPI document", problem })
}

/** Apart from `open`, whose closures would keep the document alive. */
const instructing = (text: string, { entries }: Place): SourceHooks => ({ instructions: () => [{ text, entries }] })

export const sourceOf = <R>(document: unknown, options: Options<R>, command?: FromCommand): Source<R> => ({
  _tag: "Source",
  name: owner,
  offers: ["tools"],
  changes: false,
  limits: options?.limits,
  open: Effect.fnUntraced(function* (place) {
    const given = yield* settingsOf(options, command)
    const paging = given.policy.paging ?? pagingIn(place.catalog.settings.options)
    const isListed = !objectOrEmpty(place.catalog.settings.options).toolSearch
    const settings = { ...given, leastResponseBytes: paging ? maxPagedResponseBytes : 0, isListed }
    // A mistake in the policy is reported once, under this name.
    const sample = Tool.make(owner, { ...settings.policy, handler: () => Effect.succeed("") })
    yield* place.catalog.compile({ ...sample, foreign: {} })
    const notes = new Set<string>()
    const [tools, introduction] = yield* Effect.tryPromise({
      try: async () => {
        const root = await readDocument(document, command?.folder, (text) => notes.add(text))
        return [toolsOf(root, settings, place, notes), introductionOf(root)] as const
      },
      catch: refusalOf
    })
    const objections = yield* place.replace(tools)
    const clash = objections.find(({ _tag }) => _tag === "DuplicateTool")
    if (clash !== undefined) return yield* clash
    const lines = [...notes, ...objections.map(({ message }) => `leaves out a tool: ${message}`)]
    for (const line of lines.slice(0, maxNotes)) yield* warn(`${owner} ${line}`)
    if (lines.length > maxNotes) yield* warn(`${owner} has ${lines.length - maxNotes} more such warnings`)
    // Instructions go to every client, so an API that some may not see has none.
    return introduction && settings.policy.visible === undefined ? instructing(introduction, place) : undefined
  })
})
