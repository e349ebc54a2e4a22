/** Opens paging for one server. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import { Cluster } from "../../store/cluster.ts"
import type { Extension, Hooks } from "../../server/core.ts"
import { firstPage, firstPageOfText } from "./firstPage.ts"
import { chargedTexts, memoryTexts } from "./memory.ts"
import { readMoreName } from "./page.ts"
import { readMore } from "./readMore.ts"
import { checkPaging, maxPagedBytes, minPageBytes, type Paging, pagingIn } from "./settings.ts"

const sizeIn = (paging: Paging | undefined): number | undefined =>
  typeof paging === "object" ? paging.pageBytes || undefined : undefined

export const open: Extension["open"] = Effect.fnUntraced(function* (core) {
  const paging = pagingIn(core.options)
  yield* checkPaging(paging, "paging")
  if (core.config.limits.maxOutputBytes < minPageBytes) {
    const problem = `must be at least ${minPageBytes} for paging`
    return yield* new InvalidConfig({ field: "limits.maxOutputBytes", problem })
  }
  const shared = Context.get(core.services, Cluster)?.texts
  const texts = shared === undefined ? yield* memoryTexts(core.memory) : chargedTexts(shared, core.memory)
  return {
    items: [readMore(core, texts)],
    shortenerFor: (tool) => {
      if (tool.key === readMoreName || !(pagingIn(tool.options) ?? paging)) return undefined
      const wanted = sizeIn(pagingIn(tool.options)) ?? sizeIn(paging) ?? Number.POSITIVE_INFINITY
      return {
        maxBytes: maxPagedBytes,
        shorten: (result, port) => {
          const pageBytes = Math.min(wanted, port.maxOutputBytes)
          return result.bytes <= pageBytes || pageBytes < minPageBytes
            ? Effect.succeed(result)
            : firstPage({ core, texts, tool, port, pageBytes }, result)
        },
        shortenText: (text, port) => {
          const pageBytes = Math.min(wanted, port.maxOutputBytes)
          return pageBytes < minPageBytes ? undefined : firstPageOfText({ core, texts, tool, port, pageBytes }, text)
        }
      }
    }
  } satisfies Hooks
})
