/** What all the mounts of one server share. It is opened as an extension that clients are not told of. */
import * as Effect from "effect/Effect"
import type { Overloaded } from "../../../Errors.ts"
import { KiB } from "../../base/bounds.ts"
import { cut, isObject, type JsonObject, objectOrEmpty, parseOrUndefined, quote } from "../../base/json.ts"
import { collectionNames, type View, type Viewer } from "../../server/catalog/collection.ts"
import type { Entry } from "../../server/catalog/entry.ts"
import type { Instructions, SourceHooks } from "../../server/catalog/source.ts"
import type { Account } from "../../store/cluster.ts"
import type { Sender } from "../../dispatch/contract.ts"
import { reject } from "../../dispatch/failure.ts"
import type { Gate } from "../../limits/gate.ts"
import { type Pool, reserving } from "../../limits/pool.ts"
import type { InputBound } from "../../protocol/frameLimits.ts"
import type { Request } from "../../protocol/messages.ts"
import type { Extension, Hooks, ServerCore } from "../../server/core.ts"
import { readMoreName } from "../paging/page.ts"
import { type Aliased, AliasedTools } from "./aliases.ts"
import { Delays } from "./delays.ts"
import { relayedIds, settingsFor } from "./extensions.ts"
import type { Instances } from "./instances.ts"
import type { Shelf } from "./items.ts"
import { Unlisted } from "./pages.ts"
import { MountSet } from "./prefixes.ts"
import type { Settings } from "./settings.ts"
import { type Readable, viewOfUri } from "./uris.ts"
import { emptyView, layered, lazilyLayered, type ViewsFor } from "./view.ts"

/** The messages about held calls have the same topic. */
const topic = "gateway"

/** Tells other nodes that a client's roots have changed. */
const publishRootsChanged = ({ catalog, services }: ServerCore, session: string, account: Account): void => {
  const message = JSON.stringify({ v: 1, type: "roots", session })
  Effect.runForkWith(services)(catalog.hub.relay?.({ type: "topic", topic, message }, account) ?? Effect.void)
}

/** The session whose roots have changed, if that is what the message says. */
const sessionIn = (message: string): string | undefined => {
  const { v, type, session } = objectOrEmpty(parseOrUndefined(message))
  return v === 1 && type === "roots" && typeof session === "string" ? session : undefined
}

/** One mount, as the server sees it. */
export interface Mounted extends Readable, Pick<Aliased, "cursorTag"> {
  readonly settings: Settings
  readonly instructions: string | undefined
  /** The entries that it has for a caller who has changed nothing. */
  readonly usualShelf: Shelf | undefined
  /** Called when any mount's usual entries have changed. `taken` says why some of its own are not served. */
  review(taken: ReadonlyArray<string>, isUnseen: boolean): void
  boundOf(collection: "tools" | "prompts", name: string): InputBound | undefined
  /** Why it does not serve an unknown name that may be its own. */
  excuseFor(name: string, viewer: Viewer): string | undefined
  /** What its upstream has declared of the extensions that pass through, by id. */
  readonly extensions: Readonly<Record<string, JsonObject>>
  /** Called with each request, before it is routed. It gives the refusal if there is no room to get the lists that it needs. */
  expect(viewer: Viewer): Overloaded | undefined
  rootsChanged(peer: unknown): void
  sessionEnded(id: string): void
}

export const maxInstructionsLength = 32_768

/** How many places in a list each mount has. The server's own items have as many before them. */
const placesEach = 1e10

/** A mount's function cannot be cut short, so one request may wait for it for each so much of the memory. */
const bytesPerPreparation = 256 * KiB

const takenProblem = (collection: string, key: string): string => {
  if (collection === "resources" || collection === "templates") return `${quote(key)} is taken by an earlier item`
  return `The name ${quote(key)} is taken. Give the upstream a prefix (--prefix)`
}

export class Mounts implements SourceHooks {
  readonly core: ServerCore
  readonly all: MountSet<Mounted> = new MountSet()
  readonly delays: Delays = new Delays()
  /** While items are being reloaded: the upstreams of the mounts that have closed, for new ones to take over. */
  readonly vacant: Map<Instances, string> = new Map()
  /** How many requests may wait for the `headers` or `env` of one mount. */
  readonly preparationsEach: number
  /** The places that all mounts share, once each has used its own part of `preparationsEach`. */
  readonly preparations: Pool
  #opened = 0

  constructor(core: ServerCore) {
    this.core = core
    this.preparationsEach = Math.ceil(core.memory.capacity / bytesPerPreparation)
    this.preparations = reserving(3 * this.preparationsEach, { little: Math.max(2, this.preparationsEach / 64) })
  }

  /** Whether the server has more to serve than one upstream. */
  get servesOthers(): boolean {
    return this.all.size > 1 || (this.core.options.items?.length ?? 0) > 1
  }

  /** Where a new mount's entries begin in lists. */
  nextOrder(): number {
    return ++this.#opened * placesEach
  }

  seenBy(viewer: Viewer, uri?: string): View {
    return this.core.catalog.seenBy(viewer, uri)
  }

