/** The texts of paged results in Redis. */
import * as Effect from "effect/Effect"
import type { Overloaded } from "../../../Errors.ts"
import { keptTextOverheadBytes, KiB } from "../../base/bounds.ts"
import { type Account, type KeptText, type Texts, textsFull } from "../cluster.ts"
import { type RedisConnection, onAccount } from "./connection.ts"
import * as Scripts from "./scripts.ts"

/** A text is written in pieces: one long command would hold up the others, and could be taken for an outage. */
const pieceLength = 256 * KiB

/** Half a surrogate pair has no UTF-8, so no piece ends in one. */
const piecesOf = (text: string): Array<string> => {
  const pieces: Array<string> = []
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = start + pieceLength
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++
    pieces.push(text.slice(start, end))
  }
  return pieces
}

export const makeTexts = ({ redis }: RedisConnection, prefix: string): Texts => {
  const run = (account: Account, script: Scripts.Script, ...args: Array<string | number>) =>
    Effect.filterOrFail(onAccount(account, redis.eval(script)(prefix, ...args)), (done) => done === 1, textsFull)

  const write = ({ id, account, owner, record, bytes }: KeptText, text: string): Effect.Effect<void, Overloaded> => {
    const [first = "", ...rest] = piecesOf(text)
    return Effect.andThen(
      run(account, Scripts.keepText, id, account, owner, bytes + keptTextOverheadBytes, record, first),
      Effect.forEach(rest, (piece) => run(account, Scripts.extendText, id, piece), { discard: true })
    )
  }

  return {
    keep: write,
    record: (id, account) =>
      Effect.map(
        onAccount(account, redis.send<string | null>("GET", `${prefix}text-record:${id}`)),
        (record) => record ?? undefined
      ),
    read: (id, start, length, account) =>
      onAccount(account, redis.send<string>("GETRANGE", `${prefix}text:${id}`, `${start}`, `${start + length - 1}`))
  }
}
