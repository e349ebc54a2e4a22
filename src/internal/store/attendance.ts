/**
 * A roll call between the node that runs a call and the nodes at which a client has resumed its stream. The first learns
 * whether anyone is listening, and the others whether an answer can still come. A node that dies says nothing, so each
 * side repeats itself every tick, in one message for all of its streams, and takes a long silence for the other's end.
 */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Event, Relay } from "./relay.ts"

const tickMillis = 1000
/** Silence is counted in ticks and not in time, so that a stall of this process is not blamed on another. */
const silentTicks = 8

interface LocalCall {
  /** The nodes that follow it, each with the ticks since it last said so. */
  readonly nodes: Map<string, number>
  readonly onAttended: ((attended: boolean) => void) | undefined
}

interface Followed {
  /** How each follower hears that the call is lost. */
  readonly followers: Set<() => void>
  silence: number
}

export class Attendance {
  readonly #relay: Relay
  readonly #fork: (effect: Effect.Effect<void>) => void
  readonly #runs = new Map<string, LocalCall>()
  readonly #followed = new Map<string, Followed>()

  constructor(relay: Relay, fork: (effect: Effect.Effect<void>) => void) {
    this.#relay = relay
    this.#fork = fork
    relay.on("following", ({ node, streams }) => {
      const running = streams.filter((stream) => this.#arrive(stream, node))
      if (running.length > 0 && node !== relay.node) this.#tell({ type: "running", streams: running })
    })
    relay.on("left", ({ node, stream }) => this.#leave(stream, node))
    relay.on("running", ({ streams }) => {
      for (const stream of streams) Object.assign(this.#followed.get(stream) ?? {}, { silence: 0 })
    })
  }

  /** Answers for a stream until the scope closes. `onAttended` hears of its first follower's coming and its last one's going. */
  run(stream: string, onAttended?: (attended: boolean) => void): Effect.Effect<void, never, Scope.Scope> {
    return Effect.acquireRelease(
      Effect.sync(() => void this.#runs.set(stream, { nodes: new Map(), onAttended })),
      () => Effect.sync(() => this.#runs.delete(stream))
    )
  }

  /** Follows a stream until the scope closes. `onLost` is called on each tick that finds no node answering for it. */
  follow(stream: string, onLost: () => void): Effect.Effect<void, never, Scope.Scope> {
    const { node } = this.#relay
    const join = Effect.sync(() => {
      const followed = this.#followed.get(stream) ?? { followers: new Set(), silence: 0 }
      this.#followed.set(stream, followed)
      if (followed.followers.add(onLost).size === 1) this.#tell({ type: "following", node, streams: [stream] })
      return followed.followers
    })
    return Effect.asVoid(
      Effect.acquireRelease(join, (followers) =>
        Effect.sync(() => {
          followers.delete(onLost)
          if (followers.size > 0) return
          this.#followed.delete(stream)
          this.#tell({ type: "left", node, stream })
        })
      )
    )
  }

  readonly tick: Effect.Effect<void> = Effect.suspend(() => {
    const { node } = this.#relay
    for (const [stream, { nodes }] of this.#runs) {
      for (const [other, silence] of nodes) {
        if (silence >= silentTicks) this.#leave(stream, other)
        else if (other !== node) nodes.set(other, silence + 1)
      }
    }
    const elsewhere = [...this.#followed].filter(([stream]) => !this.#runs.has(stream))
    if (elsewhere.length === 0) return Effect.void
    return Effect.match(
      this.#relay.publish({ type: "following", node, streams: elsewhere.map(([stream]) => stream) }),
      {
        // Our message was not sent, so the silence says nothing about the other node.
        onFailure: () => elsewhere.forEach(([, followed]) => (followed.silence = 0)),
        onSuccess: () => {
          for (const [, followed] of elsewhere) {
            if (++followed.silence >= silentTicks) followed.followers.forEach((onLost) => onLost())
          }
        }
      }
    )
  })

  #tell(event: Event): void {
    this.#fork(Effect.ignore(this.#relay.tell(event)))
  }

  /** Gives whether the stream's call runs here. */
  #arrive(stream: string, node: string): boolean {
    const run = this.#runs.get(stream)
    if (run === undefined) return false
    const isFirst = run.nodes.size === 0
    run.nodes.set(node, 0)
    if (isFirst) run.onAttended?.(true)
    return true
  }

  #leave(stream: string, node: string): void {
    const run = this.#runs.get(stream)
    if (run?.nodes.delete(node) && run.nodes.size === 0) run.onAttended?.(false)
  }
}

export const makeAttendance: (relay: Relay) => Effect.Effect<Attendance, never, Scope.Scope> = Effect.fnUntraced(
  function* (relay: Relay) {
    const attendance = new Attendance(relay, Effect.runForkWith(yield* Effect.context<never>()))
    if (relay.shared) yield* Effect.forkScoped(Effect.forever(Effect.delay(attendance.tick, tickMillis)))
    return attendance
  }
)
