/** Puts a server's questions to the terminal. They go to stderr, and the answers come from stdin, a line each. */
import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { codes } from "../../Errors.ts"
import { type JsonObject, objectOrEmpty } from "../base/json.ts"
import { RpcError } from "../client/errors.ts"
import type { Question } from "../client/session.ts"
import { typed, typesMissed } from "./arguments.ts"
import { block, line, say, textOf } from "./terminal.ts"

export const capabilities: JsonObject = { elicitation: { form: {}, url: {} } }

let lines: AsyncIterator<string, undefined> | undefined
/** Kept when a question is withdrawn, so that the line which it waited for goes to the next one. */
let pending: Promise<IteratorResult<string, undefined>> | undefined

/** Fails at the end of stdin. The terminal does the editing, so Ctrl-C stays a signal. */
const ask = (prompt: string): Effect.Effect<string, "ended"> =>
  Effect.gen(function* () {
    process.stderr.write(`${line(prompt)}: `)
    lines ??= createInterface({ input: process.stdin, terminal: false })[Symbol.asyncIterator]()
    const { value } = yield* Effect.promise(() => (pending ??= lines!.next()))
    pending = undefined
    if (value === undefined || !process.stdin.isTTY) process.stderr.write("\n")
    return value ?? (yield* Effect.fail("ended" as const))
  })

const choicesOf = (field: JsonObject): ReadonlyArray<string> => {
  const { enum: values, oneOf, anyOf } = field.type === "array" ? objectOrEmpty(field.items) : field
  const listed = values ?? oneOf ?? anyOf
  return Array.isArray(listed) ? listed.map((choice) => textOf(objectOrEmpty(choice).const ?? choice)) : []
}

const yes = /^(?:y|yes|true)$/i
const no = /^(?:n|no|false)$/i

const valueOf = (form: JsonObject, key: string, field: JsonObject, text: string): unknown => {
  if (field.type === "boolean") return yes.test(text) ? true : no.test(text) ? false : text
  return field.type === "array" ? text.split(",").map((each) => each.trim()) : typed(form, { [key]: text })[key]
}

/** Asks until the answer is of the field's type. Its finer rules are for the server to check. */
const fill = Effect.fnUntraced(function* (form: JsonObject, key: string, field: JsonObject) {
  const required = Array.isArray(form.required) && form.required.includes(key)
  const choices = choicesOf(field)
  const hints = [
    field.description,
    field.type === "boolean" ? "y/n" : choices.join(field.type === "array" ? ", " : " | "),
    field.default === undefined ? !required && "optional" : `default: ${textOf(field.default)}`
  ].filter(Boolean)
  const prompt = `${textOf(field.title ?? key)}${hints.length > 0 ? ` (${hints.map(textOf).join("; ")})` : ""}`
  while (true) {
    const text = yield* ask(prompt)
    if (text === "" && (field.default !== undefined || !required)) return field.default
    const value = valueOf(form, key, field, text)
    const isChosen = choices.length === 0 || [value].flat().every((each) => choices.includes(textOf(each)))
    const wanted = text === "" ? "given" : isChosen ? typesMissed(form, key, value) : "one of the choices"
    if (wanted === undefined) return value
    say(`That must be ${wanted}.`)
  }
})

const elicit = Effect.fnUntraced(function* ({ message, mode, url, requestedSchema }: JsonObject) {
  process.stderr.write(`The server asks: ${block(textOf(message))}\n`)
  const form = objectOrEmpty(requestedSchema)
  const fields = Object.entries(objectOrEmpty(form.properties))
  if (mode === "url" || fields.length === 0) {
    const agreed = yes.test(yield* ask(mode === "url" ? `Will you open ${textOf(url)} (y/n)` : "Go ahead (y/n)"))
    return agreed ? { action: "accept", content: mode === "url" ? undefined : {} } : { action: "decline" }
  }
  const answers = yield* Effect.forEach(fields, ([key, field]) =>
    Effect.map(fill(form, key, objectOrEmpty(field)), (value) => [key, value] as const)
  )
  return { action: "accept", content: Object.fromEntries(answers) }
})

const oneAtATime = Semaphore.makeUnsafe(1)

export const answer = ({ method, params }: Question): Effect.Effect<JsonObject, RpcError> =>
  method === "elicitation/create"
    ? oneAtATime.withPermit(Effect.orElseSucceed(elicit(params), () => ({ action: "cancel" })))
    : Effect.fail(
        new RpcError({ code: codes.MethodNotFound, message: "The command line answers only forms and links" })
      )
