/** The callers and sessions that have something going on at this node. Nothing is kept of one that is idle. */
import { TransientMap } from "../../base/transient.ts"
import { Connection } from "../../dispatch/connection.ts"
import type { Methods } from "../../dispatch/contract.ts"
import type { Gate } from "../../limits/gate.ts"
import { crowdQuota, makeQuota } from "../../limits/quota.ts"

/** A connection that is forgotten once nobody holds it and its last job has ended. */
export class Peer {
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
  readonly sessions: TransientMap<string, Peer> = new TransientMap()
  readonly #callers = new TransientMap<string, Peer>()
  readonly #anonymous: Peer
  readonly #methods: Methods
  readonly #slots: Gate

  constructor(methods: Methods, slots: Gate) {
    this.#methods = methods
    this.#slots = slots
    this.#anonymous = new Peer(new Connection(methods, crowdQuota(), [slots], false), () => {}).hold()
  }

  get connections(): Array<Connection> {
    return [this.#anonymous, ...this.#callers.values(), ...this.sessions.values()].map(({ connection }) => connection)
  }

  /** The held connection of a caller's stateless requests. */
  ofCaller(caller: string | undefined): Peer {
    if (caller === undefined) return this.#anonymous.hold()
    let peer = this.#callers.get(caller)
    if (peer === undefined) {
      const quota = makeQuota(this.#methods.limits, caller, false)
      peer = new Peer(new Connection(this.#methods, quota, [this.#slots], false), () => this.#callers.delete(caller))
      this.#callers.add(caller, peer)
    }
    return peer.hold()
  }

  /**
   * The held connection of a session. A known caller's sessions share that caller's limits. `channel` is the gate of the one
   * stream that carries all of the session's replies, if there is one.
   */
  ofSession(id: string, caller: string | undefined, channel?: Gate): Peer {
    let peer = this.sessions.get(id)
    if (peer === undefined) {
      const owner = caller === undefined ? undefined : this.ofCaller(caller)
      const quota = owner?.connection.quota ?? makeQuota(this.#methods.limits, undefined, false)
      const gates = channel === undefined ? [this.#slots] : [channel, this.#slots]
      peer = new Peer(new Connection(this.#methods, quota, gates, channel !== undefined), () => {
        this.sessions.delete(id)
        owner?.release()
      })
      this.sessions.add(id, peer)
    }
    return peer.hold()
  }
}
