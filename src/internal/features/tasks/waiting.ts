/**
 * The calls of a client without the tasks extension. Each waits for its task, and passes on its progress and its questions.
 * One that cannot wait any longer tells the model to call `wait_for_task`.
 */
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import { Call } from "../../../Call.ts"
import { Declined, Overloaded } from "../../../Errors.ts"
import { ForwardedError } from "../../base/errors.ts"
import { type JsonObject, own } from "../../base/json.ts"
import { byteLength } from "../../base/platform.ts"
import type { RequestContext } from "../../dispatch/contract.ts"
import { disclose, invalidParams } from "../../dispatch/failure.ts"
import { type Request, type Result, resultOf } from "../../protocol/messages.ts"
import type { Abilities } from "../../protocol/peer.ts"
import { isStateless } from "../../protocol/revision.ts"
import { sourcesIn } from "../../protocol/source.ts"
import type { Prepared, Question } from "../../server/call/questions.ts"
import { RequestPort } from "../../server/call/request.ts"
import { responsesIn } from "../../server/call/rounds.ts"
import type { ToolItem } from "../../server/catalog/item.ts"
import type { Run, ServerCore } from "../../server/core.ts"
import { errorResult } from "../../server/methods/tools.ts"
import { afterwards } from "./afterwards.ts"
import { answering, cancelling, withAnswers } from "./changes.ts"
import type { Ledger } from "./ledger.ts"
import { ownTask, unknownTask } from "./methods.ts"
import { noAnswer } from "./port.ts"
import { taskIdKey, taskIn, waitToolName } from "./spec.ts"
import { type Detailed, hasEnded, type Pending, type Task } from "./store.ts"
import { isTaskId, questionsIn, standingOf } from "./view.ts"

/** Clients give up on a call after 60 seconds. */
const defaultWaitMillis = 25_000
/** A call that has spent its wait in a queue still gives a short task this long. */
const leastWaitMillis = 1000

/**
 * The `requestState` of a task's questions names the task and its round. It is not sealed, so that any node can take the answer
 * with no shared key: it allows nothing that `tasks/update` would not allow the same caller.
 */
const statePrefix = "task1."

export const bringsAnswers = ({ params: { requestState }, peer }: Request): boolean =>
  typeof requestState === "string" && requestState.startsWith(statePrefix) && isStateless(peer.revision)

/** The key that the handler gave. Only the extension forbids using one again in a later round. */
const plainKey = ([key]: Pending, { round }: Task): string =>
  key.endsWith(`@${round}`) ? key.slice(0, key.lastIndexOf("@")) : key

const canAnswer = (can: Abilities, [, , { method, params }]: Pending): boolean => {
  if (method === "elicitation/create") return (params as JsonObject).mode === "url" ? can.url : can.form
  return method === "roots/list" ? can.roots : can.model
}

const relayed = ([, , request]: Pending): Prepared<unknown> => {
  const { method, params } = request as Pick<Question<unknown>, "method" | "params">
  const elicitationId = params.mode === "url" ? crypto.randomUUID() : undefined
  return () => Effect.succeed({ method, params: { ...params, elicitationId }, read: Effect.succeed })
}

/** What the call would have given, had it been an ordinary one. */
const outcomeOf = (port: RequestPort, { status, outcome, detail = "" }: Detailed): Run => {
  if (status === "cancelled") return Effect.succeed(errorResult(port, "The task was cancelled"))
  if (status === "failed") return Effect.fail(new ForwardedError(JSON.parse(detail) as ForwardedError))
  const sources = sourcesIn(detail.slice(1, -1))
  const meta = sources.get("_meta")?.slice(1, -1)
  const members = [...sources]
    .filter(([key]) => key !== "resultType" && key !== "_meta")
    .map(([key, text]) => `"${key}":${text}`)
    .join(",")
  const isError = sources.get("isError") === "true"
  return Effect.succeed({
    members,
    bytes: byteLength(detail),
    isError,
    isPartial: outcome === "ok",
    ...(meta !== undefined && { meta })
  })
}

const askedIn = (task: Detailed): string => JSON.stringify([task.round, ...questionsIn(task).map(([key]) => key)])

const isFirstCall = ({ name }: RequestPort): boolean => name !== waitToolName

export class Waiting {
  readonly #core: ServerCore
  readonly #ledger: Ledger
  /** Whether a task outlasts this process. If not, a call goes on waiting while the server stops. */
  readonly #isDurable: boolean

