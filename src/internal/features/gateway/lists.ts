/** Keeps a copy of an upstream's lists up to date. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { KiB } from "../../base/bounds.ts"
import { encode, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import type { ListName } from "../../server/catalog/collection.ts"
import type { Connected } from "../../client/connect.ts"
import type { Budget } from "../../client/connection.ts"
import { challengeOf, noRoom } from "../../client/errors.ts"
import { listOf } from "../../client/negotiate.ts"
import type { ListKind } from "../../client/session.ts"
import type { Lease } from "../../limits/pool.ts"
import { isStateless } from "../../protocol/revision.ts"
import type { UpstreamLog } from "./log.ts"
import type { Values } from "./target.ts"

type List = ReadonlyArray<JsonObject>

export type Definitions = Readonly<Record<ListKind, List>>

export const noDefinitions: Definitions = { tools: [], prompts: [], resources: [], resourceTemplates: [] }

const kindsIn: Readonly<Record<ListName, ReadonlyArray<ListKind>>> = {
  tools: ["tools"],
  prompts: ["prompts"],
  resources: ["resources", "resourceTemplates"]
}
export const listNames = ["tools", "prompts", "resources"] as const

const fetchMillis = 30_000
/** An upstream that keeps saying that a list has changed is asked no more often than this. */
const restMillis = 100
const retryMillis = 5000
/** The copy of a list whose changes the upstream does not announce is good for this long, unless it says less. */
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
  /** Whether a refusal of the credentials is routine, and leads its caller to connect. */
  readonly usesAccounts: () => boolean
  /** The headers or variables of the latest call. */
  readonly values: () => Values | undefined
  readonly redacted: (list: List) => List
  /** Serves the lists. */
  readonly publish: () => Effect.Effect<void>
  /** Makes clients' requests wait while a list is fetched, and gives the function that ends the wait. */
  readonly delay: (onEnd: () => void) => () => void
}

/** The fetching of one list, with its templates. */
interface Fetcher {
  readonly stale: Latch.Latch
  /** Whether a change would reach us at the moment. */
  isAnnounced: boolean
  /** Infinite while a fetch is under way. */
  goodUntil: number
  failed?: boolean
  /** What the server said, if it refused the credentials of the last fetch. */
  challenge?: string | undefined
  /** Opens when the next fetch to begin has ended. */
  next: Latch.Latch
  endDelay?: (() => void) | undefined
}

export class Lists {
  readonly #options: ListsOptions
  readonly #fetchers = new Map<string, Fetcher>()
  readonly #heard = new Set<ListName>()
  /** The lists that it has fetched itself, each with the headers or variables that it was last asked for with. */
  readonly #fetched = new Map<ListKind, Values | undefined>()
  /** The delays that have not been ended. Those of a connection that is lost end with the next one's lists. */
  readonly #delays = new Set<() => void>()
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

  get definitions(): Definitions {
    return this.#definitions
  }

  /** Whether each list has been asked for, and has come or failed. */
  get areIn(): boolean {
    return this.#heard.size === listNames.length
  }

  /** False while a list is only what stands for it. */
  hasFetched(kind: ListKind): boolean {
    return this.#fetched.has(kind)
  }

  valuesOf(kind: ListKind): Values | undefined {
    return this.#fetched.get(kind)
  }

