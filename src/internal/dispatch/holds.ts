/**
 * In revision 2026-07-28 a question is the result of its request, and the answer comes with a new request. Between the two,
 * the handler waits here, so that it runs only once.
 */
import * as Effect from "effect/Effect"
import { InvalidParams, OutputLimit, type WireError } from "../../Errors.ts"
import { KiB } from "../base/bounds.ts"
import { isAbsent, type JsonObject, own, stringify } from "../base/json.ts"
import { byteLength, cancelLater, inBackground, later, longestTimerMillis } from "../base/platform.ts"
import type { Memory } from "../limits/memory.ts"
import type { Refusal, Reply, Result } from "../protocol/messages.ts"
import { weigh } from "../protocol/wire.ts"
import type { PeerQuota } from "../limits/quota.ts"
import { Gathering } from "./gathering.ts"
import type { Answered, Outbound, Question } from "./question.ts"

/** A call's open questions, and the id, good for one use, under which it waits for the answers. */
export interface Asked {
  readonly inputRequests: JsonObject
  readonly hold: string
}

/** How far a held call gets with one request of its client. */
export type Reached = Asked | { readonly encoded: Result } | { readonly error: WireError }

/** Takes the progress and log messages of a held call. */
export type Audience = (notification: { readonly method: string; readonly params: JsonObject }) => void

/** A node of release 0.1 holds only the calls of its upstreams, and gives their results as they came. */
export type Resume = (
  id: string,
  responses: JsonObject,
  caller: string | undefined,
  audience: Audience
) => Effect.Effect<Reached | { readonly result: JsonObject }>

export const lostHold = (): { readonly error: WireError } => ({
  error: new InvalidParams({
    message: "The call that asked this has ended, or has had its answer. It may have taken effect, and was not repeated"
  })
})

/** What a held call needs of its job. */
export interface HeldJob {
  readonly quota: PeerQuota
  readonly isAsking: boolean
  /** Lets the client's request go, with this as its result if it is the one that began the call. */
  detach(result?: Result): void
  cancel(): void
  /** Cancels it, and takes it out of the room for those who wait. */
  giveWay(): void
}

/** The calls that one node holds. */
export class Holds {
  /** Why no hold can be relied on here, if that is so. */
  unreliable: string | undefined
  /** Goes on with a call that another node holds. It is set while there are other nodes. */
  remote: Resume | undefined
  readonly #timeout: number
  /** The prefix of each hold's id, by which other nodes know that it is not theirs. */
  #node: string | undefined
  /** Oldest first. */
  readonly #held = new Map<string, HeldCall>()
  /** A handler that has given up its ask may end before its client returns, and its answer then waits. */
  readonly #ended = new Map<string, { readonly reached: Reached; readonly forget: () => void }>()
  readonly #memory: Memory

  constructor(requestTimeout: number, memory: Memory) {
    this.#timeout = requestTimeout
    this.#memory = memory
  }

  isLocal(id: string): boolean {
    return this.#node !== undefined && id.startsWith(this.#node)
  }

  has(id: string): boolean {
    return this.#held.has(id)
  }

  /** Goes on with a call, on whichever node holds it, up to its next questions or its end. Interrupting this cancels it. */
  readonly resume: Resume = (id, responses, caller, audience) =>
    this.remote === undefined || this.isLocal(id)
      ? Effect.callback<Reached>((resume) =>
          Effect.sync(this.attend(id, responses, { audience, reach: (reached) => resume(Effect.succeed(reached)) }))
        )
      : this.remote(id, responses, caller, audience)

