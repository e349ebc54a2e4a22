/**
 * Keeps the work of a recursive valibot schema in proportion to its input. valibot parses a child again for each branch of a
 * union, so the schema's `lazy` parts are made to remember their outcomes. Outside our checks, they behave as before.
 */
import type { JsonObject } from "../base/json.ts"
import { isContainer } from "./effort.ts"

interface Dataset {
  readonly value: unknown
  readonly issues?: ReadonlyArray<{ readonly path?: ReadonlyArray<unknown> }>
}

interface Lazy {
  readonly type: string
  readonly async: boolean
  "~run": (this: Lazy, dataset: Dataset, config: unknown) => Dataset
}

/** Each level above an issue adds to its path, and only the first is reported. */
const maxIssues = 16

const wrapped = new WeakSet<Lazy>()

/** The outcomes in the check that is running. It is synchronous, and valibot takes no options that could carry them. */
let current: Map<Lazy, Map<object, Dataset>> | undefined

/** valibot changes a dataset, and the paths of its issues, on their way up. */
const copyOf = (dataset: Dataset): Dataset => {
  const issues = dataset.issues
    ?.slice(0, maxIssues)
    .map((issue) => ({ ...issue, ...(issue.path && { path: [...issue.path] }) }))
  return { ...dataset, ...(issues && { issues }) }
}

/** A hook for `overrideSchema`, which is the only way to the parts of a schema that `toStandardJsonSchema` has wrapped. */
export const memoiseLazy = ({ valibotSchema }: JsonObject): undefined => {
  const lazy = valibotSchema as Lazy
  if (lazy.type !== "lazy" || lazy.async || wrapped.has(lazy) || Object.isFrozen(lazy)) return
  wrapped.add(lazy)
  const run = lazy["~run"]
  lazy["~run"] = function (dataset, config) {
    const { value } = dataset
    if (current === undefined || !isContainer(value)) return run.call(this, dataset, config)
    let outcomes = current.get(this)
    if (outcomes === undefined) current.set(this, (outcomes = new Map<object, Dataset>()))
    const outcome = outcomes.get(value) ?? copyOf(run.call(this, dataset, config))
    outcomes.set(value, outcome)
    return copyOf(outcome)
  }
}

/** Runs one check, in which the `lazy` parts remember. */
export const remembering = <A>(check: () => A): A => {
  const outer = current
  current = new Map()
  try {
    return check()
  } finally {
    current = outer
  }
}
