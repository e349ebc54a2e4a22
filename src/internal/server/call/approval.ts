/** Asks the user whether a call may run, and shows its arguments. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Ask from "../../../Ask.ts"
import type { Call } from "../../../Call.ts"
import { Declined } from "../../../Errors.ts"
import { cut, escape, objectOrEmpty, oneLine, toJson } from "../../base/json.ts"
import type { RequestPort } from "./request.ts"

/** Characters that are not drawn, or that reorder the text around them. */
const invisible = /(?=\p{Cf})[\0-\uffff]/gu

/** Each argument is cut short by itself, so that a long one cannot push another out of sight. */
const questionOf = (heading: string, args: ReadonlyArray<[string, unknown]>, maxLength: number): string =>
  [heading, ...args.map(([name, value]) => `${cut(name, 64)}: ${cut(toJson(value), maxLength)}`)]
    .map((line) => oneLine(line).replace(invisible, escape))
    .join("\n")

/** Under `replay`, whatever decided to ask may say otherwise in the next run, and a no must still count. */
export const wasAsked = (key: string, call: Call): boolean =>
  (call as Partial<RequestPort>).rounds !== undefined &&
  key in objectOrEmpty((call as Partial<RequestPort>).context?.request.params.inputResponses)

/** Succeeds if the user says yes. `maxLength` is how much of each argument is shown. */
export const askApproval = (
  key: string,
  heading: string,
  args: ReadonlyArray<[string, unknown]>,
  maxLength: number
): Effect.Effect<void, Ask.AskError, Call> => {
  const schema = Schema.Struct({ approve: Schema.Boolean.annotate({ title: "Approve" }) })
  return Effect.flatMap(Ask.form(key, { message: questionOf(heading, args, maxLength), schema }), ({ approve }) =>
    approve ? Effect.void : new Declined({ action: "decline" })
  )
}
