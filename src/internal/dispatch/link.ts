/** The core that every transport feeds: one peer's live requests, its cancels, and its answers to asks. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import { InvalidRequest, Overloaded, TimedOut, type WireError } from "../../Errors.ts"
import { maxListens } from "../bounds.ts"
import { type Batch, type Incoming, type Refusal, refusal, type Request } from "../protocol/messages.ts"
import { Awaited } from "./asks.ts"
import { gather } from "./batch.ts"
import type { Methods, Source } from "./contract.ts"
import { blockerOf, eventLoop, type Gate, together } from "./gate.ts"
import { Job, type Owner } from "./job.ts"
import type { Lane } from "./lane.ts"

/** How long an interrupted handler gets to unwind before the server stops waiting for it. */
const unwindMillis = 1000
const noGates: ReadonlyArray<Gate> = []

export class Link implements Owner {
  readonly methods: Methods
  readonly lane: Lane
  readonly awaited: Awaited = new Awaited()
  /** Called when the last job has ended. */
  onIdle: (() => void) | undefined
  readonly #gates: ReadonlyArray<Gate>
  /** Whether all replies share one channel, where two live requests with one id could not be told apart. */
  readonly #sharedChannel: boolean
  readonly #unanswered = new Map<string, Array<Job>>()
  readonly #closing = Latch.makeUnsafe()
  readonly #onStep = new Set<() => void>()
  /** Jobs that wait or have a fiber. */
  #size = 0
  #steps = 0
  /** The step at which the server stopped waiting for handlers that would not unwind. */
  #gaveUpAt = -1

  constructor(methods: Methods, lane: Lane, gates: ReadonlyArray<Gate>, sharedChannel: boolean) {
    this.methods = methods
    this.lane = lane
    this.#gates = [lane.gate, ...gates]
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
  accept(message: Incoming, source: Source, batched = false): Job | undefined {
    if (message._tag === "Request") return this.#request(message, source, batched)
    if (message._tag === "Batch") this.#batch(message, source)
    else if (message._tag === "Refusal") this.#refuse(message, source)
    else if (message._tag === "Response") this.awaited.deliver(message.id, message.text)
    else if (message.cancels !== undefined) this.cancel(message.cancels)
    return undefined
  }

  /** Stops every live request with this id. */
  cancel(id: string): void {
    this.#each(this.#unanswered.get(id), (job) => job.cancel())
  }

  /** Whether this message would have to wait, and the waiting room has no place for it. */
  wouldOverflow(message: Incoming, source: Source): boolean {
    if (message._tag === "Batch")
      return message.members.some(({ _tag }) => _tag === "Request") && !this.#hasRoomFor(message)
    if (message._tag !== "Request" || this.lane.waiting.fits(message.frame.bytes)) return false
    const job = this.#jobFor(message, source)
    return job.route.kind === "handler" && blockerOf(job) !== undefined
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
      while (this.#unanswered.size > 0) {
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

  track(job: Job): void {
    const twins = this.#unanswered.get(job.request.id)
    if (twins === undefined) this.#unanswered.set(job.request.id, [job])
    else twins.push(job)
    this.#size++
  }

  settled(job: Job): void {
    const twins = this.#unanswered.get(job.request.id) ?? []
    if (twins.length > 1) twins.splice(twins.indexOf(job), 1)
    else this.#unanswered.delete(job.request.id)
    this.started()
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

  #jobFor(request: Request, source: Source): Job {
    const route = this.methods.route(request)
    const gates = route.kind !== "handler" ? noGates : route.gate ? [route.gate, ...this.#gates] : this.#gates
    return new Job(this, request, source, route, gates)
  }

  #request(request: Request, source: Source, batched: boolean): Job | undefined {
    const job = this.#jobFor(request, source)
    const blocker = job.route.kind === "handler" ? blockerOf(job) : undefined
    const objection = this.#objectionTo(job, blocker, batched)
    if (objection !== undefined) {
      this.#refuse(refusal(objection, request.id, request.peer.revision), source)
      return undefined
    }
    source.session?.heard(request.peer)
    job.submit(blocker)
    return job
  }

  #objectionTo(job: Job, blocker: Gate | undefined, batched: boolean): WireError | undefined {
    if (this.#sharedChannel && this.#unanswered.size > 0 && this.#unanswered.has(job.request.id)) {
      return new InvalidRequest({ message: "A request with this id is still in progress" })
    }
    if (job.route.kind === "listen" && !this.lane.listening.fits(job.bytes)) {
      return new Overloaded({ reason: `too many open listens (${maxListens})` })
    }
    if (blocker === undefined || blocker === eventLoop) return undefined
    if (blocker.refusal !== undefined) return new Overloaded({ reason: blocker.refusal })
    return batched || this.lane.waiting.fits(job.bytes) ? undefined : this.#roomFull()
  }

  #roomFull(): Overloaded {
    return new Overloaded({ reason: `maxWaitingRequests (${this.methods.limits.maxWaitingRequests}, or 4 MiB)` })
  }

  /** An open batch holds its frame and its growing reply, and is charged for both from the start. */
  get #batchBytes(): number {
    return 2 * this.methods.limits.maxMessageBytes
  }

  #hasRoomFor(batch: Batch): boolean {
    return this.lane.waiting.fits(this.#batchBytes, batch.members.length)
  }

  #batch(batch: Batch, source: Source): void {
    const { waiting } = this.lane
    const admitted = this.#hasRoomFor(batch)
    waiting.add(this.#batchBytes, 0)
    const outletFor = gather(batch, source.outlet, this.methods.limits.maxMessageBytes, () =>
      waiting.remove(this.#batchBytes, 0)
    )
    for (const member of batch.members) {
      const refused = member._tag === "Request" && !admitted && refusal(this.#roomFull(), member.id, batch.revision)
      this.accept(refused || member, { ...source, outlet: outletFor(member) }, true)
    }
  }

  #refuse(message: Refusal, source: Source): void {
    this.methods.monitor.refused(message.error)
    if (message.of === "request") source.outlet.answer(message)
    else if (message.of === "response") this.awaited.deliver(message.id, undefined)
  }

  #each(jobs: Iterable<Job> | undefined, stop: (job: Job) => void): void {
    together(() => Array.from(jobs ?? []).forEach(stop))
  }

  #stopAll(stop: (job: Job) => void): Effect.Effect<void> {
    const unwound = Effect.gen({ self: this }, function* () {
      while (this.#size > 0) yield* this.awaitStep(unwindMillis)
    })
    return Effect.suspend(() => {
      this.#each([...this.#unanswered.values()].flat(), stop)
      if (this.#size === 0 || this.#gaveUpAt === this.#steps) return Effect.void
      return Effect.map(Effect.timeoutOption(Effect.interruptible(unwound), unwindMillis), () => {
        this.#gaveUpAt = this.#steps
      })
    })
  }
}
