/** The instances that callers have to themselves: capped in number, and stopped when idle. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { InvalidParams, Overloaded } from "../../../Errors.ts"
import { KiB } from "../../base/bounds.ts"
import { cancelLater, inBackground, later, longestTimerMillis } from "../../base/platform.ts"
import { connectionsIn } from "../../server/call/accounts.ts"
import type { Viewer } from "../../server/catalog/collection.ts"
import { revocationOf } from "../../dispatch/credentials.ts"
import { reject } from "../../dispatch/failure.ts"
import { memoryFull } from "../../limits/memory.ts"
import type { Holder, Lease, Pool } from "../../limits/pool.ts"
import type { Instance } from "./instance.ts"
import type { UpstreamLog } from "./log.ts"
import { accountPeer, callerPeer, type Peer, peerOf } from "./peers.ts"
import type { Settings } from "./settings.ts"

/** When all processes are taken, one that has been idle this long makes room. Many clients never end their sessions. */
export const abandonedMillis = 60_000
/** How many callers may have a connection to one URL, or a server in this process. */
export const maxConnections = 1024
/** What an instance takes in this process, besides its lists and its messages. */
export const instanceBytes: number = 96 * KiB
/** What a server of an official SDK takes for each of its items, with a zod schema of a few fields. */
const sdkItemBytes = 12 * KiB

/** How many idle connections are kept for sets of headers. A header that differs in each call would leave one per call. */
export const maxIdleByHeaders = 64

interface Member {
  /** False for one that serves whoever has its headers, and so keeps nothing that a caller could lose. */
  readonly isOwn: boolean
  readonly lease: Lease
  readonly instance: Instance
  readonly fiber: Fiber.Fiber<never>
  /** Completes when the key that has last used it is revoked. */
  revocation: Effect.Effect<void>
  uses: number
  idleSince: number
  timer?: ReturnType<typeof setTimeout>
}

/** An instance that is not stopped for being idle until `release` is called. */
export interface Use {
  readonly instance: Instance
  readonly release: () => void
}

const isAbandoned = ({ isOwn, uses, idleSince }: Member): boolean =>
  uses === 0 && (!isOwn || performance.now() - idleSince >= abandonedMillis)

const usedUp = ({ maxProcesses }: Settings): Overloaded => {
  const what =
    maxProcesses === undefined ? `the limit of ${maxConnections} connections` : `maxProcesses (${maxProcesses})`
  const advice = 'if the upstream keeps no state for a caller, set isolation: "shared" (--isolation shared)'
  return new Overloaded({ reason: `${what} is used up; ${advice}` })
}

export class OwnInstances {
  /** Set once the upstream has been given a token. Two keys may have one caller's name, but each has its own accounts. */
  usesAccounts = false
  readonly #settings: Settings
  readonly #log: UpstreamLog
  readonly #memory: Pool
  readonly #make: (isOwn: boolean, holder: Holder) => Instance
  readonly #onStop: (instance: Instance) => void
  readonly #fork: (run: Effect.Effect<never>) => Fiber.Fiber<never>
  /** How many items the upstream usually has. */
  readonly #items: () => number
  readonly #members = new Map<Peer, Member>()
  /** Processes that are being stopped. Each still counts, until a newcomer takes its place and waits for it. */
  readonly #stopping = new Set<Fiber.Fiber<never>>()

  constructor(
    settings: Settings,
    log: UpstreamLog,
    memory: Pool,
    make: (isOwn: boolean, holder: Holder) => Instance,
    onStop: (instance: Instance) => void,
    fork: (run: Effect.Effect<never>) => Fiber.Fiber<never>,
    items: () => number
  ) {
    this.#items = items
    this.#settings = settings
    this.#log = log
    this.#memory = memory
    this.#make = make
    this.#onStop = onStop
    this.#fork = fork
  }