  /** A list that is refused does not keep a caller from the tools that are not. */
  get challenge(): string | undefined {
    const deciding = this.#definitions.tools.length > 0 ? ["tools"] : listNames
    return deciding.map((name) => this.#fetchers.get(name)?.challenge).find((said) => said !== undefined)
  }

  changed(name: string): void {
    const fetcher = this.#fetchers.get(name)
    if (fetcher === undefined) return
    fetcher.challenge = undefined
    if (fetcher.endDelay === undefined) {
      const end = this.#options.delay(() => this.#delays.delete(end))
      this.#delays.add((fetcher.endDelay = end))
    }
    fetcher.stale.openUnsafe()
  }

  /** Fetches a list again, and waits for that. */
  refetch(name: ListName): Effect.Effect<void> {
    return Effect.suspend(() => {
      const next = this.#fetchers.get(name)?.next
      this.changed(name)
      return next?.await ?? Effect.void
    })
  }

  /** A client is about to be given this list. */
  wanted(name: string): void {
    const fetcher = this.#fetchers.get(name)
    if (fetcher === undefined || (fetcher.isAnnounced && !fetcher.failed)) return
    if (performance.now() > fetcher.goodUntil) this.changed(name)
  }

  /** Fetches every list, and goes on following them in the scope. One that is slow holds up no other. */
  follow(live: Connected, listens: boolean): Effect.Effect<void, never, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      const { capabilities } = live.server
      const left = [...this.#delays]
      yield* Effect.addFinalizer(() =>
        Effect.sync(() => {
          for (const { next } of this.#fetchers.values()) next.openUnsafe()
          this.#fetchers.clear()
        })
      )
      const declared = listNames.filter((name) => listens && objectOrEmpty(capabilities[name]).listChanged === true)
      const hasListens = isStateless(live.session.revision)
      for (const name of listNames) {
        const isAnnounced = !hasListens && live.isContinuous && declared.includes(name)
        this.#fetchers.set(name, { stale: Latch.makeUnsafe(), next: Latch.makeUnsafe(), isAnnounced, goodUntil: 0 })
      }
      if (hasListens && declared.length > 0)
        yield* Effect.forkScoped(this.#listen(live, declared), { startImmediately: true })
      const start = (name: ListName): Effect.Effect<unknown, never, Scope.Scope> => {
        const fetcher = this.#fetchers.get(name)!
        const fetch = this.#fetch(live, name, fetcher)
        const again = Effect.forever(
          Effect.andThen(fetcher.stale.await, Effect.andThen(fetch, Effect.sleep(restMillis)))
        )
        return Effect.andThen(fetch, Effect.forkScoped(again))
      }
      yield* Effect.forEach(listNames, start, { concurrency: "unbounded" })
      for (const end of left) end()
    })
  }

  /** A change may be missed while no listen is open, so each new one is taken for a change. */
  #listen({ session }: Connected, declared: ReadonlyArray<ListName>): Effect.Effect<never> {
    const notifications = Object.fromEntries(declared.map((name) => [`${name}ListChanged`, true]))
    const fetchers = declared.map((name) => [name, this.#fetchers.get(name)!] as const)
    const trust = (honoured: JsonObject): void => {
      for (const [name, fetcher] of fetchers) fetcher.isAnnounced = honoured[`${name}ListChanged`] === true
    }
    const once = Effect.flatMap(session.subscribe({ notifications }), ({ acknowledged, ended }) => {
      trust(objectOrEmpty(acknowledged.notifications))
      for (const [name, { isAnnounced }] of fetchers) if (isAnnounced) this.changed(name)
      return Effect.ensuring(
        ended,
        Effect.sync(() => trust({}))
      )
    })
    return Effect.forever(Effect.andThen(Effect.ignore(Effect.scoped(once)), Effect.sleep(retryMillis)))
  }

  /** A list that cannot be had stays as it was, and is tried again when a client wants it. */
  #fetch(live: Connected, name: ListName, fetcher: Fetcher): Effect.Effect<void> {
    const { log, publish, budget } = this.#options
    /** Gives how long the list is good for. */
    const refresh = (kind: ListKind, values = this.#options.values()): Effect.Effect<number, Error> =>
      Effect.acquireUseRelease(
        Effect.sync(() => budget.memory.lease(budget.holder)),
        (lease) =>
          Effect.flatMap(Effect.timeout(listOf(live, kind, { lease }), fetchMillis), ({ items, ttlMs }) => {
            if (!this.#keep(kind, this.#options.redacted(items), lease)) return noRoom()
            this.#fetched.set(kind, values)
            return Effect.succeed(ttlMs ?? freshMillis)
          }),
        (lease) => Effect.sync(() => lease.release())
      )
    return Effect.gen({ self: this }, function* () {
      const { endDelay, next } = fetcher
      Object.assign(fetcher, {
        endDelay: undefined,
        next: Latch.makeUnsafe(),
        failed: false,
        challenge: undefined,
        goodUntil: Infinity
      })
      fetcher.stale.closeUnsafe()
      yield* Effect.addFinalizer(() => next.open)
      let goodFor = freshMillis
      for (const kind of kindsIn[name]) {
        const fetched = yield* Effect.result(refresh(kind))
        if (fetched._tag === "Success") goodFor = Math.min(goodFor, fetched.success)
        // The next connection fetches them all again.
        else if (live.connection.isRetired) return yield* Effect.never
        else {
          fetcher.challenge = challengeOf(fetched.failure)
          const line = `did not list its ${kind}: ${fetched.failure.message || "no answer came"}`
          if (fetcher.challenge === undefined || !this.#options.usesAccounts()) log.warn(line)
          else if (name !== "tools") log.said(() => line)
          fetcher.failed = true
        }
      }
      this.#heard.add(name)
      yield* publish()
      fetcher.goodUntil = performance.now() + goodFor
      endDelay?.()
    }).pipe(Effect.scoped)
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
