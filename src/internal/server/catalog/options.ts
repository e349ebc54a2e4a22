/** The options that each kind of item takes. */
import * as Effect from "effect/Effect"
import type { Annotations } from "../../../Content.ts"
import { InvalidConfig } from "../../../Errors.ts"
import type * as Prompt from "../../../Prompt.ts"
import type * as Resource from "../../../Resource.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { checkIcons, checkOptions, type Types } from "../../base/options.ts"
import { variablesIn } from "../../base/uriTemplate.ts"
import type { Codec } from "../../schema/codec.ts"
import type { Annotations as Hints, ToolItem, ToolOptions } from "./item.ts"

const common = {
  handler: "function",
  execute: "function",
  title: "string",
  description: "string",
  icons: "array",
  _meta: "object",
  limits: "object",
  replay: "boolean",
  visible: "Effect or function"
} as const

const readable = { ...common, name: "string", mimeType: "string", annotations: "object", cache: "object" } as const

type Plain = { readonly execute: unknown }

export const optionTypes: {
  readonly Tool: Types<ToolOptions & Plain>
  readonly Resource: Types<Resource.Resource["options"] & Plain>
  readonly ResourceTemplate: Types<Resource.Template["options"] & Plain>
  readonly Prompt: Types<Prompt.Prompt["options"] & Plain>
} = {
  Tool: {
    ...common,
    input: "other",
    output: "other",
    failure: "other",
    annotations: "object",
    strict: "boolean",
    timeout: "other",
    concurrency: "other",
    rateLimit: "object",
    scopes: "array"
  },
  Resource: { ...readable, size: "number", changes: "Stream" },
  ResourceTemplate: { ...readable, list: "other", complete: "object", changes: "function" },
  Prompt: { ...common, input: "other", complete: "object" }
}

export type AnyItem = ToolItem | Resource.Resource<unknown> | Resource.Template<unknown> | Prompt.Prompt<unknown>

const hints: Types<Hints> = {
  title: "string",
  readOnlyHint: "boolean",
  destructiveHint: "boolean",
  idempotentHint: "boolean",
  openWorldHint: "boolean"
}
const annotations: Types<Annotations> = { audience: "array", priority: "number", lastModified: "string" }

/** What `complete` can name: a template's variables, or a prompt's arguments if its schema lists them. */
const completable = (item: AnyItem, input: Codec | undefined): ReadonlyArray<string> =>
  item._tag === "ResourceTemplate"
    ? variablesIn(item.uriTemplate).map(({ name }) => name)
    : Object.keys(objectOrEmpty(input?.json.properties))

/** Checks the options inside an item's options. A misspelt `readOnlyHint` or `scope` would silently change a policy. */
export const checkNestedOptions = (key: string, item: AnyItem, compiled: object): Effect.Effect<void, InvalidConfig> =>
  Effect.gen(function* () {
    const options = item.options as unknown as JsonObject
    const check = (name: string, types: Types): Effect.Effect<void, InvalidConfig> =>
      options[name] === undefined ? Effect.void : checkOptions(options[name], types, `${key}.${name}`)
    yield* checkIcons(item.options.icons, `${key}.icons`)
    yield* check("annotations", item._tag === "Tool" ? hints : annotations)
    yield* check("rateLimit", { limit: "other", window: "other" })
    yield* check("cache", { ttl: "other", scope: "string" })
    const names = completable(item, (compiled as { readonly input?: Codec }).input)
    if (names.length > 0) yield* check("complete", Object.fromEntries(names.map((name) => [name, "function"])))
    const { scope = "private" } = objectOrEmpty(options.cache)
    if (scope !== "private" && scope !== "public") {
      return yield* new InvalidConfig({ field: `${key}.cache.scope`, problem: 'must be "private" or "public"' })
    }
  })
