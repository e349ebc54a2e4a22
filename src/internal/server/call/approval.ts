/** Asks the user whether a call may run, and shows its arguments. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Ask from "../../../Ask.ts"
import type { Call } from "../../../Call.ts"
import { Declined } from "../../../Errors.ts"
import { fairShare } from "../../base/arrays.ts"
import { cut, escape, objectOrEmpty, oneLine, toJson } from "../../base/json.ts"
import type { RequestPort } from "./request.ts"

/** How many characters of the arguments the user is shown. */
const maxShown = 32_000
const cutNotice = "The arguments are too long to show. What is left out, where you see …, would run too."

/** Text on one line, without the characters that are not drawn, or that reorder those around them. */
const plain = (text: string): string =>
  oneLine(text).replace(/\p{Cf}/gu, (found) => found.split("").map(escape).join(""))

/** Each argument has an equal share, and what a short one leaves goes to the rest. So none can push another out of sight. */
const questionOf = (heading: string, args: ReadonlyArray<[string, unknown]>): string => {
  const lines = args.map(([name, value]) => plain(`${name}: ${toJson(value)}`))
  const fair = fairShare(
    lines.map(({ length }) => length + 1),
    maxShown
  )
  if (fair === Number.POSITIVE_INFINITY) return [plain(heading), ...lines].join("\n")
  const share = Math.max(64, Math.floor(fair))
  return [plain(heading), cutNotice, cut(lines.map((line) => cut(line, share - 1)).join("\n"), maxShown)].join("\n")
}

/** Under `replay`, whatever decided to ask may say otherwise in the next run, and a no must still count. */
export const wasAsked = (key: string, call: Call): boolean =>
  (call as Partial<RequestPort>).rounds !== undefined &&
  key in objectOrEmpty((call as Partial<RequestPort>).context?.request.params.inputResponses)

/** Succeeds if the user says yes. */
export const askApproval = (
  key: string,
  heading: string,
  args: ReadonlyArray<[string, unknown]>
): Effect.Effect<void, Ask.AskError, Call> => {
  const schema = Schema.Struct({ approve: Schema.Boolean.annotate({ title: "Approve" }) })
  return Effect.flatMap(Ask.form(key, { message: questionOf(heading, args), schema }), ({ approve }) =>
    approve ? Effect.void : new Declined({ action: "decline" })
  )
}
