/** The changes that a task can undergo, and the times that follow from them. */
import * as Effect from "effect/Effect"
import { Declined, type WireError } from "../../../Errors.ts"
import { cut, isAbsent, type JsonObject, own, stringify } from "../../base/json.ts"
import type { CallFacts } from "../../dispatch/contract.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { hasFailed, type Result } from "../../protocol/messages.ts"
import type { ClientInfo } from "../../protocol/peer.ts"
import { newest } from "../../protocol/revision.ts"
import { codeOf, dataOf } from "../../protocol/wire.ts"
import { applicationForm, model, type Prepared, readAnswer, roots, url } from "../../server/call/questions.ts"
import { answerMillis, keptMillis, toolMillis } from "./settings.ts"
import { type Detailed, type Entry, hasEnded, never, type Pending, sizeOf, type Task } from "./store.ts"
import { pendingIn } from "./view.ts"

/** The fields of a task that change, and the entries that it gains. */
export type Change = Partial<Detailed> & { readonly entries?: ReadonlyArray<Entry> }

export const atRest = { node: undefined, crashes: 0, message: undefined, progress: undefined } as const

export const failedWith = (error: WireError): Change => {
  const message = cut(error.message, 1024)
  const detail = stringify({ code: codeOf(error, newest), message, data: dataOf(error) })
  return { ...atRest, status: "failed", message, detail }
}

export const completedWith = (result: Result, verdict: CallFacts["verdict"]): Change => {
  const { members, meta } = result
  const outcome = hasFailed(result) ? (verdict ?? "tool_error") : "ok"
  const parts = ['"resultType":"complete"', members, meta && `"_meta":{${meta}}`]
  return { ...atRest, status: "completed", outcome, detail: `{${parts.filter(Boolean).join(",")}}` }
}

export const cancelling = (task: Task): Effect.Effect<Change | undefined> =>
  Effect.succeed(hasEnded(task) ? undefined : { ...atRest, status: "cancelled", detail: undefined })

/** For each method, a question that takes every well-formed answer. */
const lenient: Readonly<Record<string, Prepared<unknown>>> = {
  "elicitation/create": url("", "about:blank"),
  [applicationForm]: url("", "about:blank"),
  "sampling/createMessage": model([], {}),
  "roots/list": roots
}

const able: ClientInfo = {
  revision: newest,
  client: undefined,
  can: { form: true, url: true, model: true, modelTools: true, roots: true }
}

/** Checks an answer as far as that can be done without its handler, which alone has the schema of a form. */
const checkAnswer = ({ method }: JsonObject, answer: unknown): Effect.Effect<unknown, unknown> =>
  lenient[method as string]!(able).pipe(
    Effect.flatMap((question) => readAnswer(question, answer, 0)),
    Effect.catchIf(
      (error) => error instanceof Declined,
      () => Effect.void
    )
  )

/** Stores the answers to some of a task's open questions. The task goes on once none is left. */
export const withAnswers = (
  task: Detailed,
  answers: ReadonlyArray<readonly [question: Pending, answer: unknown]>,
  maxBytes: number
): Effect.Effect<Change | undefined, unknown> => {
  if (answers.length === 0) return Effect.undefined
  const entries = answers.map(([[, entry], answer]): Entry => [entry, JSON.stringify(answer)])
  const bytes = task.bytes + sizeOf(entries)
  if (bytes > maxBytes) return invalidParams(`With these answers, the task exceeds maxTaskBytes (${maxBytes})`)
  const left = pendingIn(task).filter(([key]) => !answers.some(([[answered]]) => answered === key))
  return Effect.succeed(
    left.length > 0
      ? { entries, bytes, detail: stringify(left) }
      : { entries, bytes, detail: undefined, message: undefined, status: "working", round: task.round + 1 }
  )
}

/** Takes the responses to those of its questions that are given, and ignores any other. A malformed one is refused. */
export const answering = (
  task: Detailed,
  questions: ReadonlyArray<Pending>,
  responses: JsonObject,
  maxBytes: number
): Effect.Effect<Change | undefined, unknown> => {
  const answers = questions
    .map((question) => [question, own(responses, question[0])] as const)
    .filter(([, answer]) => !isAbsent(answer))
  return Effect.andThen(
    Effect.forEach(answers, ([[, , request], answer]) => checkAnswer(request, answer)),
    withAnswers(task, answers, maxBytes)
  )
}

const patienceOf = (task: Task): number | undefined => {
  // A process that has no server has ended it, and a server's next sweep is to write its record.
  if (hasEnded(task)) return task.heading === undefined ? undefined : 1
  if (task.status === "working") return task.lacksTool && toolMillis
  return task.status === "input_required" && task.isOpenEnded ? answerMillis : undefined
}

export const applied = (old: Detailed, fields: Partial<Detailed>): Detailed => {
  const task = { ...old, ...fields }
  const now = Date.now()
  const isSeen = (["status", "message", "detail", "progress"] as const).some((name) => task[name] !== old[name])
  const patience = patienceOf(task)
  return {
    ...task,
    ...(isSeen && { version: old.version + 1, updatedAt: Math.max(old.updatedAt, now) }),
    ...(task.isOpenEnded && { expiresAt: hasEnded(task) ? now + keptMillis : never }),
    givesUpAt: patience && now + patience
  }
}
