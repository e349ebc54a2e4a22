/** Keeps a copy of an upstream's lists up to date. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { codes } from "../../../Errors.ts"
import { KiB } from "../../base/bounds.ts"
import { encode, isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import type { ListName } from "../../server/catalog/collection.ts"
import type { Connected } from "../../client/connect.ts"
import type { Budget } from "../../client/connection.ts"
import { noRoom } from "../../client/errors.ts"
import type { ListKind } from "../../client/session.ts"
import type { Lease } from "../../limits/pool.ts"
import { isStateless } from "../../protocol/revision.ts"
import type { UpstreamLog } from "./log.ts"

type List = ReadonlyArray<JsonObject>

export type Definitions = Readonly<Record<ListKind, List>>

const noDefinitions: Definitions = { tools: [], prompts: [], resources: [], resourceTemplates: [] }

const kindsIn: Readonly<Record<ListName, ReadonlyArray<ListKind>>> = {
  tools: ["tools"],
  prompts: ["prompts"],
  resources: ["resources", "resourceTemplates"]
}
const names = ["tools", "prompts", "resources"] as const

const fetchMillis = 30_000
/** An upstream that keeps saying that a list has changed is asked no more often than this. */
const restMillis = 100
const retryMillis = 5000
/** The copy of a list whose changes the upstream does not announce is good for this long. */
const freshMillis = 5000

/** The entry that serves a definition, besides its text as a key and as it is listed. */
const entryBytes = 2 * KiB

/** Instances with equal lists share one. It is paid for once, until the last of them lets go. */
const charges = new WeakMap<List, { readonly lease: Lease; users: number }>()

const count = (list: List, change: 1 | -1): void => {
  const charge = charges.get(list)
  if (charge !== undefined && (charge.users += change) === 0) charge.lease.release()
}

export interface ListsOptions {
  readonly budget: Budget
  readonly log: UpstreamLog
  /** What stands for each list until it has been fetched. */
  readonly first: Definitions | undefined
  /** A list that equals one of these is not kept a second time. */
  readonly usual: () => Definitions | undefined
  /** Serves the lists. */
  readonly publish: (definitions: Definitions) => Effect.Effect<void>
  /** Makes clients' requests wait while a list is fetched, and gives the function that ends the wait. */
  readonly delay: () => () => void
}

/** The fetching of one list, with its templates. */
interface Fetcher {
  readonly stale: Latch.Latch
  readonly isAnnounced: boolean
  /** Infinite while a fetch is under way. */
  fetchedAt: number
  failed?: boolean
  endDelay?: (() => void) | undefined
}

export class Lists {
  readonly #options: ListsOptions
  readonly #fetchers = new Map<string, Fetcher>()
  readonly #heard = new Set<ListName>()
  #definitions: Definitions

  constructor(options: ListsOptions) {
    this.#options = options
    this.#definitions = options.first ?? noDefinitions
  }

