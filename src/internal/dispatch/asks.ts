/** A handler's questions to its client. It waits for the answers in every revision, and only their way there differs. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { Declined, OutputLimit, Overloaded } from "../../Errors.ts"
import { maxAsks } from "../base/bounds.ts"
import { isAbsent, type JsonObject } from "../base/json.ts"
import { byteLength } from "../base/platform.ts"
import { memoryFull } from "../limits/memory.ts"
import { type FrameLimits, ordinaryFrameBytes } from "../protocol/frameLimits.ts"
import { notice } from "../protocol/messages.ts"
import { priceOf } from "../protocol/price.ts"
import type { Outlet } from "./contract.ts"
import { reject } from "./failure.ts"
import type { Answered, Outbound, Question } from "./question.ts"

/** Whether this could be the id of one of our requests. */
export const isAskId = (id: string): boolean => /^"[\da-f-]{36}"$/.test(id)

/** The responses that one peer owes. Before revision 2026-07-28, a question is a request from the server. */
export class PendingAnswers {
  #closed = false
  readonly #handlers = new Map<string, Answered>()

  prepare({ method, params }: Question, outlet: Outlet, limits: FrameLimits): Outbound | OutputLimit {
    // Random, because a response may reach any node, and the id alone must tell whose it is.
    const id = `"${crypto.randomUUID()}"`
    const request = notice(method, params, id)
    const value = ordinaryFrameBytes(limits)
    if (request.bytes > value) return new OutputLimit({ limit: "maxMessageBytes", value })
    const send: Outbound["send"] = (answered) => {
      if (this.#closed || !outlet.send(request)) return undefined
      this.#handlers.set(id, answered)
      // The client can then take the question off the user's screen.
      return () => this.#handlers.delete(id) && outlet.send(notice("notifications/cancelled", `{"requestId":${id}}`))
    }
    return { keptBytes: 0, send }
  }

  /** False if no such question is open here. */
  deliver(id: string | undefined, response: string | undefined): boolean {
    if (id === undefined) return false
    const answered = this.#handlers.get(id)
    this.#handlers.delete(id)
    answered?.(response)
    return answered !== undefined
  }

  /** No more responses can come. */
  close(): void {
    this.#closed = true
    for (const id of this.#handlers.keys()) this.deliver(id, undefined)
  }
}

/** What asks need of their job. */
export interface Asker {
  /** Keeps `bytes` of open questions and earlier answers. False if there is no room. */
  keep(bytes: number): boolean
  /** Gives its slots up. False if its peer has too many handlers that wait. */
  stepAside(): boolean
  /** Queues for a slot, and leads to `resume`. */
  comeBack(): void
}

const unanswered: Effect.Effect<never, Declined> = Effect.suspend(() => new Declined({ action: "unanswered" }))

const resultIn = (response: string | undefined): Effect.Effect<unknown, Declined> => {
  const result = response === undefined ? undefined : (JSON.parse(response) as JsonObject).result
  return isAbsent(result) ? unanswered : Effect.succeed(result)
}

/** One job's open asks. Its handler goes on when all of them are answered, and it has a slot again. */
export class Asks {
  readonly #asker: Asker
  readonly #open = new Set<{ withdraw?: (() => void) | undefined }>()
  #ready: Array<() => void> = []
  /** The handler may still hold the answers that it has had. */
  #answerBytes = 0
  #questionBytes = 0
  #abandoned = false

  constructor(asker: Asker) {
    this.#asker = asker
  }

  send(prepare: () => Outbound | OutputLimit): Effect.Effect<unknown, Declined | Overloaded | OutputLimit> {
    return Effect.callback<unknown, Declined | Overloaded | OutputLimit>((resume) => {
      if (this.#abandoned) return resume(unanswered)
      const question = prepare()
      if (question instanceof OutputLimit) return resume(reject(question))
      if (!this.#asker.keep(this.#answerBytes + question.keptBytes)) return resume(reject(memoryFull()))
      this.#questionBytes = question.keptBytes
      if (this.#open.size >= maxAsks || !this.#asker.stepAside()) {
        return resume(reject(new Overloaded({ reason: `too many requests wait for the client (${maxAsks})` })))
      }
      const ask: { withdraw?: (() => void) | undefined } = {}
      const close = (proceed: () => void): void => {
        this.#open.delete(ask)
        this.#ready.push(proceed)
        if (this.#open.size === 0) this.#asker.comeBack()
      }
      const answered: Answered = (response) => {
        const bytes = response === undefined ? 0 : 2 * response.length + priceOf(response, byteLength(response))
        if (!this.#asker.keep(this.#answerBytes + bytes + this.#questionBytes))
          return close(() => resume(reject(memoryFull())))
        this.#answerBytes += bytes
        close(() => resume(resultIn(response)))
      }
      this.#open.add(ask)
      ask.withdraw = question.send(answered)
      if (ask.withdraw === undefined) answered(undefined)

      // A handler that gives up on its ask goes on running, so it too needs its slot back.
      return Effect.callback<void>((proceed) => {
        if (this.#open.delete(ask)) ask.withdraw?.()
        if (this.#abandoned || this.#open.size > 0) proceed(Effect.void)
        else close(() => proceed(Effect.void))
      })
    })
  }

  /** The job has its slot again. */
  resume(): void {
    const ready = this.#ready
    this.#ready = []
    for (const proceed of ready) proceed()
  }

  /** The job is over. Its fibers are about to be interrupted, and must not wait for a slot to unwind. */
  abandon(): void {
    this.#abandoned = true
    for (const { withdraw } of this.#open) withdraw?.()
    this.#open.clear()
    queueMicrotask(() => this.resume())
  }
}

/** Runs `done` as if it were a question, which is answered by its end. */
export const asQuestion = <A, E, E2>(
  done: Effect.Effect<A, E>,
  ask: (outbound: Outbound) => Effect.Effect<unknown, E2>
): Effect.Effect<A, E | E2> =>
  Effect.withFiber(({ context }) => {
    let outcome: Effect.Effect<A, E>
    const send: Outbound["send"] = (answered) => {
      const fiber = Effect.runForkWith(context)(done)
      const unobserve = fiber.addObserver((exit) => {
        outcome = exit
        answered('{"result":true}')
      })
      return () => {
        unobserve()
        fiber.interruptUnsafe()
      }
    }
    return Effect.flatMap(ask({ keptBytes: 0, send }), () => outcome)
  })

type AnyFiber = Fiber.Fiber<unknown, unknown>

const Lone = Context.Reference<WeakSet<AnyFiber> | undefined>("sluice-mcp/LoneFibers", {
  defaultValue: () => undefined
})

/**
 * Work that runs beside an ask still counts towards its tool's `concurrency`. So a handler gives its place up only when it
 * asks from a fiber with nothing beside it: its first one, with no children, or that of a promise which it simply awaits.
 */
export const LoneFibers = {
  watch: <A, E>(handler: Effect.Effect<A, E>): Effect.Effect<A, E> =>
    Effect.withFiber((fiber) => Effect.provideService(handler, Lone, new WeakSet<AnyFiber>([fiber]))),

  /** `await` takes a promise as it is, while `Promise.all` and its kind call its `then`. */
  addAwaited: (fiber: AnyFiber, promise: Promise<unknown>): void => {
    const lone = fiber.getRef(Lone)?.add(fiber)
    if (lone === undefined) return
    const then: Promise<unknown>["then"] = (...args) => {
      lone.delete(fiber)
      return Promise.prototype.then.apply(promise, args) as never
    }
    // oxlint-disable-next-line unicorn/no-thenable
    void Object.assign(promise, { then })
  },

  /** It looks once the code that made the ask has had its say. */
  ifAlone: <A, E>(ask: Effect.Effect<A, E>, onAlone: () => void): Effect.Effect<A, E> =>
    Effect.withFiber((fiber) => {
      const hasChildren = Boolean((fiber as { _children?: ReadonlySet<unknown> })._children?.size)
      const lone = hasChildren ? undefined : fiber.getRef(Lone)
      queueMicrotask(() => lone?.has(fiber) && onAlone())
      return ask
    })
}
