/** What is stored beside a text, and the cursors into it. A later release must go on reading format 1. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Overloaded } from "../../../Errors.ts"
import { digest, encodeBase64 } from "../../base/platform.ts"
import type { Port } from "../../server/call/port.ts"
import { RequestPort } from "../../server/call/request.ts"
import { type Account, anonymous } from "../../store/cluster.ts"
import { decoder } from "../../store/decoding.ts"
import { reject } from "../../dispatch/failure.ts"
import { minPageBytes } from "./settings.ts"

const version = 1

export interface TextRecord {
  readonly owner: string
  readonly tool: string
  /** Whether the tool had `visible` or `scopes`, which cannot be checked once it is gone. */
  readonly guarded: boolean
  readonly pageBytes: number
  /** The length of the text in UTF-8. */
  readonly bytes: number
  /** Signs the cursors, so that none can be made from another. */
  readonly secret: string
}

const Stored = Schema.Struct({
  v: Schema.Literal(version),
  owner: Schema.String,
  tool: Schema.String,
  guarded: Schema.Boolean,
  pageBytes: Schema.Int.check(Schema.isGreaterThanOrEqualTo(minPageBytes)),
  bytes: Schema.Int,
  secret: Schema.String
})
const Later = Schema.Struct({ v: Schema.Int.check(Schema.isGreaterThan(version)) })
const decode = decoder("The record of a paged result", Schema.fromJsonString(Schema.Union([Stored, Later])))

export const encodeRecord = (record: TextRecord): string => JSON.stringify({ v: version, ...record })

/** What a later release wrote is not lost, so its client is told to try again. */
export const decodeRecord = (stored: string): Effect.Effect<TextRecord | undefined, Overloaded> =>
  Effect.flatMap(decode(stored), (record) =>
    record === undefined || "secret" in record
      ? Effect.succeed(record)
      : reject(new Overloaded({ reason: "this node cannot read the paged result" }))
  )

/** A text is its caller's; or with no caller, its session's; or with neither, that of whoever has the cursor. */
export const holderOf = (port: Port): { readonly account: Account; readonly owner: string } => {
  if (port.caller !== undefined) {
    const owner = digest(`caller ${port.caller}`)
    return { account: owner, owner }
  }
  const session = port instanceof RequestPort ? port.context.sender.sessionId : undefined
  return { account: anonymous, owner: session === undefined ? anonymous : digest(`session ${session}`) }
}

/** 120 random bits, in 20 characters. */
export const randomId = (): string => encodeBase64(crypto.getRandomValues(new Uint8Array(15)), "base64url")

/** `start` counts bytes of UTF-8. The cursor needs no escapes in JSON. */
export const cursorAt = (id: string, { secret }: TextRecord, start: number): string =>
  `${id}.${start}.${digest(`${secret} ${start}`).slice(0, 12)}`

/** Where a cursor claims to point. It is real only if `cursorAt` gives the same. */
export const parseCursor = (cursor: string): { readonly id: string; readonly start: number } | undefined => {
  const [, id, start] = /^([\w-]{20})\.(\d{1,10})\.[\w-]{12}$/.exec(cursor) ?? []
  return id === undefined ? undefined : { id, start: Number(start) }
}
