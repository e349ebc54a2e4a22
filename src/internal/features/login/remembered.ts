/**
 * Charges the clients that `oidc-provider` remembers to the server's memory. Anybody can add to them, and the library cannot be
 * told to forget. It holds nothing else between requests, so another instance takes over when there is no room for one more.
 */
import { KiB, MiB } from "../../base/bounds.ts"
import type { JsonObject } from "../../base/json.ts"
import { byteLength, digest } from "../../base/platform.ts"
import { Pool } from "../../limits/pool.ts"
import { parsedBytes } from "../../protocol/price.ts"
import type { Authority, AuthorityOptions } from "./authority.ts"

/** The library's own objects for one client. */
const clientBytes = 4 * KiB
const maxBytes = 4 * MiB

interface Instance {
  readonly ask: Authority
  /** It gets no more requests. Its clients stay charged until those that it has are answered. */
  readonly retire: () => void
}

export const withinMemory = (memory: Pool, make: (onClient: AuthorityOptions["onClient"]) => Authority): Instance => {
  const pool = new Pool(Math.min(maxBytes, memory.capacity / 16), { within: [memory, 1] })
  let current: Instance | undefined

  const start = (): Instance => {
    const charged = new Set<string>()
    let underWay = 0
    const settle = (): void => {
      if (current !== instance && underWay === 0) lease.release()
    }
    const retire = (): void => {
      if (current === instance) current = undefined
      settle()
    }
    const lease = pool.lease(undefined, { cut: retire, inUse: () => underWay > 0 })
    const authority = make((metadata: JsonObject) => {
      const text = JSON.stringify(metadata)
      const hash = digest(text)
      if (charged.has(hash)) return
      const bytes = clientBytes + parsedBytes(text, byteLength(text))
      // This one then lasts only as long as the requests under way, which are charged for it.
      if (!lease.hasFree(bytes)) return retire()
      charged.add(hash)
      lease.set(lease.amount + bytes)
      lease.mark("stalled")
    })
    const ask: Authority = (question) => {
      underWay++
      return authority(question).finally(() => {
        underWay--
        settle()
      })
    }
    const instance = { ask, retire }
    return instance
  }

  return { ask: (question) => (current ??= start()).ask(question), retire: () => current?.retire() }
}
