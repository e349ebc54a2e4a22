/** Checks an answer as far as that can be done without its handler, which alone has the schema of a form. */
import * as Effect from "effect/Effect"
import { Declined } from "../../../Errors.ts"
import type { JsonObject } from "../../base/json.ts"
import { model, type Prepared, readAnswer, roots, url } from "../../server/call/questions.ts"
import type { ClientInfo } from "../../protocol/peer.ts"

/** For each method, a question that takes every well-formed answer. */
const lenient: Readonly<Record<string, Prepared<unknown>>> = {
  "elicitation/create": url("", "about:blank"),
  "sampling/createMessage": model([], {}),
  "roots/list": roots
}

const able: ClientInfo = {
  revision: "2026-07-28",
  client: undefined,
  can: { form: true, url: true, model: true, modelTools: true, roots: true }
}

export const checkAnswer = ({ method }: JsonObject, answer: unknown): Effect.Effect<unknown, unknown> =>
  lenient[method as string]!(able).pipe(
    Effect.flatMap((question) => readAnswer(question, answer, 0)),
    Effect.catchIf(
      (error) => error instanceof Declined,
      () => Effect.void
    )
  )
