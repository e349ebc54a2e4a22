/** What is remembered of access tokens is charged to the server's memory. */
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { KiB } from "../../../../src/internal/base/bounds.ts"
import { digest } from "../../../../src/internal/base/platform.ts"
import { Verifier } from "../../../../src/internal/features/login/verifier.ts"
import { Pool } from "../../../../src/internal/limits/pool.ts"

const tokenOf = (at: number) => `${at}`.padStart(22, "0") + "x".repeat(43)

it("remembers only what fits, still takes the other tokens, and gives it all back", async () => {
  const [memory, reads] = [new Pool(16 * KiB), []]
  const find = async (id) => {
    reads.push(Number(id))
    const tokens = [{ kind: "access", hash: digest(tokenOf(Number(id))), expiresAt: Date.now() + 60_000 }]
    return { id, tokens, asked: [], allowed: { caller: "ada", scopes: [] }, user: { claims: { sub: "1" } } }
  }
  const verifier = new Verifier({ find }, memory, undefined)
  const callerOf = async (at) => (await Effect.runPromise(verifier.verify(tokenOf(at)))).caller
  for (let at = 0; at < 100; at++) expect(await callerOf(at)).toBe("ada")
  expect(memory.heldBy("ada")).toBeGreaterThan(KiB)
  expect(memory.heldBy("ada")).toBeLessThanOrEqual(16 * KiB)
  reads.length = 0
  expect([await callerOf(0), await callerOf(99), reads]).toEqual(["ada", "ada", [99]])
  verifier.close()
  expect(memory.heldBy("ada")).toBe(0)
})