  constructor(core: ServerCore, ledger: Ledger, isDurable: boolean) {
    this.#core = core
    this.#ledger = ledger
    this.#isDurable = isDurable
  }

  /** Made without `Tool.make`, which imports this feature. */
  get tool(): ToolItem {
    const wait = (port: RequestPort, id: string): Run =>
      Effect.flatMap(ownTask(this.#core, this.#ledger, id, port), (task) =>
        task === undefined ? Effect.succeed(errorResult(port, unknownTask)) : this.#follow(port, task)
      )
    return {
      _tag: "Tool",
      name: waitToolName,
      options: {
        title: "Wait for a task",
        description: "Waits for a task that is still running, and gives its result. Call it when a result says to.",
        input: Schema.Struct({ taskId: Schema.String.annotate({ description: "The id, exactly as it was given" }) }),
        annotations: { readOnlyHint: true, idempotentHint: true, openWorldHint: false },
        handler: ({ taskId }) =>
          Effect.flatMap(Call, (port) => Effect.as(afterwards(wait(port as RequestPort, taskId as string)), ""))
      }
    }
  }

  forNew(port: RequestPort, task: Task, creating: Effect.Effect<void, unknown>): Run {
    // The task's run needs the memory that the call has had for working.
    const dropping = Effect.sync(() => port.dropArguments())
    return this.#follow(port, task, Effect.uninterruptible(Effect.andThen(creating, dropping)))
  }

  /** Goes on with a call that has ended with questions. Like `tasks/update`, it does not pass middleware. */
  withAnswers(context: RequestContext): Run {
    const ledger = this.#ledger
    const { params } = context.request
    const [id = "", round] = (params.requestState as string).slice(statePrefix.length).split(".")
    const port = new RequestPort(this.#core, context, context.route.target ?? "")
    return Effect.gen({ self: this }, function* () {
      const given = yield* responsesIn(params)
      const known = yield* ownTask(this.#core, ledger, id, port)
      if (known === undefined || (isFirstCall(port) && known.tool !== port.name))
        return yield* invalidParams(unknownTask)
      const decide = (task: Detailed): ReturnType<typeof answering> => {
        const questions = String(task.round) === round ? questionsIn(task) : []
        const responses = Object.fromEntries(questions.map((each) => [each[0], own(given, plainKey(each, task))]))
        return answering(task, questions, responses, ledger.bounds.maxTaskBytes)
      }
      return yield* this.#follow(port, (yield* ledger.change(id, decide, known, true)) ?? known)
    }).pipe(
      // The client would take a refusal to mean that it should make the whole call again.
      Effect.catchIf(
        (error) => error instanceof Overloaded && isTaskId(id),
        (error) => Effect.succeed(this.#notice(port, id, (error as Overloaded).message))
      )
    )
  }

  #follow(port: RequestPort, known: Detailed, creating?: Effect.Effect<void, unknown>): Run {
    const ledger = this.#ledger
    const { context } = port
    const { id } = known
    let task: Detailed | undefined = known
    const changed = Latch.makeUnsafe()
    const watching = ledger.watch.add(
      id,
      (now) => (now === undefined || now.version > (task?.version ?? 0)) && changed.openUnsafe(),
      port
    )
    const nextChange = changed.await.pipe(
      Effect.andThen(changed.close),
      Effect.andThen(ledger.persistently(ledger.get(id))),
      Effect.map((now) => void (task = now))
    )
    /** The application may answer a question of its own while the user's form is open. */
    const otherQuestions = (asking: Detailed): typeof nextChange =>
      Effect.repeat(nextChange, { while: () => task !== undefined && askedIn(task) === askedIn(asking) })
    const closing = this.#isDurable ? context.closing : Effect.never
    /** Gives a reason to return, or undefined if `effect` ended first and gave none. */
    const within = (millis: number, effect: Effect.Effect<string | undefined, unknown>): typeof effect =>
      Effect.raceFirst(effect, Effect.as(Effect.raceFirst(Effect.sleep(Math.max(1, millis)), closing), ""))

    const following = Effect.gen({ self: this }, function* () {
      yield* watching
      const isNew = creating !== undefined
      yield* creating ?? Effect.void
      creating = undefined
      const { requestTimeout } = this.#core.limits
      const waitMillis = Math.min(this.#waitOf(known), requestTimeout / 2)
      let millisLeft = Math.max(waitMillis - context.queuedMillis, Math.min(waitMillis, leastWaitMillis))
      while (task !== undefined && !hasEnded(task)) {
        if (task.progress !== undefined) port.report(task.progress.value, task.progress.total, task.message)
        const questions = questionsIn(task)
        if (!questions.every((question) => canAnswer(port.can, question)))
          return this.#notice(port, id, "It has a question that this client cannot ask")
        if (questions.length > 0 && isStateless(port.revision)) return this.#asking(task, questions)
        const startedAt = performance.now()
        // The call must return before the deadline of its ask would fail it, or its client would never learn the id.
        const reason = yield* questions.length > 0
          ? within(0.9 * requestTimeout, Effect.raceFirst(this.#relay(port, task, questions), otherQuestions(task)))
          : within(millisLeft, nextChange)
        if (questions.length === 0) millisLeft -= performance.now() - startedAt
        if (reason !== undefined && task !== undefined && !hasEnded(task))
          return this.#notice(port, id, reason || standingOf(task, questionsIn(task)).message)
      }
      if (task === undefined) return errorResult(port, unknownTask)
      if (isNew) ledger.delivered(id)
      return yield* outcomeOf(port, task)
    })
    // A call that is cut off by a stop, a timeout or a lack of room leaves its task alone.
    const cancel = Effect.suspend(() => {
      const isByClient = context.interruption === "cancelled" && context.stoppedBy === undefined && !context.isClosing
      return isByClient && isFirstCall(port) ? Effect.ignore(ledger.change(id, cancelling)) : Effect.void
    })
    return Effect.scoped(following).pipe(
      Effect.onInterrupt(() => cancel),
      Effect.provideService(Clock.Clock, Clock.Clock.defaultValue())
    )
  }

  /** Asks a client that has a session, and stores its answers. It ends only if it cannot, and then gives the reason. */
  #relay(port: RequestPort, asking: Detailed, questions: ReadonlyArray<Pending>): Effect.Effect<string> {
    const ledger = this.#ledger
    const { context } = port
    const ask = (question: Pending): Effect.Effect<readonly [Pending, unknown], unknown> =>
      port.ask(plainKey(question, asking), relayed(question), true).pipe(
        Effect.catchIf(
          (error) => error instanceof Declined && !context.isClosing && context.sender.client?.hungUp !== true,
          () => Effect.succeed(noAnswer)
        ),
        Effect.map((answer) => [question, answer])
      )
    return Effect.forEach(questions, ask, { concurrency: "unbounded" }).pipe(
      Effect.flatMap((answers) => {
        const decide = (task: Detailed): ReturnType<typeof withAnswers> => {
          const open = task.round === asking.round ? questionsIn(task).map(([key]) => key) : []
          const wanted = answers.filter(([[key]]) => open.includes(key))
          return withAnswers(task, wanted, ledger.bounds.maxTaskBytes)
        }
        return Effect.uninterruptible(ledger.change(asking.id, decide, asking, true))
      }),
      Effect.andThen(Effect.never),
      Effect.catchCause((cause) => Effect.succeed(disclose(cause)?.message ?? ""))
    )
  }

  #asking(task: Task, questions: ReadonlyArray<Pending>): Result {
    const inputRequests = Object.fromEntries(questions.map((question) => [plainKey(question, task), question[2]]))
    const requestState = `${statePrefix}${task.id}.${task.round}`
    return { ...resultOf({ inputRequests, requestState }), type: "input_required" }
  }

  #waitOf({ tool }: Task): number {
    const { wait } = taskIn(this.#core.catalog.collections.tools.get(tool)?.options ?? {}) ?? {}
    return Duration.toMillis(wait ?? 0) || defaultWaitMillis
  }

  #notice({ name }: RequestPort, id: string, state: string | undefined): Result {
    const text =
      `The task has not finished yet${state ? ` (${state})` : ""}. Do not start it again. ` +
      `For its result, call ${waitToolName} with {"taskId":"${id}"}`
    // Clients refuse a result that lacks the structured content which the list promises, unless it is an error.
    const isError = this.#core.catalog.collections.tools.get(name)?.output !== undefined
    const fields = { content: [{ type: "text", text }], isError: isError || undefined, _meta: { [taskIdKey]: id } }
    return { ...resultOf(fields, isError), isPartial: true }
  }
}
