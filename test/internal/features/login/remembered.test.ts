/** What the library remembers of clients is charged to the server's memory, for as long as anything keeps it alive. */
import { expect, it } from "vitest"
import { KiB, MiB } from "../../../../src/internal/base/bounds.ts"
import { withinMemory } from "../../../../src/internal/features/login/remembered.ts"
import { Pool } from "../../../../src/internal/limits/pool.ts"

/** Each answer is the number of the instance that gave it. 64 KiB of this memory may go to clients. */
const start = () => {
  const memory = new Pool(MiB)
  let instances = 0
  const { ask, retire } = withinMemory(memory, (onClient) => {
    const number = ++instances
    return async ({ client_id, until }) => {
      onClient({ client_id })
      await until
      return number
    }
  })
  const fill = async (count) => {
    const answers = []
    for (let at = 0; at < count; at++) answers.push(await ask({ client_id: `${at}` }))
    return answers
  }
  return { memory, ask, retire, fill }
}

it("charges a client once, and gives it back at the end", async () => {
  const { memory, fill, retire } = start()
  await fill(10)
  const held = memory.total
  expect(held).toBeGreaterThan(40 * KiB)
  expect([await fill(10), memory.total]).toEqual([Array(10).fill(1), held])
  retire()
  expect(memory.total).toBe(0)
})

it("keeps the charge for an instance that has been replaced until its last request is answered", async () => {
  const { memory, ask, fill } = start()
  let answer
  const slow = ask({ client_id: "slow", until: new Promise((resolve) => (answer = resolve)) })
  expect((await fill(100)).at(-1)).toBeGreaterThan(1)
  expect(memory.total).toBeGreaterThan(56 * KiB)
  expect(memory.total).toBeLessThanOrEqual(64 * KiB)
  answer()
  expect([await slow, memory.total]).toEqual([1, 0])
})

it("gives its room to a caller who needs it", async () => {
  const { memory, ask, fill } = start()
  await fill(10)
  memory.take("bob", MiB - memory.total)
  expect(memory.take("ada", 16 * KiB)).toBeDefined()
  expect([memory.heldBy(undefined), await ask({ client_id: "0" })]).toEqual([0, 2])
})
