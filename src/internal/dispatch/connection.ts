/** The core that every transport feeds: one peer's live requests, its cancels, and its answers to asks. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import { InvalidRequest, Overloaded, TimedOut, type WireError } from "../../Errors.ts"
import { maxListens } from "../base/bounds.ts"
import { TransientMap } from "../base/transient.ts"
import { ordinaryFrameBytes } from "../protocol/frameLimits.ts"
import { type Batch, type Incoming, type Refusal, refusal, type Request } from "../protocol/messages.ts"
import { PendingAnswers } from "./asks.ts"
import { gather } from "./batch.ts"
import type { Methods, Route, Sender } from "./contract.ts"
import type { Applicant, Gate, PeerQuota } from "../limits/gate.ts"
import { Job, type Owner } from "./job.ts"
import { peerLargeCalls } from "../limits/large.ts"
import { budgetFactor, CostlyCalls } from "../limits/costly.ts"

/** How long an interrupted handler gets to unwind before the server stops waiting for it. */
const unwindMillis = 1000
const noGates: ReadonlyArray<Gate> = []

export class Connection implements Owner {
  readonly methods: Methods
  readonly quota: PeerQuota
  readonly pending: PendingAnswers = new PendingAnswers()
  /** Called when the last job has ended. */
  onIdle: (() => void) | undefined
  readonly #gates: ReadonlyArray<Gate>
  /** Whether all replies share one channel, where two live requests with one id could not be told apart. */
  readonly #sharedChannel: boolean
  readonly #unanswered = new TransientMap<string, Array<Job>>()
  /** The jobs that have outlived their requests. No id names them any more. */
  readonly #held = new Set<Job>()
  readonly #closing = Latch.makeUnsafe()
  readonly #onStep = new Set<() => void>()
  /** Jobs that wait or have a fiber. */
  #size = 0
  #steps = 0
  /** The step at which the server stopped waiting for handlers that would not unwind. */
  #gaveUpAt = -1

  constructor(methods: Methods, quota: PeerQuota, gates: ReadonlyArray<Gate>, sharedChannel: boolean) {
    this.methods = methods
    this.quota = quota
    this.#gates = [quota.gate, ...gates]
    this.#sharedChannel = sharedChannel
  }

  get closing(): Effect.Effect<void> {
    return this.#closing.await
  }

  get idle(): boolean {
    return this.#size === 0
  }

  /** Rises whenever a tracked job starts, is answered or ends. */
  get steps(): number {
    return this.#steps
  }

  /** Acts on a message at once. A request comes back as its job, unless it was refused. */
  accept(message: Incoming, sender: Sender, batched = false): Job | undefined {
    if (message._tag === "Request") return this.#request(message, sender, batched)
    if (message._tag === "Batch") this.#batch(message, sender)
    else if (message._tag === "Refusal") this.#refuse(message, sender)
    else if (message._tag === "Response") this.pending.deliver(message.id, message.text)
    else if (message.cancels !== undefined) this.cancel(message.cancels)
    else this.methods.notified?.(message.method, sender)
    return undefined
  }

  /** Stops every live request with this id. */
  cancel(id: string): void {
    this.#each(this.#unanswered.get(id), (job) => job.cancel())
  }

  /** Answers the live requests that `which` picks with an error. */
  refuse(error: Overloaded, which: (job: Job) => boolean): void {
    this.#each(this.#unanswered.values().flat().filter(which), (job) => job.refuse(error))
  }

