/** A value with its place in a document, so that a fault can be reported where it is. */
import { escapeToken, unescapeToken } from "effect/JsonPointer"
import { cut, isObject, type JsonObject, objectOrEmpty, oneLine, own, quote, typeOf } from "../../base/json.ts"
import { stepsFor } from "../../schema/effort.ts"
import { maxHops, maxReads } from "./bounds.ts"

/** What is wrong with a document. The message follows the words "the document". */
export class Fault extends Error {}

/** A fault that ends the reading of a document, where another costs only its operation. */
export class Excess extends Fault {}

export const decoded = (step: string): string => {
  try {
    return decodeURIComponent(step)
  } catch {
    return step
  }
}

export class Located {
  readonly value: unknown
  readonly key: string
  readonly #parent: Located | undefined
  readonly root: Located
  #reads = 0

  constructor(value: unknown, key = "#", parent?: Located) {
    this.value = value
    this.key = key
    this.#parent = parent
    this.root = parent === undefined ? this : parent.root
    this.countReads(stepsFor(value) + (key.length >> 6))
  }

  countReads(reads: number): void {
    if ((this.root.#reads += reads) <= maxReads) return
    throw new Excess(`has references that expand to over ${maxReads} values; choose operations with include or exclude`)
  }

  get pointer(): string {
    return this.#parent ? `${this.#parent.pointer}/${escapeToken(this.key)}` : "#"
  }

  /** Its members, or none if it is not an object. */
  get fields(): JsonObject {
    return objectOrEmpty(this.value)
  }

  get text(): string | undefined {
    return typeof this.value === "string" && this.value !== "" ? this.value : undefined
  }

  at(key: string): Located {
    const { value } = this
    return new Located(typeof value === "object" && value ? own(value as JsonObject, key) : undefined, key, this)
  }

  describe(problem: string): string {
    return `at ${oneLine(cut(this.pointer, 512))}: ${problem}`
  }

  fault(problem: string): Fault {
    return new Fault(this.describe(problem))
  }

  /** Null passes for absent, which is what an empty key of YAML gives. */
  expect(type: "object" | "array"): this {
    if (typeOf(this.value ?? undefined) === "undefined" || typeOf(this.value) === type) return this
    throw this.fault(`must be an ${type}, not ${typeOf(this.value)}`)
  }

  children(type: "object" | "array"): Array<Located> {
    return Object.keys(this.expect(type).value ?? {}).map((key) => this.at(key))
  }

  /** What its `$ref` points to. Nothing outside the document is read here. */
  target(): Located {
    const ref = this.at("$ref").text ?? ""
    if (!ref.startsWith("#/")) throw this.fault(`refers to ${quote(ref)}, outside the document, which is not read`)
    const steps = ref.slice(2).split("/")
    for (const base of [...this.#bases(steps[0] === "$defs"), this.root]) {
      const found = steps.reduce((place, step) => place.at(unescapeToken(decoded(step))), base)
      if (found.value !== undefined) return found
    }
    throw this.fault(`refers to ${quote(ref)}, which does not exist`)
  }

  /** A pointer begins at the nearest schema with an `$id`. One that is pasted in with its `$defs` often has none. */
  #bases(isToDefs: boolean): Array<Located> {
    const outer = this.#parent === undefined ? [] : this.#parent.#bases(isToDefs)
    return typeof this.fields.$id === "string" || (isToDefs && isObject(this.fields.$defs)) ? [this, ...outer] : outer
  }

  /** Itself, or the end of its references. */
  resolved(hops = 0): Located {
    if (!isObject(this.value) || typeof this.value.$ref !== "string") return this
    if (hops === maxHops) throw this.fault(`its references go on without end, or for over ${maxHops} steps`)
    return this.target().resolved(hops + 1)
  }
}

/** What a reference leads to. One that leads nowhere stays, and costs only the operations that use it. */
export const followed = (place: Located): Located => {
  try {
    return place.resolved()
  } catch (error) {
    if (!(error instanceof Fault) || error instanceof Excess) throw error
    return place
  }
}
