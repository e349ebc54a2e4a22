import fc from "fast-check"
import { expect, test } from "vitest"
import { readBody } from "../../../src/internal/limits/body.ts"
import { Pool } from "../../../src/internal/limits/pool.ts"

async function* arriving(chunks: Iterable<Uint8Array>) {
  yield* chunks
}

test("a body of exactly its bound is read as it was sent, for at most twice its size", () =>
  fc.assert(
    fc.asyncProperty(fc.array(fc.uint8Array({ maxLength: 50 }), { maxLength: 30 }), async (chunks) => {
      const whole = Buffer.concat(chunks)
      const lease = new Pool(Infinity).lease("ada")
      expect(whole.equals(await readBody(arriving(chunks), whole.length, lease))).toBe(true)
      expect(lease.amount).toBeGreaterThanOrEqual(whole.length)
      expect(lease.amount).toBeLessThanOrEqual(2 * whole.length)
      if (whole.length > 0) expect(await readBody(arriving(chunks), whole.length - 1)).toBe("too long")
    }),
    { seed: 1 }
  ))

test("an endless body is given up when its lease can grow no more", async () => {
  let isCancelled = false
  const body = new ReadableStream({
    pull: (controller) => controller.enqueue(new Uint8Array(100)),
    cancel: () => void (isCancelled = true)
  })
  expect(await readBody(body, Infinity, new Pool(1000).lease("ada"))).toBe("no room")
  expect(isCancelled).toBe(true)
})