  /** Whether this message would have to wait, and the waiting room has no place for it. */
  wouldOverflow(message: Incoming, sender: Sender): boolean {
    if (message._tag === "Batch")
      return message.members.some(({ _tag }) => _tag === "Request") && !this.#hasRoomFor(message)
    if (message._tag !== "Request" || this.#canWait(message.frame.bytes)) return false
    const job = new Job(this, message, sender)
    // A peer's first costly call makes the room larger.
    if (job.route.kind !== "handler" || this.#canWait(job.bytes)) return false
    return this.methods.scheduler.blockerOf(job) !== undefined
  }

  /** Waits until `steps` rises, for at most `millis`. */
  awaitStep(millis: number): Effect.Effect<boolean> {
    const steps = this.#steps
    const step = Effect.callback<void>((resume) => {
      if (this.#steps !== steps) return resume(Effect.void)
      const wake = (): void => resume(Effect.void)
      this.#onStep.add(wake)
      return Effect.sync(() => this.#onStep.delete(wake))
    })
    return Effect.map(Effect.timeoutOption(step, millis), Option.isSome)
  }

  /** Ends the listens, and lets the rest finish for as long as they keep replying, or the output holds them up. */
  drain(watchOutput: () => () => boolean = () => () => false): Effect.Effect<void> {
    const { drainTimeout } = this.methods.limits
    return Effect.gen({ self: this }, function* () {
      this.#closing.openUnsafe()
      while (this.#unanswered.size > 0 || [...this.#held].some(({ held }) => held?.isAttended)) {
        const wasBlocked = watchOutput()
        if (!(yield* this.awaitStep(drainTimeout)) && !wasBlocked()) break
      }
      yield* this.#stopAll((job) => job.timeOut(new TimedOut({ limit: "drainTimeout", value: drainTimeout })))
    })
  }

  /** Cancels everything. */
  get abort(): Effect.Effect<void> {
    return this.#stopAll((job) => job.cancel())
  }

  gatesFor({ kind, gate, narrow }: Route, { weight, surcharge }: Applicant): ReadonlyArray<Gate> {
    if (kind !== "handler") return noGates
    // A budget comes before the slots, so that a call which has to wait for it does not stand in front of a small one.
    const budget = weight > 0 ? this.#largeGates : surcharge > 0 ? this.#costlyGates : undefined
    const shared = budget === undefined ? this.#gates : [...budget, ...this.#gates]
    const gates = narrow ? narrow(shared) : shared
    return gate ? [gate, ...gates] : gates
  }

  track(job: Job): void {
    const twins = this.#unanswered.get(job.request.id)
    if (twins === undefined) this.#unanswered.add(job.request.id, [job])
    else twins.push(job)
    this.#size++
  }

  settled(job: Job): void {
    if (job.held === undefined || !this.#held.delete(job)) {
      const twins = this.#unanswered.get(job.request.id) ?? []
      if (twins.length > 1) twins.splice(twins.indexOf(job), 1)
      else this.#unanswered.delete(job.request.id)
    }
    this.started()
  }

  detached(job: Job): void {
    this.settled(job)
    this.#held.add(job)
  }

  ended(): void {
    this.started()
    if (--this.#size === 0) this.onIdle?.()
  }

  started(): void {
    this.#steps++
    if (this.#onStep.size === 0) return
    // Not at once: the job is in the middle of its step, and may not have handed over its reply yet.
    for (const wake of this.#onStep) queueMicrotask(wake)
    this.#onStep.clear()
  }

  get #largeGates(): ReadonlyArray<Gate> {
    const { quota, methods } = this
    return [(quota.large ??= peerLargeCalls(methods.limits.maxConcurrentRequests)), ...(quota.sharedLarge ?? noGates)]
  }

  get #costlyGates(): ReadonlyArray<Gate> {
    const { quota, methods } = this
    // One call always fits, so with one slot a budget would only change the order in which a peer's calls run.
    const maxBytes = methods.limits.maxConcurrentRequests === 1 ? Infinity : budgetFactor * this.#slotBytes
    return [(quota.costly ??= new CostlyCalls(maxBytes)), ...(quota.sharedCostly ?? noGates)]
  }

  /** The most bytes of ordinary requests that a peer's slots can hold. */
  get #slotBytes(): number {
    const { limits } = this.methods
    return limits.maxConcurrentRequests * ordinaryFrameBytes(limits)
  }

  /**
   * Whether the waiting room has a place. Costly calls wait where others would have run, so a peer that sends them gets as
   * much more room as its slots hold. Their budget then delays requests, and does not cause any to be refused.
   */
  #canWait(bytes: number, count = 1): boolean {
    const { waiting, costly } = this.quota
    return costly === undefined
      ? waiting.fits(bytes, count)
      : waiting.fits(bytes - this.#slotBytes, count - this.methods.limits.maxConcurrentRequests)
  }

  #request(request: Request, sender: Sender, batched: boolean): Job | undefined {
    const job = new Job(this, request, sender)
    const blocker = job.route.kind === "handler" ? this.methods.scheduler.blockerOf(job) : undefined
    const objection = this.#objectionTo(job, blocker, batched)
    if (objection !== undefined) {
      this.#refuse(refusal(objection, request.id, request.peer.revision), sender, job.name)
      return undefined
    }
    sender.session?.heard(request.peer)
    job.submit(blocker)
    return job
  }

  #objectionTo(job: Job, blocker: Gate | undefined, batched: boolean): WireError | undefined {
    if (this.#sharedChannel && this.#unanswered.size > 0 && this.#unanswered.has(job.request.id)) {
      return new InvalidRequest({ message: "A request with this id is still in progress" })
    }
    if (job.route.kind === "listen" && !this.quota.listening.fits(job.bytes)) {
      return new Overloaded({ reason: `too many open listens (${maxListens})` })
    }
    if (blocker === undefined) return undefined
    return blocker.refusal(job) ?? (batched || this.#canWait(job.bytes) ? undefined : this.#roomFull())
  }

  #roomFull(): Overloaded {
    return new Overloaded({ reason: `maxWaitingRequests (${this.methods.limits.maxWaitingRequests}, or 4 MiB)` })
  }

  /** An open batch holds its frame and its growing reply, and is charged for both from the start. */
  get #batchBytes(): number {
    return 2 * ordinaryFrameBytes(this.methods.limits)
  }

  #hasRoomFor(batch: Batch): boolean {
    return this.#canWait(this.#batchBytes, batch.members.length)
  }

  #batch(batch: Batch, sender: Sender): void {
    const { waiting } = this.quota
    const admitted = this.#hasRoomFor(batch)
    waiting.add(this.#batchBytes, 0)
    const outletFor = gather(batch, sender.outlet, this.methods, () => waiting.remove(this.#batchBytes, 0))
    for (const member of batch.members) {
      const refused = member._tag === "Request" && !admitted && refusal(this.#roomFull(), member.id, batch.revision)
      this.accept(refused || member, { ...sender, outlet: outletFor(member) }, true)
    }
  }

  #refuse(message: Refusal, sender: Sender, subject = "a message"): void {
    this.methods.monitor.refused(message.error, { subject })
    if (message.of === "request") sender.outlet.answer(message)
    else if (message.of === "response") this.pending.deliver(message.id, undefined)
  }

  #each(jobs: Iterable<Job> | undefined, stop: (job: Job) => void): void {
    this.methods.scheduler.together(() => Array.from(jobs ?? []).forEach(stop))
  }

  #stopAll(stop: (job: Job) => void): Effect.Effect<void> {
    const unwound = Effect.gen({ self: this }, function* () {
      while (this.#size > 0) yield* this.awaitStep(unwindMillis)
    })
    return Effect.suspend(() => {
      this.#each([...this.#unanswered.values().flat(), ...this.#held], stop)
      if (this.#size === 0 || this.#gaveUpAt === this.#steps) return Effect.void
      return Effect.map(Effect.timeoutOption(Effect.interruptible(unwound), unwindMillis), () => {
        this.#gaveUpAt = this.#steps
      })
    })
  }
}
