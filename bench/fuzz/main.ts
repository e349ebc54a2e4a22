/** `npm run fuzz -- [--seconds 30] [--seed N]`: the parsers against `JSON.parse`, until time is up or one is wrong. */
import { randomInt } from "node:crypto"
import { parseArgs } from "node:util"
import { Random } from "./random.ts"
import { targets } from "./targets.ts"

const readFlags = (): { readonly seconds: number; readonly seed: number } => {
  try {
    const { values } = parseArgs({ options: { seconds: { type: "string" }, seed: { type: "string" } } })
    const { seconds = "30", seed = String(randomInt(2 ** 31)) } = values
    if (!/^\d+(\.\d+)?$/.test(seconds) || !/^\d{1,15}$/.test(seed)) throw new Error("Each flag takes a number")
    return { seconds: Number(seconds), seed: Number(seed) }
  } catch (error) {
    console.error(`${(error as Error).message}\nUsage: npm run fuzz -- [--seconds 30] [--seed N]`)
    process.exit(2)
  }
}

/** Runs one case of every target, and tells whether all were right. */
const passes = (seed: number): boolean =>
  Object.entries(targets).every(([name, target]) => {
    let input: Buffer | undefined
    try {
      target(new Random(seed), (bytes) => (input = bytes))
      return true
    } catch (error) {
      console.error(
        `The ${name} target failed on these bytes, as Latin-1: ${JSON.stringify(input?.toString("latin1"))}`
      )
      console.error(error)
      console.error(`Run this case again with: npm run fuzz -- --seed ${seed} --seconds 0`)
      return false
    }
  })

const { seconds, seed } = readFlags()
console.log(`Fuzzing ${Object.keys(targets).join(", ")} for ${seconds} s with --seed ${seed}`)

// Each case has a seed of its own, so a failure comes back without the cases before it.
const deadline = performance.now() + seconds * 1000
let cases = 0
do {
  if (!passes(seed + cases++)) process.exit(1)
} while (performance.now() < deadline)
console.log(`No fault in ${cases} cases of each.`)
