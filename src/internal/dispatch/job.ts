/** One request, from admission to its one answer. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import { type Declined, type OutputLimit, type Overloaded, TimedOut, type WireError } from "../../Errors.ts"
import { Preempted } from "../base/errors.ts"
import { captureContext, holdRequest } from "../base/platform.ts"
import type { Hold } from "../base/primitives.ts"
import { type Refusal, refusal, type Reply, type Request, type Result } from "../protocol/messages.ts"
import { codeOf } from "../protocol/wire.ts"
import { Asks, type PendingAnswers } from "./asks.ts"
import {
  type Activity,
  type Failure,
  type Interruption,
  type Methods,
  type RequestContext,
  type Route,
  type Sender,
  tokenIn
} from "./contract.ts"
import { type Deadline, millisLeft } from "../limits/deadlines.ts"
import { conceal, disclose, logCause } from "./failure.ts"
import type { Applicant, Gate, PeerQuota } from "../limits/gate.ts"
import { type Asked, HeldCall, type HeldJob, type Holds } from "./holds.ts"
import type { Question } from "./question.ts"
import { largeWeight } from "../limits/large.ts"
import { surchargeOf } from "../limits/costly.ts"

/** The connection that a job belongs to. It hears only of jobs that wait or suspend. */
export interface Owner {
  readonly methods: Methods
  readonly quota: PeerQuota
  readonly pending: PendingAnswers
  readonly closing: Effect.Effect<void>
  gatesFor(route: Route, job: Applicant): ReadonlyArray<Gate>
  track(job: Job): void
  /** The job has been answered or cancelled, though its fiber may still be unwinding. */
  settled(job: Job): void
  /** The job's handler goes on, and no request of its client is waiting for it. */
  detached(job: Job): void
  /** Nothing is left of the job. */
  ended(job: Job): void
  /** The job has left the waiting room. */
  started(): void
}

export class Job implements RequestContext, Applicant, HeldJob {
  readonly request: Request
  readonly sender: Sender
  readonly quota: PeerQuota
  readonly bytes: number
  readonly surcharge: number
  route: Route
  weight: number
  gates: ReadonlyArray<Gate>
  rank: number
  waitingAt: Gate | undefined
  over = false
  interruption: Interruption | undefined
  stoppedBy: WireError | undefined
  askingBytes = 0
  /** Set once its handler asks a client of 2026-07-28. */
  held: HeldCall | undefined
  readonly #owner: Owner
  /** The async context in which the request arrived. Whoever frees its slot is in another, perhaps another tenant's. */
  readonly #arrival = captureContext()
  /** Stays undefined for a handler that finishes at once, which is never tracked, timed or counted. */
  #activity: Activity | undefined
  /** On workerd, the request in which a job that waits or suspends arrived. */
  #hold: Hold | undefined
  #holdsGates = false
  #startedAt: number | undefined
  #fiber: Fiber.Fiber<Result, unknown> | undefined
  #deadline: Deadline | undefined
  #suspension: Result | undefined
  #asks: Asks | undefined
  /** What is left of its time to run, which stands still during an ask. */
  #millisLeft: number | undefined
  #onEnd: (() => void) | undefined

  constructor(owner: Owner, request: Request, sender: Sender) {
    this.#owner = owner
    this.request = request
    this.sender = sender
    this.quota = owner.quota
    this.bytes = request.frame.bytes
    this.surcharge = surchargeOf(request.frame)
    this.route = this.#findRoute()
    this.weight = largeWeight(request.frame, this.route.maxOutputBytes, owner.methods.limits)
    this.gates = owner.gatesFor(this.route, this)
    this.rank = owner.methods.scheduler.nextTicket()
  }

  get started(): boolean {
    return this.#startedAt !== undefined
  }

  get hungUp(): boolean {
    return this.sender.client?.hungUp === true
  }

  /** Its method and target, for the log. */
  get name(): string {
    const { method, target } = this.route
    return target === undefined ? method : `${method} ${target}`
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
    if (this.route.forbidden) this.sender.outlet.reached?.("forbidden")
    else if (blocker !== undefined) this.sender.outlet.reached?.("waiting")
    this.#owner.methods.scheduler.enter(this, blocker)
  }

