/** A source is an item that yields items, such as those of another server, or of a folder. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Overloaded, SetupError } from "../../../Errors.ts"
import type { Limits } from "../../../Limits.ts"
import type { Memory } from "../../limits/memory.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import type { Sender } from "../../dispatch/contract.ts"
import type { Gate } from "../../limits/gate.ts"
import type { InputBound } from "../../protocol/frameLimits.ts"
import type { Request } from "../../protocol/messages.ts"
import type { Account } from "../../store/cluster.ts"
import type { Capability, Collections, View, Viewer } from "./collection.ts"
import { addressOf, duplicate } from "./compile.ts"
import type { Compiled, Entry } from "./entry.ts"
import type { Hub } from "./hub.ts"
import type { Common, Item } from "./item.ts"

/** A source of items whose effects need the services `R`. */
export interface Source<out R = never> extends Item<R> {
  readonly _tag: "Source"
  /** @internal What it may offer. Clients are told at the start, when it may have nothing yet. */
  readonly offers: ReadonlyArray<Capability>
  /** @internal Whether it may replace its items while the server is serving. */
  readonly changes: boolean
  /** @internal The largest limits of any item that it may yield, for which the server makes room. Items do not inherit them. */
  readonly limits?: Common<never>["limits"]
  /** @internal The server waits for this. The scope closes with the server, or when the source is removed. */
  readonly open: (place: Place) => Effect.Effect<SourceHooks | void, SetupError, Scope.Scope>
}

export interface Instructions {
  readonly text: string
  /** The entries that it is about. Under `access`, a caller gets it only if it may use one of them. */
  readonly entries: () => Iterable<Entry>
}

/**
 * For a source whose items differ by caller, or arrive after the start. They apply while it is open. Sources that work
 * together give the same object, whose hooks are then called once.
 */
export interface SourceHooks {
  /** Adds what a request can reach of its entries. A request about one resource gives its `uri`. */
  view?(under: View, viewer: Viewer, uri: string | undefined): View
  /**
   * The gate at which a request waits, if it may concern items that are not known yet. It is then routed afresh. It is refused if
   * there is no room to learn of them.
   */
  gateFor?(request: Request, sender: Sender): Gate | Overloaded | undefined
  /** The same wait, for a request that is running. */
  readyFor?(request: Request, sender: Sender): Effect.Effect<void, Overloaded>
  /** The bound on the arguments of a tool or a prompt in its view, before it is known who is calling. */
  boundOf?(collection: "tools" | "prompts", name: string): InputBound | undefined
  /** A sentence to add to the error for a tool or a prompt that is not known. */
  excuseFor?(name: string, viewer: Viewer): string | undefined
  /** Texts to follow the server's own instructions. One that would not fit the handshake's frame is left out. */
  instructions?(viewer: Viewer): ReadonlyArray<Instructions>
  /** What the server declares for it in `capabilities.extensions`. */
  extensions?(): ReadonlyArray<readonly [id: string, settings: JsonObject]>
  /** `peer` is the id of an HTTP session, or a connection's session. With an `account`, other nodes should hear of it too. */
  notified?(method: string, peer: unknown, account?: Account): void
  sessionEnded?(id: string): void
}

export const isSource = (item: unknown): item is Source<unknown> => objectOrEmpty(item)._tag === "Source"

/** A source's place in one server. Each node has its own, so neither function tells other nodes. */
export interface Place {
  readonly catalog: Registrar
  readonly limits: Limits
  /** The services of the place that registered the source, for its entries. */
  readonly services: Entry["services"]
  /**
   * Replaces all of the source's items in one step, and gives the objections to those that were left out. An item that is
   * the very same as before is not compiled again, and one with the same name keeps its place in the list.
   */
  readonly replace: (items: ReadonlyArray<Item<unknown>>) => Effect.Effect<ReadonlyArray<SetupError>>
  readonly entries: () => Iterable<Entry>
  /** Tells subscribers that a resource has changed. */
  readonly updated: (uri: string) => void
}

/** What a place needs of its catalog. */
export interface Registrar {
  readonly collections: Collections
  readonly hub: Hub
  readonly settings: { readonly options: object; readonly memory: Memory }
  compile(item: Item<unknown>): Effect.Effect<Compiled<Entry>, SetupError>
  put(name: keyof Collections, compiled: Compiled<Entry>, services: Context.Context<never> | undefined): Entry
  warnIfPaged(name: keyof Collections): Effect.Effect<void>
}

interface Candidate {
  readonly item: Item<unknown>
  readonly collection: keyof Collections
  readonly compiled: Compiled<Entry>
}

/** `close` removes the source's items, and has it ignored from then on. */
export const placeIn = (
  catalog: Registrar,
  limits: Limits,
  services: Context.Context<never> | undefined
): Place & { readonly close: Effect.Effect<void> } => {
  const { collections, hub } = catalog
  const oneAtATime = Semaphore.makeUnsafe(1)
  /** The source's entries, each with what it was made from. */
  let owned = new Map<Entry, Candidate>()
  let closed = false

  /** Nothing here suspends, so no request sees some of the old items beside some of the new. */
  const swap = (candidates: ReadonlyArray<Candidate>): Array<SetupError> => {
    const objections: Array<SetupError> = []
    const next = new Map<Entry, Candidate>()
    for (const candidate of candidates) {
      const { item, collection, compiled } = candidate
      const present = collections[collection].get(compiled.key)
      if (present !== undefined && (!owned.has(present) || next.has(present)))
        objections.push(duplicate(item, compiled.key))
      else if (present !== undefined && owned.get(present) === candidate) next.set(present, candidate)
      else next.set(catalog.put(collection, compiled, services), candidate)
    }
    const gone = [...owned].filter(([entry]) => !next.has(entry))
    const added = [...next].filter(([entry]) => !owned.has(entry))
    for (const [entry, { collection }] of gone) {
      if (collections[collection].get(entry.key) === entry) collections[collection].take(entry.key)
    }
    owned = next
    hub.announce([...gone, ...added].map(([entry, { collection }]) => [collection, entry]))
    return objections
  }

  const compile = Effect.fnUntraced(function* (item: Item<unknown>) {
    const [collection, key] = yield* addressOf(item)
    const present = collections[collection].get(key)
    if (present !== undefined && !owned.has(present)) return yield* duplicate(item, key)
    return { item, collection, compiled: yield* catalog.compile(item) }
  })

  const replace = Effect.fnUntraced(function* (items: ReadonlyArray<Item<unknown>>) {
    const known = new Map([...owned.values()].map((candidate) => [candidate.item, candidate]))
    const candidates: Array<Candidate> = []
    const objections: Array<SetupError> = []
    for (const item of items) {
      const candidate = known.get(item)
      if (candidate !== undefined) candidates.push(candidate)
      else {
        yield* Effect.match(compile(item), {
          onSuccess: (compiled) => candidates.push(compiled),
          onFailure: (objection) => objections.push(objection)
        })
      }
    }
    if (!closed) objections.push(...swap(candidates))
    for (const collection of new Set(candidates.map((each) => each.collection))) yield* catalog.warnIfPaged(collection)
    return objections
  })

  return {
    catalog,
    limits,
    services,
    replace: (items) => oneAtATime.withPermit(replace(items)),
    entries: () => owned.keys(),
    updated: (uri) => hub.hear({ type: "updated", uri, callers: undefined }),
    close: Effect.sync(() => {
      closed = true
      swap([])
    })
  }
}
