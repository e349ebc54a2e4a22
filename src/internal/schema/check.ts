/** One check of a value against raw JSON Schema, whether by ajv's code or by the interpreter. */
import type { Ajv, ErrorObject } from "ajv"
import type { Ajv2019 } from "ajv/dist/2019.js"
import type { Ajv2020 } from "ajv/dist/2020.js"
import { remainder } from "effect/Number"
import type { JsonObject } from "../base/json.ts"
import { Budget, isContainer, weigh } from "./effort.ts"

/** Where and how a value fails validation, in ajv's words. */
export type Miss = Pick<ErrorObject, "instancePath" | "params" | "message">

/** The outcome of a check: that it passed, that it was given up, or its first error. */
export type Verdict = "valid" | "too costly" | Miss | undefined

/** Turns a schema into its check, and throws if the schema is not valid. */
export type Engine = (
  schema: JsonObject,
  Compiler: typeof Ajv | typeof Ajv2019 | typeof Ajv2020
) => (value: unknown) => Verdict

/** ajv only divides in binary, where 19.99 is no multiple of 0.01. */
export const isMultiple = (step: number, value: number): boolean =>
  (Number.isSafeInteger(value / step) && value / step !== 0) || remainder(value, step) === 0

/** How often one reference may be followed for one object, before that draws on the budget. */
const freeVisits = 128

/** Thrown out of a check that has been given up. */
export class TooCostly extends Error {}

/** What is known during one check. */
export class Check {
  readonly #budget = new Budget()
  readonly #visits: Array<Map<object, number>> = []
  readonly #names = new Map<object, string>()
  readonly #namesOfContents = new Map<string, string>()

  visit(reference: number, value: object): void {
    const visits = (this.#visits[reference] ??= new Map())
    const count = (visits.get(value) ?? 0) + 1
    visits.set(value, count)
    if (count > freeVisits && !this.#budget.spend(weigh(value))) throw new TooCostly()
  }

  /** A text that only equal values share. An object's is short and made once, so the levels above do not read it again. */
  nameOf(value: unknown): string {
    if (!isContainer(value)) return typeof value === "string" ? JSON.stringify(value) : String(value)
    let name = this.#names.get(value)
    if (name !== undefined) return name
    const contents = Array.isArray(value)
      ? `[${value.map((element) => this.nameOf(element)).join()}`
      : `{${Object.entries(value)
          .map(([key, member]) => JSON.stringify(key) + this.nameOf(member))
          .sort()
          .join()}`
    name = this.#namesOfContents.get(contents) ?? `#${this.#namesOfContents.size}`
    this.#namesOfContents.set(contents, name)
    this.#names.set(value, name)
    return name
  }

  /** Whether no two elements are equal, without comparing each pair. */
  areDistinct(list: ReadonlyArray<unknown>): boolean {
    return new Set(list.some(isContainer) ? list.map((element) => this.nameOf(element)) : list).size === list.length
  }
}
