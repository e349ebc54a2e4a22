/** The bodies of the requests that we make: what sending one takes, and how a response's is read within a bound and a lease. */
import { concatBytes } from "../base/arrays.ts"
import { KiB } from "../base/bounds.ts"
import type { Lease } from "./pool.ts"

/** Chunks are copied into blocks: kept as they come, a body that arrives a byte at a time costs 200 times its size. */
const maxBlockBytes = 256 * KiB

/** The rest of a body that is given up is not read. What it adds to the lease stays there, for the caller to release. */
export const readBody = async (
  chunks: AsyncIterable<Uint8Array> | null,
  maxBytes: number,
  lease?: Lease
): Promise<Uint8Array | "too long" | "no room"> => {
  const blocks: Array<Uint8Array> = []
  let length = 0
  let spare = 0
  for await (const chunk of chunks ?? []) {
    if (length + chunk.length > maxBytes) return "too long"
    const last = blocks.at(-1)
    last?.set(chunk.subarray(0, spare), last.length - spare)
    if (chunk.length > spare) {
      const size = Math.max(chunk.length - spare, Math.min(length, maxBlockBytes))
      if (lease?.resize(lease.amount + size) === false) return "no room"
      const block = new Uint8Array(size)
      block.set(chunk.subarray(spare))
      blocks.push(block)
      spare += size
    }
    spare -= chunk.length
    length += chunk.length
  }
  return blocks.length === 1 ? blocks[0]! : concatBytes(blocks).subarray(0, length)
}

/** What a request holds until its response has come: its own state and socket, and the body as it was given and as it is sent. */
export const sendingBytes = (bodyBytes: number): number => 32 * KiB + 2 * bodyBytes