  open(): void {
    for (const list of Object.values(this.#definitions)) count(list, 1)
  }

  close(): void {
    for (const list of Object.values(this.#definitions)) count(list, -1)
  }

  /** Whether each list has been asked for, and has come or failed. */
  get areIn(): boolean {
    return this.#heard.size === names.length
  }

  changed(name: string): void {
    const fetcher = this.#fetchers.get(name)
    if (fetcher === undefined) return
    fetcher.endDelay ??= this.#options.delay()
    fetcher.stale.openUnsafe()
  }

  /** A client is about to be given this list. */
  wanted(name: string): void {
    const fetcher = this.#fetchers.get(name)
    if (fetcher === undefined || (fetcher.isAnnounced && !fetcher.failed)) return
    if (performance.now() - fetcher.fetchedAt > freshMillis) this.changed(name)
  }

  /** Fetches every list, and goes on following them in the scope. One that is slow holds up no other. */
  follow(live: Connected, listens: boolean): Effect.Effect<void, never, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      const { capabilities } = live.server
      yield* Effect.addFinalizer(() =>
        Effect.sync(() => {
          for (const { endDelay } of this.#fetchers.values()) endDelay?.()
          this.#fetchers.clear()
        })
      )
      const announced = names.filter((name) => listens && objectOrEmpty(capabilities[name]).listChanged === true)
      if (isStateless(live.session.revision) && announced.length > 0)
        yield* Effect.forkScoped(this.#listen(live, announced), { startImmediately: true })
      const start = (name: ListName): Effect.Effect<unknown, never, Scope.Scope> => {
        const fetcher: Fetcher = { stale: Latch.makeUnsafe(), isAnnounced: announced.includes(name), fetchedAt: 0 }
        this.#fetchers.set(name, fetcher)
        const fetch = this.#fetch(live, name, fetcher)
        const again = Effect.forever(
          Effect.andThen(fetcher.stale.await, Effect.andThen(fetch, Effect.sleep(restMillis)))
        )
        return Effect.andThen(fetch, Effect.forkScoped(again))
      }
      yield* Effect.forEach(names, start, { concurrency: "unbounded" })
    })
  }

  /** A change may be missed while no listen is open, so each new one is taken for a change. */
  #listen({ session }: Connected, announced: ReadonlyArray<ListName>): Effect.Effect<never> {
    const notifications = Object.fromEntries(announced.map((name) => [`${name}ListChanged`, true]))
    const once = Effect.flatMap(session.subscribe({ notifications }), ({ ended }) => {
      for (const name of announced) this.changed(name)
      return ended
    })
    return Effect.forever(Effect.andThen(Effect.ignore(Effect.scoped(once)), Effect.sleep(retryMillis)))
  }

  /** A list that cannot be had stays as it was, and is tried again when a client wants it. */
  #fetch({ session, server }: Connected, name: ListName, fetcher: Fetcher): Effect.Effect<void> {
    const { log, publish, budget } = this.#options
    const listOf = (kind: ListKind, lease: Lease): Effect.Effect<List, Error> =>
      isObject(server.capabilities[name])
        ? Effect.catchIf(
            Effect.timeout(session.list(kind, { lease }), fetchMillis),
            (error) => error._tag === "RpcError" && error.code === codes.MethodNotFound,
            () => Effect.succeed([])
          )
        : Effect.succeed([])
    const refresh = (kind: ListKind): Effect.Effect<void, Error> =>
      Effect.acquireUseRelease(
        Effect.sync(() => budget.memory.lease(budget.holder)),
        (lease) =>
          Effect.flatMap(listOf(kind, lease), (list) => (this.#keep(kind, list, lease) ? Effect.void : noRoom())),
        (lease) => Effect.sync(() => lease.release())
      )
    return Effect.gen({ self: this }, function* () {
      const { endDelay } = fetcher
      Object.assign(fetcher, { endDelay: undefined, failed: false, fetchedAt: Number.POSITIVE_INFINITY })
      fetcher.stale.closeUnsafe()
      for (const kind of kindsIn[name]) {
        const fetched = yield* Effect.result(refresh(kind))
        if (fetched._tag === "Success") continue
        log.warn(`did not list its ${kind}: ${fetched.failure.message || "no answer came"}`)
        fetcher.failed = true
      }
      this.#heard.add(name)
      yield* publish(this.#definitions)
      fetcher.fetchedAt = performance.now()
      endDelay?.()
    })
  }

  /** `parsed` has paid for the list's pages so far. False if there is no room to serve it. */
  #keep(kind: ListKind, fetched: List, parsed: Lease): boolean {
    const { usual, budget } = this.#options
    const { text, bytes } = encode(fetched)
    const before = this.#definitions[kind]
    const known = [usual()?.[kind], before].find(
      (list) => list?.length === fetched.length && encode(list).text === text
    )
    if (known === undefined) {
      const price = parsed.amount + 3 * bytes + entryBytes * fetched.length
      parsed.release()
      const lease = budget.memory.take(budget.holder, price)
      if (lease === undefined) return false
      charges.set(fetched, { lease, users: 0 })
    }
    this.#definitions = { ...this.#definitions, [kind]: known ?? fetched }
    count(known ?? fetched, 1)
    count(before, -1)
    return true
  }
}
