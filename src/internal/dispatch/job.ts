/** One request, from admission to its one answer. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import { type Declined, type OutputLimit, Overloaded, TimedOut, type WireError } from "../../Errors.ts"
import { heldCallBytes, KiB, longMessageBytes, maxListens } from "../base/bounds.ts"
import { warn } from "../base/options.ts"
import { cancelLater, captureContext, inBackground, later } from "../base/platform.ts"
import { allStalled, type Applicant, type Gate } from "../limits/gate.ts"
import { memoryFull } from "../limits/memory.ts"
import type { Lease, Tenant, Worth } from "../limits/pool.ts"
import type { PeerQuota } from "../limits/quota.ts"
import {
  hasFailed,
  type Refusal,
  refusal,
  type Reply,
  type Request,
  type Result,
  shortFrameBytes
} from "../protocol/messages.ts"
import { priceOf, textBytes } from "../protocol/price.ts"
import { Preempted } from "../base/errors.ts"
import { codeOf, weigh } from "../protocol/wire.ts"
import { asQuestion, Asks, LoneFibers, type PendingAnswers } from "./asks.ts"
import {
  type Activity,
  type CallFacts,
  type Failure,
  type Interruption,
  type Methods,
  type RequestContext,
  type Route,
  type Sender,
  secretsOf
} from "./contract.ts"
import { type Deadline, millisLeft } from "../limits/deadlines.ts"
import { conceal, disclose, forCall, logCause } from "./failure.ts"
import { type Asked, HeldCall, type HeldJob, type Holds } from "./holds.ts"
import { noRoomForResult } from "./output.ts"
import type { Outbound, Question } from "./question.ts"

/** What a job that waits or suspends takes besides its request: its fiber, its port and its deadline. */
const jobBytes = 10 * KiB
/** How long an interrupted handler gets to unwind before the server stops counting on it. */
export const unwindMillis = 1000

/** Whether a request takes much memory parsed, or much more than as text. It then waits as text, and takes the rest for working. */
const isCostly = (price: number, bytes: number): boolean => price > Math.min(128 * KiB, 2 * bytes + 32 * KiB)

/** The connection that a job belongs to. It hears only of jobs that wait or suspend. */
export interface Owner {
  readonly methods: Methods
  readonly quota: PeerQuota
  readonly pending: PendingAnswers
  readonly closing: Effect.Effect<void>
  readonly isClosing: boolean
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

export class Job implements RequestContext, Applicant, HeldJob, Tenant {
  readonly request: Request
  readonly sender: Sender
  readonly quota: PeerQuota
  readonly bytes: number
  readonly price: number
  route: Route
  gates: ReadonlyArray<Gate>
  rank: number
  waitingAt: Gate | undefined
  over = false
  interruption: Interruption | undefined
  stoppedBy: WireError | undefined
  /** Set once its handler asks a client of 2026-07-28. */
  held: HeldCall | undefined
  port: CallFacts | undefined
  readonly #owner: Owner
  /** The async context in which the request arrived. Whoever frees its slot is in another, perhaps another tenant's. */
  readonly #arrival = captureContext()
  /** Stays undefined for a handler that finishes at once, which is never tracked, timed or counted. */
  #activity: Activity | undefined
  #lease: Lease | undefined
  /** Whether it has its slots. */
  #isAdmitted = false
  /** Its tool's gate, which it keeps during an ask unless it is known to do nothing else. */
  #keptGate: Gate | undefined
  #queuedAt: number | undefined
  #startedAt: number | undefined
  #fiber: Fiber.Fiber<Result, unknown> | undefined
  #deadline: Deadline | undefined
  #suspension: Result | undefined
  #asks: Asks | undefined
  /** What is left of its time to run, which stands still during an ask. */
  #millisLeft: number | undefined
  /** What its lease has for its open questions, and for the answers that its handler may still hold. */
  #askedBytes = 0
  /** What its lease comes to, even once it has been cut: a handler that has begun lets go only when it ends. */
  #leasedBytes = 0
  #unwinding: ReturnType<typeof later> | undefined

