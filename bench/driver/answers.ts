/** Checks on replies. Each throws at a wrong one. */
import { isDeepStrictEqual } from "node:util"
import { readDigits } from "./digits.ts"
import { type Call, LEGACY } from "./messages.ts"

interface Reply {
  readonly id?: unknown
  readonly result?: {
    readonly protocolVersion?: string
    readonly isError?: boolean
    readonly content?: ReadonlyArray<{ readonly text?: string }>
    readonly structuredContent?: unknown
  }
}

const parse = (reply: Buffer) => JSON.parse(reply.toString()) as Reply

export const wrong = (reply: Buffer) => new Error(`wrong answer: ${reply.toString("utf8", 0, 300)}`)

export const checkHandshake = (reply: Buffer) => {
  if (parse(reply).result?.protocolVersion !== LEGACY) throw wrong(reply)
}

/** Parses a reply to `call`, checks its result, and returns its id. */
export const checkAnswer = (reply: Buffer, { expected }: Call) => {
  const { id, result } = parse(reply)
  const matches =
    "text" in expected
      ? result?.content?.[0]?.text === expected.text
      : isDeepStrictEqual(result?.structuredContent, expected.structuredContent)
  if (!matches || result?.isError || typeof id !== "number") throw wrong(reply)
  return id
}

/**
 * `checkAnswer` for many replies to the same call. Parsing each would cost the driver as much as it costs the server,
 * so a reply that equals a checked one in every byte but its id is only compared.
 */
export const makeChecker = (call: Call) => {
  let known: { readonly reply: Buffer; readonly idStart: number; readonly idEnd: number } | undefined
  return (reply: Buffer) => {
    if (
      reply.length === known?.reply.length &&
      reply.compare(known.reply, 0, known.idStart, 0, known.idStart) === 0 &&
      reply.compare(known.reply, known.idEnd, reply.length, known.idEnd) === 0
    ) {
      return readDigits(reply, known.idStart, known.idEnd)
    }
    const id = checkAnswer(reply, call)
    const member = `"id":${id}`
    const at = reply.indexOf(member)
    if (at >= 0) known = { reply, idStart: at + `"id":`.length, idEnd: at + member.length }
    return id
  }
}
