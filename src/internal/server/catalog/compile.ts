/** Turns an item into an entry, or says what is wrong with it. */
import * as Effect from "effect/Effect"
import { DuplicateTool, InvalidConfig, InvalidToolSchema, type SetupError } from "../../../Errors.ts"
import type { Limits } from "../../../Limits.ts"
import { objectOrEmpty } from "../../base/json.ts"
import { checkOptions } from "../../base/options.ts"
import type { Consume } from "../../store/rateLimit.ts"
import { revisions } from "../../protocol/revision.ts"
import { type Access, guardFor } from "./access.ts"
import type { Collections } from "./collection.ts"
import { type Compiled, type Entry, pageBytes } from "./entry.ts"
import type { Item } from "./item.ts"
import { type ItemLimits, limitsOf } from "./limits.ts"
import { type AnyItem, checkNestedOptions, optionTypes } from "./options.ts"
import { withEffects } from "./plain.ts"
import { promptEntry } from "./prompts.ts"
import { resourceEntry, templateEntry } from "./resources.ts"
import { toolEntry } from "./tools.ts"

export type Address = readonly [collection: keyof Collections, key: string]

const notAnItem = new InvalidConfig({ field: "items", problem: "must be made by Tool, Resource or Prompt" })
const unnamed = new InvalidConfig({ field: "An item", problem: "takes its name or URI first, and then its options" })

export const addressOf = (given: Item<unknown>): Effect.Effect<Address, InvalidConfig> => {
  const item = given as AnyItem
  switch (item?._tag) {
    case "Tool":
      return Effect.succeed(["tools", item.name])
    case "Resource":
      return Effect.succeed(["resources", item.uri])
    case "ResourceTemplate":
      return Effect.succeed(["templates", item.uriTemplate])
    case "Prompt":
      return Effect.succeed(["prompts", item.name])
    default:
      return Effect.fail(notAnItem)
  }
}

const invalid = (item: Item<unknown>, key: string, problem: string): SetupError =>
  item._tag === "Tool"
    ? new InvalidToolSchema({ tool: key, problem: `its definition ${problem}` })
    : new InvalidConfig({ field: `${item._tag} ${JSON.stringify(key)}`, problem })

export const duplicate = (item: Item<unknown>, key: string): SetupError =>
  item._tag === "Tool" ? new DuplicateTool({ tool: key }) : invalid(item, key, "is already registered; remove it first")

const entryOf = (item: AnyItem, limiter: Effect.Effect<Consume>): Effect.Effect<Compiled<Entry>, SetupError> => {
  switch (item._tag) {
    case "Tool":
      return toolEntry(item, limiter)
    case "Resource":
      return resourceEntry(item)
    case "ResourceTemplate":
      return templateEntry(item)
    case "Prompt":
      return promptEntry(item)
  }
}

const problemWithListing = ({ listing }: Compiled<Entry>, limits: Limits): string | undefined => {
  try {
    // The two newest revisions have the longest descriptions.
    const fits = revisions.slice(0, 2).every((revision) => listing(revision).bytes <= pageBytes(limits))
    return fits ? undefined : "is too long for any frame; shorten it, or raise maxMessageBytes"
  } catch (cause) {
    return `cannot be written as JSON: ${String(cause)}`
  }
}

const kinds = { Tool: "tool", Prompt: "prompt", Resource: "resource", ResourceTemplate: "template" } as const

const both = (first: Entry["visible"], second: Entry["visible"]): Entry["visible"] =>
  first && second ? Effect.flatMap(first, (passed) => (passed ? second : Effect.succeed(false))) : (first ?? second)

export const compileItem = (
  given: Item<unknown>,
  settings: {
    readonly limits: Limits
    readonly largest: ItemLimits
    readonly limiter: Effect.Effect<Consume>
    readonly access: Access<unknown> | undefined
  }
): Effect.Effect<Compiled<Entry>, SetupError> =>
  Effect.gen(function* () {
    const item = (given?.load ? yield* given.load : given) as AnyItem
    const [, key] = yield* addressOf(item)
    if (typeof key !== "string") return yield* unnamed
    yield* checkOptions(item.options, { ...optionTypes[item._tag], ...item.optionTypes }, key)
    for (const { check } of item.extensions ?? []) if (check) yield* check({ ...item.options }, key)
    const limits = yield* limitsOf(item, settings)
    const entry = yield* entryOf(yield* withEffects(item, key), settings.limiter)
    const visible = both(item.onlyIf, entry.visible)
    const { replay } = item.options
    const { name: upstream, ownName } = item.upstream ?? {}
    const annotations = objectOrEmpty(item.upstream?.annotations ?? objectOrEmpty(item.options).annotations)
    const asked = { kind: kinds[item._tag], name: key, annotations, upstream, ...(ownName && { ownName }) }
    const guard = settings.access && guardFor(settings.access, asked)
    const compiled = {
      ...entry,
      visible,
      guard,
      upstream,
      replay,
      ...(given.load && { origin: given }),
      ...item.foreign
    }
    yield* checkNestedOptions(key, item, compiled)
    const problem = problemWithListing(compiled, settings.limits)
    return problem === undefined ? { ...compiled, limits } : yield* invalid(item, key, problem)
  })