  /** The same, for a call on this node. It gives the function that cancels the call. */
  attend(id: string, responses: JsonObject, attendant: Attendant): () => void {
    const [call, ended] = [this.#held.get(id), this.#ended.get(id)]
    this.#held.delete(id)
    this.#ended.delete(id)
    if (call !== undefined) call.attend(attendant, responses)
    else void Promise.resolve(attendant.reach(ended?.reached ?? lostHold())).then(ended?.forget)
    return () => call?.job.cancel()
  }

  /** A client need not come back, so a peer's newer ask takes the place of its oldest hold. False if it has none. */
  makeRoom(quota: PeerQuota): boolean {
    const oldest = [...this.#held.values()].find(({ job }) => job.quota === quota && job.isAsking)
    oldest?.job.giveWay()
    return oldest !== undefined
  }

  /** Gives the id under which the call waits. */
  keep(call: HeldCall): string {
    const id = `${(this.#node ??= crypto.randomUUID())}/${crypto.randomUUID()}`
    this.#held.set(id, call)
    return id
  }

  /** Keeps the answer of a call that has ended while it waited. One that finds no room is lost, and its client is told so. */
  finish(id: string, { quota: { holder } }: HeldJob, answer: Reply | Refusal | undefined): void {
    if (!this.#held.delete(id) || answer === undefined) return
    const expire = (): void => {
      if (this.#ended.delete(id)) forget()
    }
    const lease = this.#memory.take(holder, 2 * weigh(answer) + KiB, { cut: expire })
    if (lease === undefined) return
    const timer = inBackground(later(expire, Math.min(this.#timeout, longestTimerMillis)))
    const forget = (): void => {
      lease.release()
      cancelLater(timer)
    }
    lease.mark("stalled")
    this.#ended.set(id, { reached: reachedBy(answer), forget })
  }
}

const reachedBy = (answer: Reply | Refusal | undefined): Reached =>
  answer === undefined ? lostHold() : answer._tag === "Reply" ? { encoded: answer.result } : { error: answer.error }

/** A later request of the client, which has brought answers and waits for what comes of them. */
export interface Attendant {
  readonly audience: Audience
  /** One that has to pass this on to another node gives a promise. Until that is fulfilled, a result keeps its room. */
  readonly reach: (reached: Reached) => Promise<void> | void
}

/** What a result with questions needs besides them: its state, and the fields around the two. */
const shellBytes = 256

/** A call that can outlive the request which began it. */
export class HeldCall {
  readonly job: HeldJob
  readonly gathering: Gathering = new Gathering(() => this.#askClient())
  /** Whether the request that began it has been answered. */
  isDetached = false
  /** Set if its answer goes to another node. Its job keeps its slot meanwhile, so a slow bus delays calls and drops none. */
  delivery: Promise<void> | void = undefined
  readonly #holds: Holds
  readonly #word: (asked: Asked) => Result
  /** As text, since parsed JSON takes up to 50 times the memory. */
  readonly #open = new Map<string, { readonly text: string; readonly bytes: number; readonly answered: Answered }>()
  #attendant: Attendant | undefined
  #id = ""

  /** `word` gives the result that puts questions to the client. */
  constructor(holds: Holds, job: HeldJob, word: (asked: Asked) => Result) {
    this.#holds = holds
    this.job = job
    this.#word = word
  }

  /** Whether a later request is waiting for it. */
  get isAttended(): boolean {
    return this.#attendant !== undefined
  }

  prepare({ key: name, method, params, maxResultBytes }: Question): Outbound | OutputLimit {
    const key = this.gathering.keyFor(name)
    const text = `{"method":${stringify(method)},"params":${params}}`
    const bytes = byteLength(stringify(key)) + byteLength(text) + ":,".length
    const openBytes = [...this.#open.values()].reduce((sum, each) => sum + each.bytes, bytes)
    if (openBytes + shellBytes > maxResultBytes)
      return new OutputLimit({ limit: "maxOutputBytes", value: maxResultBytes })
    const send: Outbound["send"] = (answered) => {
      this.#open.set(key, { text, bytes, answered })
      this.gathering.sendSoon()
      return () => this.#open.delete(key)
    }
    return { keptBytes: 2 * openBytes, send }
  }

  /** A question that is left without an answer is asked again. */
  attend(attendant: Attendant, responses: JsonObject): void {
    this.#attendant = attendant
    // The last answer may let the handler go on at once, and its next question must not be answered before it is asked.
    for (const [key, { answered }] of Array.from(this.#open)) {
      const result = own(responses, key)
      if (!isAbsent(result) && this.#open.delete(key)) answered(stringify({ result }))
    }
    if (this.#open.size > 0) this.gathering.sendSoon()
  }

  /** What the handler says between two requests of its client is dropped. */
  tell(method: string, params: JsonObject): void {
    this.#attendant?.audience({ method, params })
  }

  /** Takes the job's answer, once the request that began it has been answered. */
  finish(answer: Reply | Refusal | undefined, wasStopped: boolean): void {
    if (this.#attendant === undefined) this.#holds.finish(this.#id, this.job, wasStopped ? undefined : answer)
    else this.delivery = this.#release()?.reach(reachedBy(answer))
  }

  #askClient(): void {
    if (this.#open.size === 0 || (this.isDetached && !this.isAttended)) return
    const questions = [...this.#open].map(([key, { text }]) => [key, JSON.parse(text) as unknown] as const)
    this.#id = this.#holds.keep(this)
    const asked = { inputRequests: Object.fromEntries(questions), hold: this.#id }
    const attendant = this.#release()
    this.isDetached = true
    this.job.detach(attendant === undefined ? this.#word(asked) : undefined)
    void attendant?.reach(asked)
  }

  #release(): Attendant | undefined {
    const attendant = this.#attendant
    this.#attendant = undefined
    return attendant
  }
}
