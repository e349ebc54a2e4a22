/** The callers and sessions that have something going on at this node. Nothing is kept of one that is idle. */
import type { Methods } from "../dispatch/contract.ts"
import type { Gate } from "../dispatch/gate.ts"
import { type Lane, makeLane, Room } from "../dispatch/lane.ts"
import { Link } from "../dispatch/link.ts"
import type { Budget } from "./budget.ts"

/** A link that is forgotten once nobody holds it and its last job has ended. */
export class Presence {
  readonly link: Link
  #holds = 0
  #forget: (() => void) | undefined

  constructor(link: Link, forget: () => void) {
    this.link = link
    this.#forget = forget
    link.onIdle = () => this.#forgetIfIdle()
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
    if (this.#holds > 0 || !this.link.idle) return
    this.#forget?.()
    this.#forget = undefined
  }
}

export class Peers {
  readonly sessions: Map<string, Presence> = new Map()
  readonly #callers = new Map<string, Presence>()
  readonly #anonymous: Presence
  readonly #methods: Methods
  readonly #budget: Budget

  constructor(methods: Methods, budget: Budget) {
    this.#methods = methods
    this.#budget = budget
    const unbounded = (): Room => new Room(Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY)
    const lane = { ...makeLane(Number.POSITIVE_INFINITY, 0), waiting: unbounded(), listening: unbounded() }
    this.#anonymous = new Presence(new Link(methods, lane, [budget.gate], false), () => {}).hold()
  }

  get links(): Array<Link> {
    return [this.#anonymous, ...this.#callers.values(), ...this.sessions.values()].map(({ link }) => link)
  }

  /** The held link of a caller's stateless requests. */
  ofCaller(caller: string | undefined): Presence {
    if (caller === undefined) return this.#anonymous.hold()
    let presence = this.#callers.get(caller)
    if (presence === undefined) {
      const link = new Link(this.#methods, this.#newLane(), [this.#budget.gate], false)
      this.#callers.set(caller, (presence = new Presence(link, () => this.#callers.delete(caller))))
    }
    return presence.hold()
  }

  /**
   * The held link of a session. A known caller's sessions share that caller's limits. `channel` is the gate of the one
   * stream that carries all of the session's replies, if there is one.
   */
  ofSession(id: string, caller: string | undefined, channel?: Gate): Presence {
    let presence = this.sessions.get(id)
    if (presence === undefined) {
      const owner = caller === undefined ? undefined : this.ofCaller(caller)
      const gates = channel === undefined ? [this.#budget.gate] : [channel, this.#budget.gate]
      const link = new Link(this.#methods, owner?.link.lane ?? this.#newLane(), gates, channel !== undefined)
      presence = new Presence(link, () => {
        this.sessions.delete(id)
        owner?.release()
      })
      this.sessions.set(id, presence)
    }
    return presence.hold()
  }

  #newLane(): Lane {
    const { maxConcurrentRequests, maxWaitingRequests } = this.#methods.limits
    return makeLane(maxConcurrentRequests, maxWaitingRequests, [this.#budget.asking])
  }
}
