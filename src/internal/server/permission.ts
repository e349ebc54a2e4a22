/** Applies the decision of `access` to a call, a read or a get. It comes before middleware, which may hold a transaction. */
import * as Effect from "effect/Effect"
import { cut, objectOrEmpty } from "../base/json.ts"
import { exactArguments } from "./arguments.ts"
import { askApproval, wasAsked } from "./call/approval.ts"
import type { RequestPort } from "./call/request.ts"
import { isVisible } from "./catalog/access.ts"
import type { Decision, Entry } from "./catalog/entry.ts"
import type { Run } from "./core.ts"
import { type Explain, within } from "./invoke.ts"

const key = "confirm_call"

/** How much of its arguments the user is shown, in characters, and how much of each one at least. */
const [shownInAll, shownOfEach] = [32_000, 1000]

const verbs: Readonly<Record<string, string>> = { "tools/call": "Run", "prompts/get": "Get the prompt" }

const confirm = (port: RequestPort): Effect.Effect<void, unknown> => {
  if (!port.can.form) port.verdict = "denied"
  // An answer that comes with no state is tied to no arguments.
  if (port.round === 0) port.rounds = undefined
  const args = Object.entries(objectOrEmpty(exactArguments(port.context.request, port.arguments)))
  const heading = `${verbs[port.method] ?? "Read"} ${cut(port.name, shownInAll)}?`
  return askApproval(key, heading, args, Math.max(shownOfEach, shownInAll / args.length)) as Effect.Effect<
    void,
    unknown
  >
}

const [no, yes] = [Effect.succeed(false), Effect.succeed(true)]

/** Whether the call may go on, once the user has been asked if that is needed. `isWorthAsking` is false if it will be refused. */
export const permits = (
  port: RequestPort,
  decision: Decision,
  isWorthAsking: Effect.Effect<boolean, unknown> = yes
): Effect.Effect<boolean, unknown> => {
  if (decision === "deny") return no
  if ((decision === "allow" && !wasAsked(key, port)) || port.refusal !== undefined) return yes
  return Effect.flatMap(isWorthAsking, (isWorth) => (isWorth ? Effect.as(confirm(port), true) : no))
}

/** The same for a tool or a prompt. A question about a hidden one would tell that it exists. */
export const permitsUseOf = (port: RequestPort, entry: Entry): Effect.Effect<boolean, unknown> =>
  Effect.flatMap(entry.guard!.decision, (decision) => permits(port, decision, isVisible(entry)))

/** Gives `then` what `check` has found. A failure of `check`, such as the user's no, ends the call. */
export const afterCheck = <A>(
  port: RequestPort,
  check: () => Effect.Effect<A, unknown>,
  explain: Explain<RequestPort>,
  then: (found: A) => Run
): Run =>
  Effect.matchCauseEffect(within(port, check), {
    onSuccess: then,
    onFailure: (cause) => explain(Effect.failCause(cause), port)
  })
