/** What a link's connections take from its callers: the headers or variables of their calls, and their capabilities. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { canonical, type JsonObject } from "../../base/json.ts"
import { capabilitiesFor } from "../../client/negotiate.ts"
import type { Target } from "../../client/target.ts"
import type { Abilities } from "../../protocol/peer.ts"
import { connectionsIn } from "../../server/call/accounts.ts"
import type { ServerCore } from "../../server/core.ts"
import { relayed } from "./extensions.ts"
import type { Values } from "./target.ts"

/** How long a handshake waits to hear what the client on stdio can do. A host says so at once. */
const clientMillis = 1000

/** What a server is told where it may serve any client. A question that its client cannot answer is then refused. */
const everything: Abilities = { form: true, url: true, model: true, modelTools: true, roots: true }
const abilityNames = Object.keys(everything) as Array<keyof Abilities>

export const capabilitiesOf = (can: Abilities | undefined, hasRoots: boolean): JsonObject => ({
  ...capabilitiesFor(can ?? everything),
  roots: hasRoots && can?.roots !== false ? { listChanged: true } : undefined,
  extensions: relayed
})

/** What one connection was made with, and cannot be told again. */
export interface Started {
  readonly values: Values | undefined
  /** Whether it cannot serve a call with other values. A process keeps its variables, and a session its user. */
  isBound: boolean
  can: Abilities
}

/** What the client of each server on stdio has declared, for the mounts that open later. */
const clients = new WeakMap<ServerCore, Abilities>()

const areEqual = (a: Values | undefined, b: Values | undefined): boolean => a === b || canonical(a) === canonical(b)

/** A session may go on acting as the user that it began with, so only a refreshed token can take the place of another. */
const haveOneUser = (a: Values | undefined, b: Values | undefined): boolean =>
  connectionsIn(a).join() === connectionsIn(b).join()

export class Terms {
  /** Those of the latest call. It is the same object for as long as they are equal. */
  values: Values | undefined
  readonly #target: Target
  readonly #core: ServerCore
  readonly #supplied = Latch.makeUnsafe()
  readonly #introduced: Latch.Latch
  /** All that the link's one client has ever declared. */
  #can: Abilities | undefined

  constructor({ target, core }: { readonly target: Target; readonly core: ServerCore }) {
    this.#target = target
    this.#core = core
    this.#can = clients.get(core)
    this.#introduced = Latch.makeUnsafe(!core.hasOneClient || this.#can !== undefined)
  }

  /** A server in this process waits for its client, since it starts at no cost, and may not survive being closed. */
  get awaitsClient(): boolean {
    return "server" in this.#target && !this.#introduced.isOpen()
  }

  get known(): Effect.Effect<void> {
    return this.awaitsClient ? this.#introduced.await : Effect.void
  }

  /** False if they equal the present ones. */
  supply(values: Values): boolean {
    if (areEqual(values, this.values) && haveOneUser(values, this.values)) return false
    this.values = values
    this.#supplied.openUnsafe()
    this.#supplied.closeUnsafe()
    return true
  }

  /** Completes when the values are other than these. */
  renewed(values: Values | undefined): Effect.Effect<void> {
    return Effect.suspend(() => (this.values === values ? this.#supplied.await : Effect.void))
  }

  /** False if there is nothing new in it. */
  introduce(can: Abilities): boolean {
    const known = this.#can
    if (known !== undefined && abilityNames.every((name) => known[name] || !can[name])) return false
    const all = abilityNames.map((name) => [name, can[name] || known?.[name] === true])
    this.#can = Object.fromEntries(all) as Abilities
    if (this.#core.hasOneClient) clients.set(this.#core, this.#can)
    this.#introduced.openUnsafe()
    return true
  }

  /** For a new connection. `abilities` is for its handshake, if it has one. */
  start(isShared: boolean): {
    readonly target: Target
    readonly started: Started
    readonly abilities: Effect.Effect<Abilities>
  } {
    const [given, { values }] = [this.#target, this]
    const started: Started = { values, isBound: isShared || "command" in given, can: everything }
    const heard = this.#introduced.isOpen() ? Effect.void : Effect.timeoutOption(this.#introduced.await, clientMillis)
    return {
      target: "command" in given && values !== undefined ? { ...given, env: values } : given,
      started,
      abilities: Effect.andThen(
        heard,
        Effect.sync(() => (started.can = this.#can ?? everything))
      )
    }
  }

  needsRestart(started: Started, values: Values | undefined): boolean {
    return !haveOneUser(started.values, values) || (started.isBound && !areEqual(started.values, values))
  }

  /** Whether a handshake has to be made again. One that promised too much stands once a call may have left state there. */
  misinforms({ can: told }: Started, wasUsed: boolean): boolean {
    const can = this.#can
    return (
      can !== undefined &&
      !("server" in this.#target) &&
      abilityNames.some((name) => (can[name] ? !told[name] : told[name] && !wasUsed))
    )
  }
}