  constructor(owner: Owner, request: Request, sender: Sender) {
    this.#owner = owner
    this.request = request
    this.sender = sender
    this.quota = owner.quota
    this.bytes = request.frame.bytes
    const { price = 0 } = request.frame
    this.price = isCostly(price, this.bytes) ? price : 0
    this.route = this.#findRoute()
    this.gates = owner.gatesFor(this.route, this)
    this.rank = owner.methods.scheduler.nextTicket()
  }

  get started(): boolean {
    return this.#startedAt !== undefined
  }

  get queuedMillis(): number {
    return this.#queuedAt === undefined ? 0 : (this.#startedAt ?? performance.now()) - this.#queuedAt
  }

  get isAsking(): boolean {
    return this.#activity === "asking"
  }

  get lease(): Lease {
    return (this.#lease ??= this.#owner.methods.memory.lease(this.quota.holder, this))
  }

  /** Its method and target, for the log. */
  get name(): string {
    const { method, target } = this.route
    return target === undefined ? method : `${method} ${target}`
  }

  get closing(): Effect.Effect<void> {
    return this.#owner.closing
  }

  get isClosing(): boolean {
    return this.#owner.isClosing
  }

  /** Takes the memory that it holds from now on. While there is plenty, a short request that starts takes it only if it suspends. */
  reserve(blocker: Gate | undefined): boolean {
    const { memory } = this.#owner.methods
    const isShort = blocker === undefined && this.bytes <= shortFrameBytes
    if (isShort && (this.route.kind === "instant" || memory.total < memory.capacity / 2)) return true
    return this.lease.resize(this.#heldBytes)
  }

  /** Starts the job, or has it wait at `blocker`. */
  submit(blocker: Gate | undefined): void {
    if (blocker !== undefined) {
      this.#queuedAt = performance.now()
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
    this.gates = this.#owner.gatesFor(route, this)
    return true
  }

  admitted(objection: Overloaded | undefined): void {
    this.#isAdmitted = true
    // Making room for it may have cut the stream that it answers on.
    if (this.over && !this.started) return this.#end()
    if (objection !== undefined) return this.refuse(objection)
    if (this.route.kind === "listen" && !this.quota.listening.fits(this.bytes))
      return this.refuse(new Overloaded({ reason: `too many open listens (${maxListens})` }))
    if (this.#asks !== undefined) {
      this.#become("running")
      return this.#resumeAsks()
    }
    if (this.#activity === undefined) return this.#start()
    this.#become(this.#busy)
    this.#owner.started()
    this.sender.outlet.reached?.(this.route.forbidden ? "forbidden" : "running")
    this.#arrival.resume(() => this.over || this.#start())
  }

  #start(): void {
    const { monitor, scheduler } = this.#owner.methods
    const startedAt = (this.#startedAt = performance.now())
    const fork = Effect.runForkWith(this.sender.services)
    const fiber = this.#arrival.runInAsyncScope(() => {
      const run = monitor.run(this.route, this)
      return fork(this.route.gate === undefined ? run : LoneFibers.watch(run))
    })
    const exit = fiber.pollUnsafe()
    const millis = performance.now() - startedAt
    scheduler.spend(millis)
    if (exit !== undefined) return this.#exited(exit, millis)

    scheduler.suspended()
    this.#fiber = fiber
    this.request.shrink()
    if (this.#activity === undefined) this.#become(this.#busy)
    this.#armDeadline(startedAt + millis)
    fiber.addObserver((later) => this.#exited(later))
    if (this.interruption !== undefined) this.#interrupt()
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

  cut(): void {
    if (this.started) this.lease.set(this.#leasedBytes)
    this.refuse(memoryFull())
  }

  /** Tells the pools how much it would cost to lose the job. It is called whenever that may have changed. */
  appraise(): void {
    const hungUp = !this.over && this.sender.client?.hungUp === true
    this.#lease?.mark(hungUp ? "stalled" : this.#worth)
    this.#owner.methods.scheduler.abandon(this, hungUp && this.#isAdmitted)
  }

  get #busy(): Activity {
    return this.route.kind === "listen" ? "listening" : "running"
  }

  get #worth(): Worth | undefined {
    if (this.over || (this.#activity !== "waiting" && this.#activity !== "asking")) return undefined
    // The client of a held call need not come back.
    if (this.held?.isDetached && !this.held.isAttended) return "stalled"
    return this.quota.pauses ? undefined : "waiting"
  }

  /** What it holds whether it waits or runs. */
  get #heldBytes(): number {
    const { text, bytes, price = priceOf(text, bytes) } = this.request.frame
    const isWorking = this.price > 0 && this.route.kind === "handler"
    return jobBytes + (this.sender.requestBytes ?? 0) + textBytes(text, bytes) + (isWorking ? 0 : price)
  }

  dropArguments(): void {
    const { scheduler } = this.#owner.methods
    if (!this.#isAdmitted || !this.gates.includes(scheduler.working)) return
    this.request.shrink()
    this.gates = this.gates.filter((gate) => gate !== scheduler.working)
    this.lease.set(Math.max(0, this.lease.amount - this.price))
    this.#leasedBytes = this.lease.amount
    scheduler.leave(this, [scheduler.working])
  }

  suspend(result: Result): void {
    if (this.over || this.interruption !== undefined) return
    this.#suspension = result
    this.interruption = "suspended"
    this.#fiber?.interruptUnsafe()
  }

  ask(question: Question): Effect.Effect<unknown, Declined | Overloaded | OutputLimit> {
    const { pending, methods } = this.#owner
    return this.#waitAside(
      () => this.held?.prepare(question) ?? pending.prepare(question, this.sender.outlet, methods.limits)
    )
  }

  waitForUser<A, E>(done: Effect.Effect<A, E>): Effect.Effect<A, E | Declined | Overloaded | OutputLimit> {
    return asQuestion(done, (outbound) => this.#waitAside(() => outbound))
  }

  #waitAside(prepare: () => Outbound | OutputLimit): Effect.Effect<unknown, Declined | Overloaded | OutputLimit> {
    const { methods } = this.#owner
    const asks = (this.#asks ??= new Asks({
      keep: (bytes) => this.#keep(bytes),
      stepAside: () => this.#stepAside(),
      comeBack: () => {
        if (this.#isAdmitted) return this.#resumeAsks()
        if (this.waitingAt !== undefined) return
        // A handler that has been answered goes before every request of its peer that has not started.
        this.rank = Number.MIN_SAFE_INTEGER + methods.scheduler.nextTicket()
        this.gates = this.#owner
          .gatesFor(this.route, this)
          .filter((gate) => gate !== this.#keptGate && gate !== methods.scheduler.working)
        this.appraise()
        methods.scheduler.enter(this, methods.scheduler.blockerOf(this))
      }
    }))
    const sent = asks.send(prepare)
    if (this.route.gate === undefined) return sent
    return LoneFibers.ifAlone(sent, () => this.#isAdmitted || this.waitingAt !== undefined || this.#releaseKeptGate())
  }

  hold(holds: Holds, word: (asked: Asked) => Result): HeldCall {
    return (this.held ??= new HeldCall(holds, this, word))
  }

  detach(result?: Result): void {
    this.request.shrink()
    this.#owner.detached(this)
    this.appraise()
    if (result !== undefined) this.#answer(this.#answerTo(Exit.succeed(result)), performance.now() - this.#startedAt!)
  }

  giveWay(): void {
    this.#become("running")
    this.cancel()
  }

  #keep(bytes: number): boolean {
    if (this.#activity === undefined) this.#become("running")
    const kept = bytes + (this.held === undefined ? 0 : heldCallBytes)
    if (!this.lease.resize(this.lease.amount - this.#askedBytes + kept)) return false
    this.#askedBytes = kept
    this.#leasedBytes = this.lease.amount
    return true
  }

  /** What it had for working, it now holds, so it waits only for slots when it comes back. */
  #stepAside(): boolean {
    if (this.#activity !== "asking") {
      while (!this.quota.asking.fits(this.bytes)) if (!this.#owner.methods.holds?.makeRoom(this.quota)) return false
    }
    this.#become("asking")
    this.request.shrink()
    if (this.#isAdmitted) this.#keptGate = this.route.gate
    this.#leaveGates()
    return true
  }

  #findRoute(): Route {
    const route = this.#owner.methods.route(this.request, this.sender)
    return route.ifForbidden?.(this.sender) ?? route
  }

  /** A wait to start, each wait for an answer, and the handler's own run have a deadline each. */
  #armDeadline(since: number): void {
    const { kind } = this.route
    const { limits, scheduler } = this.#owner.methods
    if (this.#deadline !== undefined) scheduler.deadlines.disarm(this.#deadline)
    this.#deadline = undefined
    const activity = this.#activity
    if (this.over || kind === "listen" || kind === "answer" || (activity === "running" && !this.#fiber)) return
    const timeout = activity === "running" ? this.route.timeout : undefined
    const value = timeout ?? limits.requestTimeout
    const limit = timeout === undefined ? "requestTimeout" : "timeout"
    const millis = activity === "running" ? (this.#millisLeft ?? value) : value
    const expire = (): void =>
      this.#arrival.runInAsyncScope(() =>
        this.started
          ? this.timeOut(new TimedOut({ limit, value }))
          : this.refuse(new Overloaded({ reason: `the call could not start within requestTimeout (${value} ms)` }))
      )
    this.#deadline = { services: this.sender.services, millis, since, expire }
    scheduler.deadlines.arm(this.#deadline)
  }

  #resumeAsks(): void {
    this.#arrival.resume(() => this.#arrival.runInAsyncScope(() => this.#asks?.resume()))
  }

  #interrupt(): void {
    this.#fiber?.interruptUnsafe()
    if (this.#fiber === undefined || !this.over) return
    this.#unwinding ??= inBackground(later(() => this.#stall(), unwindMillis))
  }

  /** The handler has not heeded its interruption. Nobody should wait for a gate that is held only by such. */
  #stall(): void {
    if (!this.#isAdmitted && this.#keptGate === undefined) return
    const stalled = this.#takenGates.filter((gate) => gate.stall(this))
    if (stalled.length === 0) return
    const fact = `A ${this.interruption} handler of ${this.name} has not ended, and such handlers hold every slot`
    this.#log(warn(`${fact}. Further calls are refused. Does it ignore call.signal, or is it uninterruptible?`))
    this.#owner.methods.scheduler.together(() => {
      for (const waiter of stalled.flatMap(({ queue }) => queue.waiters)) waiter.refuse(allStalled())
    })
  }

  #stop(why: Interruption, answer: Refusal | undefined): void {
    if (this.over) return
    this.interruption = why
    this.stoppedBy = answer?.error
    this.#asks?.abandon()
    this.#settle(answer)
    this.#owner.methods.scheduler.withdraw(this)
    if (!this.started) this.#end()
    else this.#arrival.resume(() => this.#interrupt())
  }

  #exited(exit: Exit.Exit<Result, unknown>, millis?: number): void {
    this.#asks?.abandon()
    // Its reply may need the room that its arguments had.
    if (this.held === undefined) this.#lease?.release()
    if (!this.over) this.#settle(this.#answerTo(exit), millis)
    else if (Exit.isFailure(exit) && Cause.hasDies(exit.cause)) {
      this.#logFailure(
        logCause(`A ${this.interruption} handler of ${this.name} failed`, exit.cause, ...secretsOf(this))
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
    const [error, log] = conceal(this.name, exit.cause, ...secretsOf(this))
    this.#logFailure(log)
    return this.#refusal(error)
  }

  #settle(answer: Reply | Refusal | undefined, millis = performance.now() - (this.#startedAt ?? Number.NaN)): void {
    this.over = true
    if (this.#deadline !== undefined) this.#owner.methods.scheduler.deadlines.disarm(this.#deadline)
    if (this.#activity !== undefined) {
      this.#owner.settled(this)
      this.appraise()
    }
    if (this.#owner.methods.audit !== undefined) this.#record(answer, this.queuedMillis + (millis || 0))
    if (this.held?.isDetached) this.held.finish(answer, this.stoppedBy !== undefined)
    else this.#answer(answer, millis)
  }

  /** Whoever stops a job is in another async context, perhaps another tenant's. */
  #record(answer: Reply | Refusal | undefined, millis: number): void {
    const audit = this.#owner.methods.audit!
    if (this.interruption === undefined) audit.ended(this, answer, millis)
    else this.#arrival.runInAsyncScope(() => audit.ended(this, answer, millis))
  }

  #answer(given: Reply | Refusal | undefined, millis: number): void {
    const { monitor } = this.#owner.methods
    const bytes = given === undefined ? 0 : weigh(given)
    const isDropped = bytes > longMessageBytes && this.sender.outlet.makeRoom?.(bytes) === false
    const answer = isDropped ? this.#refusal(noRoomForResult(this.route.method)) : given
    if (answer?._tag === "Refusal") {
      const isDenied = this.port?.verdict === "denied"
      monitor.refused(answer.error, { subject: this.name, caller: this.sender.caller, isDenied })
    }
    if (this.started) monitor.finished(this.route, millis, failureIn(answer))
    this.sender.outlet.retract(this)
    this.sender.outlet.answer(answer)
  }

  #end(): void {
    this.#fiber = undefined
    this.#lease?.release()
    if (this.#activity !== undefined) {
      if (this.#unwinding !== undefined) cancelLater(this.#unwinding)
      this.request.shrink()
      this.#become(undefined)
      this.#owner.ended(this)
      this.#arrival.release()
    }
    this.#leaveGates()
    this.#releaseKeptGate()
  }

  get #takenGates(): ReadonlyArray<Gate> {
    const others = this.#isAdmitted ? this.gates.filter((gate) => gate !== this.#keptGate) : []
    return this.#keptGate === undefined ? others : [this.#keptGate, ...others]
  }

  #leaveGates(): void {
    const { scheduler } = this.#owner.methods
    scheduler.withdraw(this)
    if (!this.#isAdmitted) return
    this.#isAdmitted = false
    scheduler.abandon(this, false)
    scheduler.leave(
      this,
      this.#keptGate === undefined ? this.gates : this.gates.filter((gate) => gate !== this.#keptGate)
    )
  }

  #releaseKeptGate(): void {
    const gate = this.#keptGate
    this.#keptGate = undefined
    if (gate !== undefined) this.#owner.methods.scheduler.leave(this, [gate])
  }

  /** Every change of activity passes here, and so do the counts, the lease and the deadline that follow from it. */
  #become(next: Activity | undefined): void {
    const previous = this.#activity
    if (previous === next) return
    const { quota, methods } = this.#owner
    this.#activity = next
    if (previous === undefined) {
      this.#arrival.keep()
      this.#owner.track(this)
      if (this.lease.amount === 0) this.lease.set(this.#heldBytes)
    } else if (previous !== "running") quota[previous].remove(this.bytes)
    if (this.route.kind !== "answer") methods.monitor.moved(previous, next)
    if (next === undefined) return
    if (next !== "running") quota[next].add(this.bytes)
    this.#leasedBytes = this.lease.amount
    this.appraise()
    // The time that the user takes to answer does not count against the handler's own.
    if (next === "asking" && this.#deadline !== undefined) this.#millisLeft = Math.max(1, millisLeft(this.#deadline))
    if (next !== "running" || previous !== undefined) this.#armDeadline(performance.now())
  }

  #refusal(error: WireError): Refusal {
    return refusal(error, this.request.id, this.request.peer.revision)
  }

  #logFailure(log: Effect.Effect<void>): void {
    this.#log(forCall(this.port ?? { method: this.route.method, caller: this.sender.caller }, log))
  }

  #log(log: Effect.Effect<void>): void {
    this.#arrival.runInAsyncScope(() => Effect.runForkWith(this.sender.services)(log))
  }
}

const failureIn = (answer: Reply | Refusal | undefined): Failure | undefined => {
  if (answer === undefined) return "cancelled"
  if (answer._tag === "Refusal") return codeOf(answer.error, answer.revision)
  return hasFailed(answer.result) ? "tool_error" : undefined
}