  /** Its tool may have been replaced while it waited, and a handler must run under its own tool's policy. */
  reroute(): boolean {
    const route = this.started ? this.route : this.#findRoute()
    if (route === this.route) return false
    this.route = route
    this.weight = largeWeight(this.request.frame, route.maxOutputBytes, this.#owner.methods.limits)
    this.gates = this.#owner.gatesFor(route, this)
    return true
  }

  admitted(): void {
    this.#holdsGates = true
    if (this.#asks !== undefined) {
      this.#become("running")
      return this.#resumeAsks()
    }
    if (this.#activity === "waiting") {
      this.#become("running")
      this.#owner.started()
      this.sender.outlet.reached?.(this.route.forbidden ? "forbidden" : "running")
    }
    if (this.#hold === undefined) this.#start()
    else this.#hold.enter(() => this.over || this.#start())
  }

  #start(): void {
    const { monitor, scheduler } = this.#owner.methods
    const startedAt = (this.#startedAt = performance.now())
    const fork = Effect.runForkWith(this.sender.services)
    const fiber = this.#arrival.runInAsyncScope(() => fork(monitor.run(this.route, this)))
    const exit = fiber.pollUnsafe()
    const millis = performance.now() - startedAt
    scheduler.spend(millis)
    if (exit !== undefined) return this.#exited(exit, millis)

    scheduler.suspended()
    this.#fiber = fiber
    this.request.shrink()
    if (this.#activity === undefined) this.#become(this.route.kind === "listen" ? "listening" : "running")
    if (this.route.kind !== "listen" && this.route.kind !== "answer" && !this.over)
      this.#armDeadline(startedAt + millis)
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

  refuse(error: Overloaded): void {
    this.#stop("cancelled", this.#refusal(this.started ? new Preempted({ reason: error.reason }) : error))
  }

  suspend(result: Result): void {
    if (this.over || this.interruption !== undefined) return
    this.#suspension = result
    this.interruption = "suspended"
    this.#fiber?.interruptUnsafe()
  }

  ask(question: Question): Effect.Effect<unknown, Declined | Overloaded | OutputLimit> {
    const { pending, methods } = this.#owner
    this.#asks ??= new Asks({
      stepAside: (bytes) => this.#stepAside(this.bytes + bytes),
      comeBack: () => {
        if (this.#holdsGates) return this.#resumeAsks()
        if (this.waitingAt !== undefined) return
        // A handler that has been answered goes before every request of its peer that has not started.
        this.rank = Number.MIN_SAFE_INTEGER + methods.scheduler.nextTicket()
        methods.scheduler.enter(this, methods.scheduler.blockerOf(this))
      }
    })
    return this.#asks.send(
      () => this.held?.prepare(question) ?? pending.prepare(question, this.sender.outlet, methods.limits)
    )
  }

  hold(holds: Holds, word: (asked: Asked) => Result): HeldCall {
    return (this.held ??= new HeldCall(holds, this, word))
  }

  detach(result?: Result): void {
    this.request.shrink()
    this.#owner.detached(this)
    if (result !== undefined) this.#answer(this.#answerTo(Exit.succeed(result)), performance.now() - this.#startedAt!)
  }

  giveWay(onEnd: () => void): void {
    this.#onEnd = onEnd
    this.#become("running")
    this.cancel()
  }

  #stepAside(bytes: number): boolean {
    const { quota, askingBytes: before } = this
    const [more, count] = [bytes - before, before === 0 ? 1 : 0]
    while (more > 0) {
      const isPeerFull = !quota.asking.fits(more, count)
      if (!isPeerFull && quota.sharedAsking?.fits(quota.holder, more) !== false) break
      if (!this.#owner.methods.holds?.makeRoom(this, isPeerFull)) return false
    }
    this.#become("asking")
    this.#countAsking(bytes)
    // The room for those who wait counts one parsed copy of a request, which is the one that its handler has.
    this.request.shrink()
    this.#leaveGates()
    return true
  }

  #findRoute(): Route {
    const route = this.#owner.methods.route(this.request, this.sender)
    return route.ifForbidden?.(this.sender) ?? route
  }

  /** The user gets `requestTimeout` to answer, and that time does not count against the handler's own. */
  #changeDeadline(): void {
    if (this.#deadline === undefined || this.over) return
    if (this.#activity === "asking") this.#millisLeft = Math.max(1, millisLeft(this.#deadline))
    this.#owner.methods.scheduler.deadlines.disarm(this.#deadline)
    this.#armDeadline(performance.now())
  }

  #armDeadline(since: number): void {
    const isAsking = this.#activity === "asking"
    const timeout = isAsking ? undefined : this.route.timeout
    const value = timeout ?? this.#owner.methods.limits.requestTimeout
    const limit = timeout === undefined ? "requestTimeout" : "timeout"
    const millis = isAsking ? value : (this.#millisLeft ?? value)
    const expire = (): void => this.#arrival.runInAsyncScope(() => this.timeOut(new TimedOut({ limit, value })))
    this.#deadline = { services: this.sender.services, millis, since, expire }
    this.#owner.methods.scheduler.deadlines.arm(this.#deadline)
  }

  #resumeAsks(): void {
    this.#inOwnRequest(() => this.#arrival.runInAsyncScope(() => this.#asks?.resume()))
  }

  #inOwnRequest(work: () => void): void {
    if (this.#hold === undefined) work()
    else this.#hold.enter(work)
  }

  #stop(why: Interruption, answer: Refusal | undefined): void {
    if (this.over) return
    this.interruption = why
    this.stoppedBy = answer?.error
    this.#asks?.abandon()
    this.#settle(answer)
    this.#owner.methods.scheduler.withdraw(this)
    if (!this.started) this.#end()
    else this.#inOwnRequest(() => this.#fiber?.interruptUnsafe())
  }