  view(own: View, viewer: Viewer, uri: string | undefined): View {
    if (uri !== undefined) return viewOfUri(own, [...this.all], viewer, uri)
    const views: ViewsFor = (name) => {
      const found: Array<View> = [own]
      for (const mount of name === undefined ? this.all : this.all.mayHave(name))
        found.push(mount.shelfFor(viewer) ?? mount.reserved)
      return found
    }
    // A call looks up one name, so it asks only the mounts that may have it. Others may keep their view while they wait.
    if (viewer.request.method === "tools/call") return lazilyLayered(views, new AliasedTools(views, this.all, viewer))
    return layered(views())
  }

  /** What a request can have whatever else `mount` turns out to list. A listed resource would win over any mount's template. */
  aheadOf(mount: Mounted, viewer: Viewer): View {
    const [own, all] = [this.core.catalog.collections, [...this.all]]
    const earlier = all.slice(0, all.indexOf(mount) + 1).map((each) => each.shelfFor(viewer) ?? emptyView)
    return { ...layered([own, ...earlier]), templates: own.templates }
  }

  /** Called when a mount's usual entries have changed, which can take a name from another, or let another be served. */
  review(isUnseen: boolean): Effect.Effect<void> {
    const { catalog } = this.core
    const taken = collectionNames.map((name) => [name, new Set(catalog.collections[name].keys())] as const)
    for (const mount of this.all) {
      const problems: Array<string> = []
      for (const [name, keys] of taken) {
        for (const key of mount.usualShelf?.[name].keys() ?? []) {
          // A cursor says which `read_more` it is for.
          if (keys.has(key) && key !== readMoreName) problems.push(takenProblem(name, key))
          keys.add(key)
        }
      }
      mount.review(problems, isUnseen)
    }
    const view = layered([catalog.collections, ...[...this.all].map((mount) => mount.usualShelf ?? emptyView)])
    return Effect.forEach(collectionNames, (name) => catalog.warnIfPaged(name, view[name].values()), { discard: true })
  }

  gateFor(request: Request, sender: Sender): Gate | Overloaded | undefined {
    return this.#expect({ request, sender }) ?? this.delays.gateFor(request, sender)
  }

  readyFor(request: Request, sender: Sender): Effect.Effect<void, Overloaded> {
    const overload = this.#expect({ request, sender })
    return overload === undefined ? this.delays.over(request, sender) : reject(overload)
  }

  boundOf(collection: "tools" | "prompts", name: string): InputBound | undefined {
    const bounds = [...this.all.mayHave(name)].flatMap((mount) => mount.boundOf(collection, name) ?? [])
    if (bounds.length <= 1) return bounds[0]
    return { maxInputBytes: Math.max(...bounds.map(({ maxInputBytes }) => maxInputBytes)), mayBeHidden: true }
  }

  excuseFor(name: string, viewer: Viewer): string | undefined {
    const excuse = [...this.all.mayHave(name)].map((mount) => mount.excuseFor(name, viewer)).find(Boolean)
    return excuse && `An upstream server that may have it ${excuse}`
  }

  instructions(viewer: Viewer): ReadonlyArray<Instructions> {
    return [...this.all].flatMap((mount) => {
      const entries = (): ReadonlyArray<Entry> =>
        collectionNames.flatMap((name) => [...(mount.shelfFor(viewer)?.[name].values() ?? [])])
      return mount.instructions ? [{ text: cut(mount.instructions, maxInstructionsLength), entries }] : []
    })
  }

  /** An upstream's settings are not repeated: they say what it can do, and not what the gateway can. */
  extensions(): ReadonlyArray<readonly [string, JsonObject]> {
    return relayedIds.flatMap((id) => {
      const declared = [...this.all].map((mount) => mount.extensions[id]).filter(isObject)
      return declared.length === 0 ? [] : [[id, settingsFor(id, declared)] as const]
    })
  }

  notified(method: string, peer: unknown, account?: Account): void {
    if (method !== "notifications/roots/list_changed") return
    this.#rootsChanged(peer)
    if (account !== undefined) publishRootsChanged(this.core, String(peer), account)
  }

  hear(message: string): void {
    const session = sessionIn(message)
    if (session !== undefined) this.#rootsChanged(session)
  }

  sessionEnded(id: string): void {
    for (const mount of this.all) mount.sessionEnded(id)
  }

  #expect(viewer: Viewer): Overloaded | undefined {
    // A mount that all callers share has nothing to get ready for a call, unless it takes on the one client's capabilities.
    const isPlainCall = viewer.request.method === "tools/call" && !this.core.hasOneClient
    for (const mount of isPlainCall ? this.all.perCaller : this.all) {
      const overload = mount.expect(viewer)
      if (overload !== undefined) return overload
    }
    return undefined
  }

  #rootsChanged(peer: unknown): void {
    for (const mount of this.all) mount.rootsChanged(peer)
  }
}

const opened = new WeakMap<object, Mounts>()

/** The extension of a source is open before the source is. */
export const mountsOf = (catalog: object): Mounts => opened.get(catalog)!

export const extension: Extension = {
  id: "sluice-mcp/gateway",
  revisions: "all",
  // A client may declare one before its upstream has.
  reads: relayedIds,
  open: (core) =>
    Effect.sync(() => {
      const mounts = new Mounts(core)
      opened.set(core.catalog, mounts)
      return {
        topics: { [topic]: (message) => mounts.hear(message) },
        listing: (listing, entry) => (Unlisted in entry ? undefined : listing)
      } satisfies Hooks
    })
}
