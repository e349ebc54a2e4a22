/** The callers and sessions that have something going on at this node. Nothing is kept of one that is idle. */
import { maxWaitingBytes } from "../../base/bounds.ts"
import { TransientMap } from "../../base/transient.ts"
import { Connection } from "../../dispatch/connection.ts"
import type { Methods } from "../../dispatch/contract.ts"
import { type Gate, makeQuota, type PeerQuota, Room } from "../../limits/gate.ts"
import type { Budget } from "./pools/budget.ts"

/** A connection that is forgotten once nobody holds it and its last job has ended. */
export class Lease {
  readonly connection: Connection
  #holds = 0
  #forget: (() => void) | undefined

  constructor(connection: Connection, forget: () => void) {
    this.connection = connection
    this.#forget = forget
    connection.onIdle = this.#forgetIfIdle.bind(this)
  }

  hold(): this {
    this.#holds++
    return this
  }

  release(): void {
    this.#holds--
    this.#forgetIfIdle()
  }

  #forgetIfIdle(): void {
    if (this.#holds > 0 || !this.connection.idle) return
    this.#forget?.()
    this.#forget = undefined
  }
}

export class Peers {
  readonly sessions: TransientMap<string, Lease> = new TransientMap()
  readonly #callers = new TransientMap<string, Lease>()
  readonly #anonymous: Lease
  readonly #methods: Methods
  readonly #budget: Budget

  constructor(methods: Methods, budget: Budget) {
    this.#methods = methods
    this.#budget = budget
    const unbounded = (): Room => new Room(Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY)
    const quota = {
      ...makeQuota(Number.POSITIVE_INFINITY, 0),
      waiting: unbounded(),
      listening: unbounded(),
      // They are many clients, and each of their holds counts as a few KiB at least.
      asking: new Room(Number.POSITIVE_INFINITY, maxWaitingBytes),
      large: budget.large.anonymous,
      sharedLarge: [budget.large.all],
      costly: budget.costly.anonymous,
      sharedCostly: [budget.costly.all]
    }
    this.#anonymous = new Lease(new Connection(methods, quota, budget.gates, false), () => {}).hold()
  }

  get connections(): Array<Connection> {
    return [this.#anonymous, ...this.#callers.values(), ...this.sessions.values()].map(({ connection }) => connection)
  }

  /** The held connection of a caller's stateless requests. */
  ofCaller(caller: string | undefined): Lease {
    if (caller === undefined) return this.#anonymous.hold()
    let lease = this.#callers.get(caller)
    if (lease === undefined) {
      const connection = new Connection(this.#methods, this.#newQuota(caller), this.#budget.gates, false)
      this.#callers.add(caller, (lease = new Lease(connection, () => this.#callers.delete(caller))))
    }
    return lease.hold()
  }

  /**
   * The held connection of a session. A known caller's sessions share that caller's limits. `channel` is the gate of the one
   * stream that carries all of the session's replies, if there is one.
   */
  ofSession(id: string, caller: string | undefined, channel?: Gate): Lease {
    let lease = this.sessions.get(id)
    if (lease === undefined) {
      const owner = caller === undefined ? undefined : this.ofCaller(caller)
      const gates = channel === undefined ? this.#budget.gates : [channel, ...this.#budget.gates]
      const connection = new Connection(
        this.#methods,
        owner?.connection.quota ?? this.#newQuota(),
        gates,
        channel !== undefined
      )
      lease = new Lease(connection, () => {
        this.sessions.delete(id)
        owner?.release()
      })
      this.sessions.add(id, lease)
    }
    return lease.hold()
  }

  #newQuota(caller?: string): PeerQuota {
    const { maxConcurrentRequests, maxWaitingRequests } = this.#methods.limits
    const { asking, large, costly } = this.#budget
    const gatesOf = ({ anonymous, all }: typeof large): Array<Gate> => (caller === undefined ? [anonymous, all] : [all])
    return makeQuota(maxConcurrentRequests, maxWaitingRequests, caller, asking, gatesOf(large), gatesOf(costly))
  }
}