  #exited(exit: Exit.Exit<Result, unknown>, millis?: number): void {
    this.#asks?.abandon()
    if (!this.over) this.#settle(this.#answerTo(exit), millis)
    else if (Exit.isFailure(exit) && Cause.hasDies(exit.cause)) {
      this.#log(
        logCause(`A ${this.interruption} handler of ${this.name} failed`, exit.cause, tokenIn(this.sender.headers))
      )
    }
    const delivery = this.held?.delivery
    if (delivery === undefined) this.#end()
    else void delivery.then(() => this.#end())
  }

  #answerTo(exit: Exit.Exit<Result, unknown>): Reply | Refusal {
    const { id, peer } = this.request
    if (Exit.isSuccess(exit)) return { _tag: "Reply", id, revision: peer.revision, result: exit.value }
    if (this.#suspension !== undefined && Cause.hasInterruptsOnly(exit.cause)) {
      return this.#answerTo(Exit.succeed(this.#suspension))
    }
    const disclosed = disclose(exit.cause)
    if (disclosed !== undefined) return this.#refusal(disclosed)
    const [error, log] = conceal(this.name, exit.cause, tokenIn(this.sender.headers))
    this.#log(log)
    return this.#refusal(error)
  }

  #settle(answer: Reply | Refusal | undefined, millis = performance.now() - (this.#startedAt ?? Number.NaN)): void {
    this.over = true
    if (this.#deadline !== undefined) this.#owner.methods.scheduler.deadlines.disarm(this.#deadline)
    if (this.#activity !== undefined) this.#owner.settled(this)
    if (this.held?.isDetached) this.held.finish(answer, this.stoppedBy !== undefined)
    else this.#answer(answer, millis)
  }

  #answer(answer: Reply | Refusal | undefined, millis: number): void {
    const { monitor } = this.#owner.methods
    if (answer?._tag === "Refusal") monitor.refused(answer.error, { subject: this.name })
    if (this.started) monitor.finished(this.route, millis, failureIn(answer))
    this.sender.outlet.retract(this)
    this.sender.outlet.answer(answer)
  }

  #end(): void {
    this.#fiber = undefined
    if (this.#activity !== undefined) {
      this.#become(undefined)
      this.#owner.ended(this)
      this.#hold?.release()
      this.#hold = undefined
      this.#onEnd?.()
    }
    this.#leaveGates()
  }

  #leaveGates(): void {
    const { scheduler } = this.#owner.methods
    scheduler.withdraw(this)
    if (!this.#holdsGates) return
    this.#holdsGates = false
    scheduler.leave(this)
  }

  #become(next: Activity | undefined): void {
    const previous = this.#activity
    if (previous === next) return
    const { quota, methods } = this.#owner
    this.#activity = next
    if (previous === undefined) this.#hold = holdRequest?.()
    if (previous === undefined) this.#owner.track(this)
    else if (previous === "asking") this.#countAsking(0)
    else if (previous !== "running") quota[previous].remove(this.bytes)
    if (next === "waiting" || next === "listening") quota[next].add(this.bytes)
    if (this.route.kind !== "answer") methods.monitor.moved(previous, next)
    if (previous === "asking" || next === "asking") this.#changeDeadline()
  }

  #countAsking(bytes: number): void {
    const { asking, sharedAsking, holder } = this.quota
    asking.add(bytes - this.askingBytes, Math.sign(bytes) - Math.sign(this.askingBytes))
    sharedAsking?.add(holder, bytes - this.askingBytes)
    this.askingBytes = bytes
  }

  #refusal(error: WireError): Refusal {
    return refusal(error, this.request.id, this.request.peer.revision)
  }

  #log(log: Effect.Effect<void>): void {
    this.#arrival.runInAsyncScope(() => Effect.runForkWith(this.sender.services)(log))
  }
}

const failureIn = (answer: Reply | Refusal | undefined): Failure | undefined => {
  if (answer === undefined) return "cancelled"
  if (answer._tag === "Refusal") return codeOf(answer.error, answer.revision)
  return answer.result.isError ? "tool_error" : undefined
}