  get instances(): Array<Instance> {
    return [...this.#members.values()].map(({ instance }) => instance)
  }

  /** `byHeaders` is the key of a set of headers, for a request that nothing else ties to a client. */
  find(viewer: Viewer, byHeaders?: string): Instance | undefined {
    const key = this.#members.size === 0 ? undefined : (byHeaders ?? this.#keyOf(viewer))
    return key === undefined ? undefined : this.#members.get(key)?.instance
  }

  use(viewer: Viewer, byHeaders?: string): Effect.Effect<Use, InvalidParams | Overloaded> {
    return Effect.suspend((): ReturnType<OwnInstances["use"]> => {
      const key = byHeaders ?? this.#keyOf(viewer)
      if (key === undefined) {
        const message = "This server keeps state for each caller, so it needs a session or an authenticated caller"
        return reject(new InvalidParams({ message }))
      }
      const member = this.#members.get(key) ?? this.#admit(key, byHeaders === undefined, viewer.sender)
      if (member instanceof Overloaded) return reject(member)
      const release = (): void => {
        if (--member.uses > 0 || this.#members.get(key) !== member) return
        member.idleSince = performance.now()
        member.lease.mark("idle")
        member.timer = inBackground(
          later(() => this.stop(key), Math.min(this.#settings.idleMillis, longestTimerMillis))
        )
      }
      member.uses++
      member.revocation = revocationOf(viewer.sender.auth)
      cancelLater(member.timer)
      return Effect.succeed({ instance: member.instance, release })
    })
  }

  stop(key: Peer): void {
    const member = this.#members.get(key)
    if (member === undefined) return
    const { instance, fiber, timer, lease } = member
    lease.release()
    this.#onStop(instance)
    this.#members.delete(key)
    cancelLater(timer)
    this.#stopping.add(fiber)
    fiber.addObserver(() => this.#stopping.delete(fiber))
    fiber.interruptUnsafe()
  }

  /** Stops the instance of a request's caller, if it has one. */
  stopFor(viewer: Viewer): void {
    const key = this.#keyOf(viewer)
    if (key !== undefined) this.stop(key)
  }

  /** Stops those that have a token of this connection of an account. */
  stopWith(connection: string): void {
    for (const [key, { instance }] of this.#members)
      if (connectionsIn(instance.link.values).includes(connection)) this.stop(key)
  }

  /** Completes when the calls that wait for their process to start have been sent. Undefined if there are none. */
  get starting(): Effect.Effect<unknown> | undefined {
    const links = [...this.#members.values()].flatMap(({ uses, instance: { link } }) =>
      uses > 0 && !link.live ? link : []
    )
    if (links.length === 0) return undefined
    return Effect.andThen(
      Effect.forEach(links, (link) => Effect.ignore(link.ready(undefined))),
      Effect.yieldNow
    )
  }

  /** Stops them all at once, and waits for them. */
  get close(): Effect.Effect<unknown> {
    return Effect.suspend(() => {
      for (const key of this.#members.keys()) this.stop(key)
      return Fiber.awaitAll([...this.#stopping])
    })
  }

  /**
   * A client without roots does not get a process that has another client's. Telling it that there are none would not do,
   * since the filesystem server then keeps the last ones.
   */
  #keyOf({ sender, request }: Viewer): Peer | undefined {
    const { caller } = sender
    if (caller === undefined) return peerOf(sender)
    const hasRoots = request.peer.can.roots
    const usual = (this.usesAccounts && accountPeer(sender)) || callerPeer(caller)
    const rootless = `rootless ${usual}`
    return !hasRoots && (this.#members.has(rootless) || this.#members.get(usual)?.instance.link.hasTakenRoots)
      ? rootless
      : usual
  }

  #abandoned(): Array<[Peer, Member]> {
    return [...this.#members].filter(([, each]) => isAbandoned(each)).sort(([, a], [, b]) => a.idleSince - b.idleSince)
  }

  #admit(key: Peer, isOwn: boolean, { caller: holder, auth }: Viewer["sender"]): Member | Overloaded {
    const { maxProcesses = maxConnections } = this.#settings
    const spare = isOwn ? [] : this.#abandoned().filter(([, each]) => !each.isOwn)
    for (const [oldest] of spare.slice(0, -maxIdleByHeaders)) this.stop(oldest)
    if (this.#members.size >= maxProcesses) {
      const [oldest] = this.#abandoned()
      if (oldest === undefined) return usedUp(this.#settings)
      this.#evict(oldest[0])
    }
    const lease = this.#memory.take(
      holder,
      instanceBytes + ("server" in this.#settings.target ? this.#items() * sdkItemBytes : 0),
      {
        cut: () => this.#evict(key),
        inUse: () => !isAbandoned(member)
      }
    )
    if (lease === undefined) return memoryFull()
    const [leaving] = this.#members.size + this.#stopping.size >= maxProcesses ? this.#stopping : []
    if (leaving !== undefined) this.#stopping.delete(leaving)
    const instance = this.#make(isOwn, holder)
    const turn = leaving === undefined ? Effect.void : Effect.uninterruptible(Fiber.await(leaving))
    const revocation = revocationOf(auth)
    const stopIfRevoked = (awaited: Effect.Effect<void>): Effect.Effect<void> =>
      Effect.flatMap(Effect.andThen(awaited, Effect.yieldNow), () =>
        member.revocation === awaited ? Effect.sync(() => this.stop(key)) : stopIfRevoked(member.revocation)
      )
    const watch = revocation === Effect.never ? Effect.void : Effect.forkChild(stopIfRevoked(revocation))
    const member: Member = {
      revocation,
      isOwn,
      lease,
      instance,
      fiber: this.#fork(turn.pipe(Effect.andThen(watch), Effect.andThen(instance.run))),
      uses: 0,
      idleSince: 0
    }
    this.#members.set(key, member)
    return member
  }

  #evict(key: Peer): void {
    if (this.#members.get(key)?.isOwn)
      this.#log.fold("evicted", "was stopped for an idle caller, who loses its state, to make room for another caller")
    this.stop(key)
  }
}
