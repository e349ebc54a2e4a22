/** Applies the decision of `access` to a call, a read or a get. It comes before middleware, which may hold a transaction. */
import * as Effect from "effect/Effect"
import { ToolError } from "../../Errors.ts"
import { type JsonObject, objectOrEmpty, quote } from "../base/json.ts"
import { type Codec, Mismatch } from "../schema/codec.ts"
import { repair } from "../schema/repair.ts"
import { finderOf, Undeclared } from "../schema/slips.ts"
import { exactArguments } from "./arguments.ts"
import { askApproval, wasAsked } from "./call/approval.ts"
import type { RequestPort } from "./call/request.ts"
import { isVisible } from "./catalog/access.ts"
import { type Decision, publishedInput } from "./catalog/entry.ts"
import type { PromptEntry } from "./catalog/prompts.ts"
import type { ToolEntry } from "./catalog/tools.ts"
import type { Run, ServerCore } from "./core.ts"
import { type Explain, within } from "./invoke.ts"

const key = "confirm_call"

/** A call whose state is refused never runs. */
const needsAsking = (port: RequestPort, decision: Decision): boolean =>
  (decision === "confirm" || wasAsked(key, port)) && port.refusal === undefined

const confirm = (port: RequestPort, heading: string, args: JsonObject): Effect.Effect<void, unknown> => {
  if (!port.can.form) port.verdict = "denied"
  // An answer that comes with no state is tied to no arguments.
  if (port.round === 0) port.rounds = undefined
  return askApproval(key, heading, Object.entries(args)) as Effect.Effect<void, unknown>
}

const upstreamInput = (entry: ToolEntry | PromptEntry): Codec => {
  const json = publishedInput(entry)
  return { json, declared: () => json, convert: Effect.succeed }
}

/**
 * An argument that has no effect, such as a made-up `dryRun`, would mislead the user. One of our own items would drop it, so its
 * call is refused. What an upstream or an API does with it is not known, so the user is warned.
 */
const confirmUse = (
  core: ServerCore,
  port: RequestPort,
  entry: ToolEntry | PromptEntry
): Effect.Effect<void, unknown> => {
  const input = entry.isForwarded ? upstreamInput(entry) : entry.input
  const finder = finderOf(input)
  const sent = exactArguments(port.context.request, port.arguments)
  const args = objectOrEmpty(finder === undefined || entry.isForwarded ? sent : finder.withoutHostKeys(sent))
  const slip = finder?.find(repair(input.json, args, core.limits.maxDepth, "any"), "all")
  if (slip instanceof Mismatch && entry.upstream === undefined)
    return new ToolError({ message: `Invalid arguments for ${entry.key}: ${slip.message}` })
  const warning =
    slip instanceof Undeclared
      ? ` It may ignore the arguments that it does not declare, such as ${quote(slip.path.join("."))}.`
      : ""
  return confirm(port, `${"mirrors" in entry ? "Run" : "Get the prompt"} ${entry.key}?${warning}`, args)
}

/** Whether a tool or a prompt may run, once the user has been asked if that is needed. */
export const permitsUse = (
  core: ServerCore,
  port: RequestPort,
  entry: ToolEntry | PromptEntry,
  decision: Decision
): Effect.Effect<boolean, unknown> => {
  if (decision === "deny" || !needsAsking(port, decision)) return Effect.succeed(decision !== "deny")
  // A question about a hidden item would tell that it exists.
  return Effect.tap(isVisible(entry), (isShown) => (isShown ? confirmUse(core, port, entry) : Effect.void))
}

export const confirmRead = (port: RequestPort, decision: Decision): Effect.Effect<void, unknown> =>
  needsAsking(port, decision) ? confirm(port, "Read this resource?", { uri: port.name }) : Effect.void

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
