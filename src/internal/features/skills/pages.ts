/** One list over all providers, in pages. A cursor holds no state, so any node can continue from it. */
import * as Effect from "effect/Effect"
import { OutputLimit } from "../../../Errors.ts"
import type { Limits } from "../../../Limits.ts"
import { KiB } from "../../base/bounds.ts"
import { isAbsent } from "../../base/json.ts"
import { decodeBase64, encodeBase64, toUtf8 } from "../../base/platform.ts"
import { pageBytes } from "../../server/catalog/entry.ts"
import { invalidParams, reject } from "../../dispatch/failure.ts"
import { type Result, resultOfMembers, uncached } from "../../protocol/messages.ts"
import type { Portion, Provider, Providers } from "./providers.ts"

/** A provider's own cursor travels inside ours, which is a third longer. */
export const maxInnerCursorBytes: number = KiB
const maxCursorLength = 1.5 * KiB

/** The bytes of a page that are left for its listings. */
export const roomIn = (limits: Limits): number => pageBytes(limits) - maxCursorLength

type Key = "skills" | "resources"

interface Position {
  readonly order: number
  /** How many listings of the provider's portion have been sent. */
  readonly skip: number
  readonly inner?: string | undefined
}

const toCursor = (key: Key, { order, skip, inner = "" }: Position): string =>
  encodeBase64(toUtf8(`${key}:${order}:${skip}:${inner}`), "base64url")

const fromCursor = (key: Key, cursor: unknown): Position | undefined => {
  if (isAbsent(cursor) || cursor === "") return { order: 0, skip: 0 }
  if (typeof cursor !== "string" || cursor.length > maxCursorLength) return undefined
  const text = new TextDecoder().decode(decodeBase64(cursor))
  const [, order, skip, inner] = /^\w+:(\d{1,9}):(\d{1,9}):(.*)$/s.exec(text) ?? []
  const position = { order: Number(order), skip: Number(skip), inner: inner || undefined }
  return order !== undefined && toCursor(key, position) === cursor ? position : undefined
}

export const resultWith = (members: string): Result => ({ ...resultOfMembers(members), freshness: uncached })

export const pageOf = (key: Key, texts: Iterable<string>, next?: Position): Result =>
  resultWith(`"${key}":[${[...texts].join(",")}]${next ? `,"nextCursor":"${toCursor(key, next)}"` : ""}`)

/** Gives undefined if it is a first page, and no provider has such a list. */
export const fillPage = (
  providers: Providers,
  limits: Limits,
  key: Key,
  cursor: unknown,
  portionOf: (provider: Provider, cursor: string | undefined) => Effect.Effect<Portion | undefined, unknown>
): Effect.Effect<Result | undefined, unknown> =>
  Effect.gen(function* () {
    const from = fromCursor(key, cursor)
    if (from === undefined) return yield* invalidParams('"cursor" is not one that this list gave')
    /** By URI, since two providers may have a directory in common. */
    const texts = new Map<string, string>()
    let room = roomIn(limits)
    let exists = from.order > 0
    for (const [order, provider] of providers.offered) {
      if (order < from.order) continue
      const { skip, inner }: Position = order === from.order ? from : { order, skip: 0 }
      const portion = yield* portionOf(provider, inner)
      if (portion === undefined) continue
      exists = true
      for (const [index, { uri, text, bytes }] of portion.listings.entries()) {
        if (index < skip || texts.has(uri)) continue
        if (bytes > room) {
          if (texts.size > 0) return pageOf(key, texts.values(), { order, skip: index, inner })
          return yield* reject(new OutputLimit({ limit: "maxMessageBytes", value: limits.maxMessageBytes }))
        }
        texts.set(uri, text)
        room -= bytes + ",".length
      }
      if (portion.next !== undefined) return pageOf(key, texts.values(), { order, skip: 0, inner: portion.next })
    }
    return exists ? pageOf(key, texts.values()) : undefined
  })
