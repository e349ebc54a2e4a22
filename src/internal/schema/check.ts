/** One check of a value against raw JSON Schema. */
import { Budget, isContainer, weigh } from "./effort.ts"

export type Key = string | number

/** How a value fails, and where: under `key`, and from there as `below` has it. A branch that fails builds no path. */
export interface Miss {
  readonly expected: string
  readonly key?: Key
  readonly below?: Miss
}

export const pathOf = (miss: Miss): Array<Key> => {
  const path: Array<Key> = []
  for (let step: Miss | undefined = miss; step?.key !== undefined; step = step.below) path.push(step.key)
  return path
}

/** `seen` gathers the keys that have been evaluated, where an `unevaluated…` keyword needs to know. */
export type Rule<A = unknown> = (value: A, check: Check, seen?: Set<Key>) => Miss | undefined

/** How often one reference may be followed for one object, before that draws on the budget. */
const freeVisits = 128

/** Thrown out of a check that has been given up. */
export class TooCostly extends Error {}

/** What is known during one check. Most need none of its maps, which are made on first use. */
export class Check {
  readonly #budget = new Budget()
  readonly #visits: Array<Map<object, number>> = []
  #names: Map<object | string, string> | undefined
  #anchors: Map<string, Rule> | undefined

  /** What each dynamic anchor stands for at this point. */
  get anchors(): Map<string, Rule> {
    return (this.#anchors ??= new Map())
  }

  visit(reference: number, value: object): void {
    const visits = (this.#visits[reference] ??= new Map())
    const count = (visits.get(value) ?? 0) + 1
    visits.set(value, count)
    if (count > freeVisits && !this.#budget.spend(weigh(value))) throw new TooCostly()
  }

  /** A text that only equal values share. An object's is short and made once, so the levels above do not read it again. */
  nameOf(value: unknown): string {
    if (!isContainer(value)) return typeof value === "string" ? JSON.stringify(value) : String(value)
    const names = (this.#names ??= new Map<object | string, string>())
    let name = names.get(value)
    if (name !== undefined) return name
    const contents = Array.isArray(value)
      ? `[${value.map((element) => this.nameOf(element)).join()}`
      : `{${Object.entries(value)
          .map(([key, member]) => JSON.stringify(key) + this.nameOf(member))
          .sort()
          .join()}`
    name = names.get(contents) ?? `#${names.size}`
    names.set(contents, name).set(value, name)
    return name
  }

  /** Whether no two elements are equal, without comparing each pair. */
  areDistinct(list: ReadonlyArray<unknown>): boolean {
    return new Set(list.some(isContainer) ? list.map((element) => this.nameOf(element)) : list).size === list.length
  }
}
