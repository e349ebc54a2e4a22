/** The limit on the work of one check. A recursive schema can go over a part of a value twice as often at each level. */
import { Mismatch } from "./codec.ts"

/** The steps that a check may take beyond those that the size of its value pays for. */
export const spareSteps = 131_072

/** How a check that was given up is reported. */
export const tooCostly = (): Mismatch =>
  new Mismatch({ path: [], expected: "Nested too deeply to check against a union" })

export const isContainer = (value: unknown): value is object => typeof value === "object" && value !== null

/** The steps for one value, apart from its members. Text is scanned much faster than members are visited. */
export const stepsFor = (value: unknown): number => (typeof value === "string" ? 1 + (value.length >> 6) : 1)

/** The steps for a value and all that it holds, apart from the objects in `seen`, to which it adds the others. */
export const weigh = (value: unknown, seen: Set<object> = new Set()): number => {
  if (!isContainer(value) || ArrayBuffer.isView(value)) return stepsFor(value)
  if (seen.has(value)) return 1
  seen.add(value)
  let steps = 1
  for (const member of Array.isArray(value) ? value : Object.values(value)) steps += weigh(member, seen)
  return steps
}

/** What one check may still spend. */
export class Budget {
  #left: number

  constructor(paidFor = 0) {
    this.#left = paidFor + spareSteps
  }

  get isSpent(): boolean {
    return this.#left < 0
  }

  /** Whether the check may go on after these steps. */
  spend(steps: number): boolean {
    this.#left -= steps
    return !this.isSpent
  }
}
