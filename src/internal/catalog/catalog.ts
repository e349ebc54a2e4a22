/** What one server offers, and the rules for changing it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { Call } from "../../Call.ts"
import { DuplicateTool, InvalidConfig, InvalidToolSchema, type SetupError } from "../../Errors.ts"
import type { Prompt } from "../../Prompt.ts"
import type { Registry } from "../../Registry.ts"
import type { Resource, Template } from "../../Resource.ts"
import type { Tool } from "../../Tool.ts"
import type { Config } from "../config.ts"
import type { Item } from "../item.ts"
import { checkOptions } from "../options.ts"
import { revisions } from "../protocol/revision.ts"
import type { Consume } from "../rateLimit.ts"
import { type Compiled, type Entry, pageBytes } from "./entry.ts"
import { Hub } from "./hub.ts"
import { optionTypes } from "./options.ts"
import { promptEntry } from "./prompts.ts"
import { resourceEntry, templateEntry } from "./resources.ts"
import { type ListName, Shelf, type Shelves } from "./shelf.ts"
import { toolEntry } from "./tools.ts"

type AnyItem = Tool<unknown> | Resource<unknown> | Template<unknown> | Prompt<unknown>

const placeOf = (item: AnyItem): [shelf: keyof Shelves, key: string] | undefined => {
  switch (item?._tag) {
    case "Tool":
      return ["tools", item.name]
    case "Resource":
      return ["resources", item.uri]
    case "ResourceTemplate":
      return ["templates", item.uriTemplate]
    case "Prompt":
      return ["prompts", item.name]
  }
}

const notAnItem = new InvalidConfig({ field: "items", problem: "must be made by Tool, Resource or Prompt" })
const unnamed = new InvalidConfig({ field: "An item", problem: "takes its name or URI first, and then its options" })

export class Catalog {
  readonly shelves: Shelves = {
    tools: new Shelf(),
    resources: new Shelf(),
    templates: new Shelf(),
    prompts: new Shelf()
  }
  readonly hub: Hub = new Hub(this.shelves)
  /** Whether any item has ever had `complete`. */
  completes = false
  /** How many transports are serving. */
  serving = 0
  readonly #config: Config
  readonly #limiter: Effect.Effect<Consume>
  #registered = 0

  constructor(config: Config, limiter: Effect.Effect<Consume>) {
    this.#config = config
    this.#limiter = limiter
  }

  /** A server that starts empty and may change is taken to be one for tools. */
  offers(list: ListName): boolean {
    const { tools, resources, templates, prompts } = this.shelves
    if (list === "resources") return resources.offered || templates.offered
    if (list === "prompts") return prompts.offered
    return tools.offered || this.#config.listChanged || !(this.offers("resources") || prompts.offered)
  }

  add(given: Item<unknown>, services?: Context.Context<never>): Effect.Effect<void, SetupError> {
    const item = given as AnyItem
    const place = placeOf(item)
    if (place === undefined) return Effect.fail(notAnItem)
    const [name, key] = place
    const shelf: Shelf<Entry> = this.shelves[name]
    return Effect.gen({ self: this }, function* () {
      yield* this.#mayChange()
      if (typeof key !== "string") return yield* unnamed
      yield* checkOptions(item.options, optionTypes[item._tag], key)
      if (item.options.handler === undefined)
        return yield* new InvalidConfig({ field: key, problem: "needs a handler" })
      const compiled = yield* this.#compile(item)
      // From here on nothing suspends, so two registrations of one name cannot both pass.
      const entry = { ...compiled, order: ++this.#registered, services }
      const objection = this.#objectionTo(item, entry, shelf)
      if (objection !== undefined) return yield* objection
      shelf.add(entry)
      this.completes ||= "complete" in entry && entry.complete !== undefined
      yield* this.hub.changed(name, entry)
    }).pipe(Effect.provideService(References.LogToStderr, true))
  }

  get registry(): Registry["Service"] {
    return {
      register: (item) =>
        Effect.contextWith((context: Context.Context<never>) =>
          this.add(item, Context.omit(Call, Scope.Scope, Tracer.ParentSpan)(context))
        ),
      remove: (item) =>
        Effect.gen({ self: this }, function* () {
          const place = typeof item === "string" ? (["tools", item] as const) : placeOf(item as AnyItem)
          if (place === undefined) return yield* notAnItem
          yield* this.#mayChange()
          const entry = this.shelves[place[0]].take(place[1])
          if (entry !== undefined) yield* this.hub.changed(place[0], entry)
          return entry !== undefined
        }),
      updated: (uri, options) => Effect.suspend(() => this.hub.updated(uri, options?.callers))
    }
  }

  #mayChange(): Effect.Effect<void, InvalidConfig> {
    return this.serving === 0 || this.#config.listChanged
      ? Effect.void
      : Effect.fail(new InvalidConfig({ field: "listChanged", problem: "must be true to change items while serving" }))
  }

  #compile(item: AnyItem): Effect.Effect<Compiled<Entry>, SetupError> {
    switch (item._tag) {
      case "Tool":
        return toolEntry(item, this.#limiter)
      case "Resource":
        return resourceEntry(item)
      case "ResourceTemplate":
        return templateEntry(item)
      case "Prompt":
        return promptEntry(item)
    }
  }

  #objectionTo(item: AnyItem, entry: Entry, shelf: Shelf<Entry>): SetupError | undefined {
    const { key } = entry
    const invalid = (problem: string): SetupError =>
      item._tag === "Tool"
        ? new InvalidToolSchema({ tool: key, problem: `its definition ${problem}` })
        : new InvalidConfig({ field: `${item._tag} ${JSON.stringify(key)}`, problem })
    if (shelf.has(key)) {
      return item._tag === "Tool" ? new DuplicateTool({ tool: key }) : invalid("is already registered; remove it first")
    }
    try {
      // The two newest revisions have the longest descriptions.
      const fits = revisions
        .slice(0, 2)
        .every((revision) => entry.listing(revision).bytes <= pageBytes(this.#config.limits))
      return fits ? undefined : invalid("is too long for any frame; shorten it, or raise maxMessageBytes")
    } catch (cause) {
      return invalid(`cannot be written as JSON: ${String(cause)}`)
    }
  }
}
