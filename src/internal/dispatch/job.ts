/** One request, from admission to its one answer. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import { type Declined, type OutputLimit, type Overloaded, TimedOut, type WireError } from "../../Errors.ts"
import { type Refusal, refusal, type Reply, type Request, type Result } from "../protocol/messages.ts"
import { Asks, type Awaited } from "./asks.ts"
import {
  type Activity,
  type Interruption,
  type Methods,
  type Route,
  type Source,
  type Task,
  tokenIn
} from "./contract.ts"
import { conceal, disclose, logCause } from "./failure.ts"
import { blockerOf, enter, type Entrant, type Gate, leave, spend, withdraw } from "./gate.ts"
import type { Lane } from "./lane.ts"

/** The link that a job belongs to. It hears only of jobs that wait or suspend. */
export interface Owner {
  readonly methods: Methods
  readonly lane: Lane
  readonly awaited: Awaited
  readonly closing: Effect.Effect<void>
  track(job: Job): void
  /** The job has been answered or cancelled, though its fiber may still be unwinding. */
  settled(job: Job): void
  /** Nothing is left of the job. */
  ended(job: Job): void
  /** The job has left the waiting room. */
  started(): void
}

let arrivals = 0

export class Job implements Task, Entrant {
  readonly request: Request
  readonly source: Source
  readonly route: Route
  readonly gates: ReadonlyArray<Gate>
  readonly bytes: number
  rank: number = ++arrivals
  waitingAt: Gate | undefined
  over = false
  interruption: Interruption | undefined
  readonly #owner: Owner
  /** Stays undefined for a handler that finishes at once, which is never tracked, timed or counted. */
  #activity: Activity | undefined
  #holdsGates = false
  #startedAt: number | undefined
  #fiber: Fiber.Fiber<Result, unknown> | undefined
  #deadline: Fiber.Fiber<void> | undefined
  #suspension: Result | undefined
  #asks: Asks | undefined
  #askingBytes = 0

  constructor(owner: Owner, request: Request, source: Source, route: Route, gates: ReadonlyArray<Gate>) {
    this.#owner = owner
    this.request = request
    this.source = source
    this.route = route
    this.gates = gates
    this.bytes = request.frame.bytes
  }

  get closing(): Effect.Effect<void> {
    return this.#owner.closing
  }

  /** Starts the job, or has it wait at `blocker`. */
  submit(blocker: Gate | undefined): void {
    if (blocker !== undefined) {
      this.request.shrink()
      this.#become("waiting")
    }
    enter(this, blocker)
  }

