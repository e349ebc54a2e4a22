/**
 * Limits the work of a library whose code cannot be changed, by giving it a copy of the value that counts how often each part is
 * read. The copy has getters, and is no proxy: a library may pass parts of it on, and those must end up as plain data.
 */
import { objectOf } from "../base/json.ts"
import { Budget, isContainer, stepsFor } from "./effort.ts"

type Plain = Record<string, unknown>

/** An object this light, with no other inside it, counts as a part of its parent. That spares most getters. */
const lightSteps = 16

const isPlain = (value: unknown): value is Plain => {
  const prototype: unknown = isContainer(value) && Object.getPrototypeOf(value)
  return prototype === Object.prototype || prototype === Array.prototype
}

/** A spread is quicker, but reserves a slot for each index below an integer key. Such keys come first. */
const shallowCopy = (source: Plain): Plain => {
  if (Array.isArray(source)) return source.slice() as unknown as Plain
  return /^\d/.test(Object.keys(source)[0] ?? "") ? objectOf(Object.entries(source)) : { ...source }
}

const lightWeight = (source: Plain): number | undefined => {
  let steps = 1
  for (const member of Object.values(source)) {
    steps += stepsFor(member)
    if (steps > lightSteps || isContainer(member)) return undefined
  }
  return steps
}

const put = (target: object, key: string | number, value: unknown): boolean =>
  Reflect.defineProperty(target, key, { value, writable: true, enumerable: true, configurable: true })

/** A member that is read through a getter. It is copied when it is first read. */
interface Part {
  readonly parent: Plain
  readonly key: string | number
  value: Plain
  steps: number
  reads: number
  isReplaced: boolean
}

/** The watch over one check. */
export class Watch {
  /** What to give to the library. */
  readonly value: unknown
  readonly #freeReads: number
  readonly #budget = new Budget()
  #parts: Array<Part> | undefined = []

  /** Each part may be read `freeReads` times before that draws on the budget. */
  constructor(value: unknown, freeReads: number) {
    this.#freeReads = freeReads
    this.value = isPlain(value) ? this.#copy(value).value : value
  }

  get isSpent(): boolean {
    return this.#budget.isSpent
  }

  /** Turns the copy into plain data. One that was given up stays empty, for work that is still under way. */
  end(): void {
    if (this.isSpent) return
    for (const { parent, key, value, isReplaced } of this.#parts ?? []) {
      if (!isReplaced && Object.hasOwn(parent, key)) put(parent, key, value)
    }
    this.#parts = undefined
  }

  #copy(source: Plain): Pick<Part, "value" | "steps"> {
    const value = shallowCopy(source)
    let steps = 1
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
      const member = value[key]
      steps += stepsFor(member) + stepsFor(key) - 1
      if (!isPlain(member)) continue
      const light = lightWeight(member)
      if (light === undefined)
        this.#intercept({ parent: value, key, value: member, steps: 0, reads: 0, isReplaced: false })
      else value[key] = shallowCopy(member)
      steps += light ?? 0
    }
    return { value, steps }
  }

  #intercept(part: Part): void {
    this.#parts?.push(part)
    Object.defineProperty(part.parent, part.key, {
      get: () => this.#read(part),
      set(this: object, value: unknown) {
        part.isReplaced ||= this === part.parent
        put(this, part.key, value)
      }
    })
  }

  /** Once the budget is spent, every part is missing. To throw could leave a library with a rejection that nothing awaits. */
  #read(part: Part): unknown {
    if (this.#parts === undefined) return part.value
    if (this.isSpent) return undefined
    if (part.reads++ === 0) Object.assign(part, this.#copy(part.value))
    return part.reads <= this.#freeReads || this.#budget.spend(part.steps) ? part.value : undefined
  }
}
