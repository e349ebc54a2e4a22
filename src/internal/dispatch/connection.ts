/** The core that every transport feeds: one peer's live requests, its cancels, and its answers to asks. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import { InvalidRequest, Overloaded, TimedOut, type WireError } from "../../Errors.ts"
import { TransientMap } from "../base/transient.ts"
import { ordinaryFrameBytes } from "../protocol/frameLimits.ts"
import { type Batch, type Incoming, type Refusal, refusal, type Request } from "../protocol/messages.ts"
import { PendingAnswers } from "./asks.ts"
import { gather } from "./batch.ts"
import type { Methods, Route, Sender } from "./contract.ts"
import type { Applicant, Gate } from "../limits/gate.ts"
import { memoryFull } from "../limits/memory.ts"
import type { PeerQuota } from "../limits/quota.ts"
import { Job, type Owner, unwindMillis } from "./job.ts"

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
  isClosing = false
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

  /** Whether any call that its client waits for has begun. */
  get isRunning(): boolean {
    return this.#unanswered
      .values()
      .some((jobs) => jobs.some(({ started, route }) => started && route.kind !== "listen"))
  }

  /** Rises whenever a tracked job starts, is answered or ends. */
  get steps(): number {
    return this.#steps
  }

  /** Acts on a message at once. A request comes back as its job, unless it was refused. */
  accept(message: Incoming, sender: Sender, batched = false): Job | undefined {
    if (message._tag === "Request") return this.#request(message, sender, batched)
    if (message._tag === "Batch") this.#batch(message, sender)
    else if (message._tag === "Refusal") {
      this.methods.audit?.refused(message, sender)
      this.#refuse(message, sender)
    } else if (message._tag === "Response") this.pending.deliver(message.id, message.text)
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

  /** Says that this client has hung up, or has come back. */
  appraise(client: Sender["client"]): void {
    for (const job of this.#unanswered.values().flat()) if (job.sender.client === client) job.appraise()
  }

  /**
   * Whether this message should be put off until another request has ended. Past half of the memory it is, since the rest
   * is needed for the replies.
   */
  wouldOverflow(message: Incoming, sender: Sender): boolean {
    if (message._tag !== "Request" && message._tag !== "Batch") return false
    const { memory } = this.methods
    const { waiting } = this.quota
    const isCrowded = memory.total - memory.spare > memory.capacity / 2 && (waiting.count > 0 || memory.working > 0)
    if (message._tag === "Batch")
      return message.members.some(({ _tag }) => _tag === "Request") && (isCrowded || !this.#hasRoomFor(message))
    if (!isCrowded && waiting.fits(message.frame.bytes)) return false
    return this.#blockerOf(new Job(this, message, sender)) !== undefined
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
      this.isClosing = true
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

  gatesFor({ kind, gate, narrow }: Route, { price }: Applicant): ReadonlyArray<Gate> {
    if (kind !== "handler") return noGates
    const shared = narrow ? narrow(this.#gates) : this.#gates
    const gates = gate ? [gate, ...shared] : shared
    // Memory comes before the slots, so that a call which has to wait for it does not stand in front of a small one.
    return price > 0 ? [this.methods.scheduler.working, ...gates] : gates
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

  #request(request: Request, sender: Sender, batched: boolean): Job | undefined {
    const job = new Job(this, request, sender)
    const blocker = this.#blockerOf(job)
    const objection = this.#objectionTo(job, blocker, batched)
    if (objection !== undefined) {
      const answer = refusal(objection, request.id, request.peer.revision)
      this.methods.audit?.ended(job, answer, 0)
      this.#refuse(answer, sender, job.name)
      return undefined
    }
    sender.session?.heard(request.peer)
    job.submit(blocker)
    return job
  }

  /** A listen needs no slot, but takes its turn at the event loop, since it may have a thousand subscriptions to start. */
  #blockerOf(job: Job): Gate | undefined {
    const { kind } = job.route
    return kind === "handler" || kind === "listen" ? this.methods.scheduler.blockerOf(job) : undefined
  }

  #objectionTo(job: Job, blocker: Gate | undefined, batched: boolean): WireError | undefined {
    if (this.#sharedChannel && this.#unanswered.size > 0 && this.#unanswered.has(job.request.id)) {
      return new InvalidRequest({ message: "A request with this id is still in progress" })
    }
    const refused =
      blocker &&
      (blocker.refusal(job) ?? (batched || this.quota.waiting.fits(job.bytes) ? undefined : this.#roomFull()))
    return refused ?? (job.reserve(blocker) ? undefined : memoryFull())
  }

  #roomFull(): Overloaded {
    return new Overloaded({ reason: `maxWaitingRequests (${this.methods.limits.maxWaitingRequests}, or 4 MiB)` })
  }

  /** An open batch holds its frame and its growing reply, and is charged for both from the start. */
  get #batchBytes(): number {
    return 2 * ordinaryFrameBytes(this.methods.limits)
  }

  #hasRoomFor(batch: Batch): boolean {
    return this.quota.waiting.fits(this.#batchBytes, batch.members.length)
  }

  #batch(batch: Batch, sender: Sender): void {
    const { waiting } = this.quota
    const lease = this.methods.memory.lease(this.quota.holder)
    const objection = this.#hasRoomFor(batch)
      ? lease.resize(2 * this.#batchBytes)
        ? undefined
        : memoryFull()
      : this.#roomFull()
    waiting.add(this.#batchBytes, 0)
    const outletFor = gather(batch, sender.outlet, this.methods, () => {
      waiting.remove(this.#batchBytes, 0)
      lease.release()
    })
    for (const member of batch.members) {
      const refused =
        member._tag === "Request" && objection !== undefined && refusal(objection, member.id, batch.revision)
      if (refused) this.methods.audit?.refused(member, sender)
      this.accept(refused || member, { ...sender, outlet: outletFor(member) }, true)
    }
  }

  #refuse(message: Refusal, sender: Sender, subject = "a message"): void {
    this.methods.monitor.refused(message.error, { subject, caller: sender.caller })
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
      this.isClosing = true
      this.#each([...this.#unanswered.values().flat(), ...this.#held], stop)
      if (this.#size === 0 || this.#gaveUpAt === this.#steps) return Effect.void
      return Effect.map(Effect.timeoutOption(Effect.interruptible(unwound), unwindMillis), () => {
        this.#gaveUpAt = this.#steps
      })
    })
  }
}