  admitted(): void {
    this.#holdsGates = true
    if (this.#asks !== undefined) {
      this.#become("running")
      return this.#asks.resume()
    }
    if (this.#activity === "waiting") {
      this.#become("running")
      this.#owner.started()
    }
    const startedAt = (this.#startedAt = performance.now())
    const fiber = Effect.runForkWith(this.source.context)(this.#owner.methods.monitor.run(this.route, this))
    const exit = fiber.pollUnsafe()
    const millis = performance.now() - startedAt
    spend(millis)
    if (exit !== undefined) return this.#exited(exit, millis)

    this.#fiber = fiber
    this.request.shrink()
    if (this.#activity === undefined) this.#become(this.route.kind === "listen" ? "listening" : "running")
    if (this.route.kind !== "listen" && !this.over) this.#armDeadline()
    fiber.addObserver((later) => this.#exited(later))
    if (this.interruption !== undefined) fiber.interruptUnsafe()
  }

  /** Stops the job without a reply. */
  cancel(): void {
    this.#stop("cancelled", undefined)
  }

  /** Answers at once. The slot is held until the fiber has ended. */
  timeOut(error: TimedOut): void {
    this.#stop("timed out", this.#refusal(error))
  }

  suspend(result: Result): void {
    if (this.over || this.interruption !== undefined) return
    this.#suspension = result
    this.interruption = "suspended"
    this.#fiber?.interruptUnsafe()
  }

  ask(method: string, params: string): Effect.Effect<unknown, Declined | Overloaded | OutputLimit> {
    const { awaited, lane, methods } = this.#owner
    this.#asks ??= new Asks(this, awaited, methods.limits, {
      stepAside: (answerBytes) => {
        if (this.#activity !== "asking") {
          this.#askingBytes = this.bytes + answerBytes
          if (!lane.asking.every((room) => room.fits(this.#askingBytes))) return false
        }
        this.#become("asking")
        this.#leaveGates()
        return true
      },
      comeBack: () => {
        if (this.#holdsGates) return this.#asks?.resume()
        if (this.waitingAt !== undefined) return
        // A handler that has been answered goes before every request that has not started.
        this.rank = Number.MIN_SAFE_INTEGER + ++arrivals
        enter(this, blockerOf(this))
      }
    })
    return this.#asks.send(method, params)
  }

  #armDeadline(): void {
    const { timeout } = this.route
    const value = timeout ?? this.#owner.methods.limits.requestTimeout
    const expire = (): void =>
      this.timeOut(new TimedOut({ limit: timeout === undefined ? "requestTimeout" : "timeout", value }))
    this.#deadline = Effect.runForkWith(this.source.context)(Effect.map(Effect.sleep(value), expire))
  }

  #stop(why: Interruption, answer: Refusal | undefined): void {
    if (this.over) return
    this.interruption = why
    this.#asks?.abandon()
    this.#settle(answer)
    withdraw(this)
    if (this.#startedAt === undefined) this.#end()
    else this.#fiber?.interruptUnsafe()
  }

  #exited(exit: Exit.Exit<Result, unknown>, millis?: number): void {
    this.#asks?.abandon()
    if (!this.over) this.#settle(this.#answerTo(exit), millis)
    else if (Exit.isFailure(exit) && Cause.hasDies(exit.cause)) {
      this.#log(
        logCause(`A ${this.interruption} handler of ${this.#name} failed`, exit.cause, tokenIn(this.source.headers))
      )
    }
    this.#end()
  }

  #answerTo(exit: Exit.Exit<Result, unknown>): Reply | Refusal {
    const { id, peer } = this.request
    if (Exit.isSuccess(exit)) return { _tag: "Reply", id, revision: peer.revision, result: exit.value }
    if (this.#suspension !== undefined && Cause.hasInterruptsOnly(exit.cause)) {
      return this.#answerTo(Exit.succeed(this.#suspension))
    }
    const disclosed = disclose(exit.cause)
    if (disclosed !== undefined) return this.#refusal(disclosed)
    const [error, log] = conceal(this.#name, exit.cause, tokenIn(this.source.headers))
    this.#log(log)
    return this.#refusal(error)
  }

  #settle(answer: Reply | Refusal | undefined, millis = performance.now() - (this.#startedAt ?? Number.NaN)): void {
    const { monitor } = this.#owner.methods
    this.over = true
    this.#deadline?.interruptUnsafe()
    if (answer?._tag === "Refusal") monitor.refused(answer.error)
    if (this.#startedAt !== undefined) monitor.finished(this.route, millis, failureIn(answer))
    if (this.#activity !== undefined) this.#owner.settled(this)
    this.source.outlet.retract(this)
    this.source.outlet.answer(answer)
  }

  #end(): void {
    this.#fiber = undefined
    if (this.#activity !== undefined) {
      this.#become(undefined)
      this.#owner.ended(this)
    }
    this.#leaveGates()
  }

  #leaveGates(): void {
    withdraw(this)
    if (!this.#holdsGates) return
    this.#holdsGates = false
    leave(this)
  }

  #become(next: Activity | undefined): void {
    const previous = this.#activity
    if (previous === next) return
    const { lane, methods } = this.#owner
    this.#activity = next
    if (previous === undefined) this.#owner.track(this)
    else if (previous === "asking") for (const room of lane.asking) room.remove(this.#askingBytes)
    else if (previous !== "running") lane[previous].remove(this.bytes)
    if (next === "asking") for (const room of lane.asking) room.add(this.#askingBytes)
    else if (next === "waiting" || next === "listening") lane[next].add(this.bytes)
    methods.monitor.moved(previous, next)
  }

  #refusal(error: WireError): Refusal {
    return refusal(error, this.request.id, this.request.peer.revision)
  }

  #log(log: Effect.Effect<void>): void {
    Effect.runForkWith(this.source.context)(log)
  }

  get #name(): string {
    const { method, target } = this.route
    return target === undefined ? method : `${method} ${target}`
  }
}

const failureIn = (answer: Reply | Refusal | undefined): string | undefined => {
  if (answer === undefined) return "cancelled"
  if (answer._tag === "Refusal") return answer.error._tag
  return answer.result.isError ? "tool_error" : undefined
}
