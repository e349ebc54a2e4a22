/** What each keyword of JSON Schema asks of a value. A rule stops at its first miss. */
import { remainder } from "effect/Number"
import { isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { selector, type Tag, tagsFirst, tagsOf } from "../branches.ts"
import type { Check, Key, Miss, Rule } from "../check.ts"
import { isContainer } from "../effort.ts"
import { regExpOf } from "../patterns.ts"

export interface Builder {
  /** Whether the dialect has a keyword. */
  knows(keyword: string): boolean
  /** What the `$ref` of a node leads to, if it has one. */
  targetOf(node: JsonObject): unknown
  of(schema: unknown): Rule
  follow(node: JsonObject, reference: string, isDynamic: boolean): Rule
}

/** For each keyword, in the order of checking: how its rule is made from its value, for values of the type `A`. */
type Keywords<A> = Readonly<Record<string, (given: never, node: JsonObject, build: Builder) => Rule<A>>>
type List = ReadonlyArray<unknown>

export const pass: Rule = () => undefined

export const all = <A>(rules: ReadonlyArray<Rule<A>>): Rule<A> => {
  if (rules.length < 2) return rules[0] ?? pass
  return (value, check, seen) => {
    for (let at = 0; at < rules.length; at++) {
      const missed = rules[at]!(value, check, seen)
      if (missed !== undefined) return missed
    }
    return undefined
  }
}

const must = <A>(holds: (value: A, check: Check) => boolean, expected: string): Rule<A> => {
  const miss = { expected }
  return (value, check) => (holds(value, check) ? undefined : miss)
}

const under = (key: Key, below: Miss): Miss => ({ expected: below.expected, key, below })

/** A rule that may fail without failing its schema. What it has evaluated counts only if it passes. */
const attempt = (rule: Rule, value: unknown, check: Check, seen?: Set<Key>): Miss | undefined => {
  if (seen === undefined) return rule(value, check)
  const own = new Set<Key>()
  const missed = rule(value, check, own)
  if (missed === undefined) for (const key of own) seen.add(key)
  return missed
}

const isAmong = (allowed: List): ((value: unknown, check: Check) => boolean) => {
  const [plain, containers] = [new Set(allowed), allowed.filter(isContainer)]
  return (value, check) =>
    plain.has(value) || (isContainer(value) && containers.some((one) => check.nameOf(one) === check.nameOf(value)))
}

/** Up to this many branches, it is quicker to let each fail on its tag. */
const fewBranches = 4

/** The branches of a union that a value's tags do not rule out. The first always stays, since its miss is the one reported. */
const branchesFor = (schemas: List, build: Builder): ((value: unknown) => ReadonlyArray<Rule>) => {
  const rules = schemas.map((schema) => build.of(schema))
  if (rules.length <= fewBranches) return () => rules
  const sureTagsOf = (branch: JsonObject): Array<Tag> =>
    tagsOf(branch).filter(
      ({ key, value }) => !isContainer(value) && !objectOrEmpty(objectOrEmpty(branch.properties)[key]).nullable
    )
  const select = selector(rules, (_, at) => {
    const branch = objectOrEmpty(schemas[at])
    return at === 0 ? [] : [branch, objectOrEmpty(build.targetOf(branch))].flatMap(sureTagsOf)
  })
  return (value) => (isObject(value) ? select(value) : rules)
}

const ofAny: Keywords<unknown> = {
  $dynamicRef: (reference: string, node, build) => build.follow(node, reference, true),
  $recursiveRef: (reference: string, node, build) => build.follow(node, reference, true),
  $ref: (reference: string, node, build) => build.follow(node, reference, false),
  const: (wanted: unknown) => must(isAmong([wanted]), "must be equal to constant"),
  enum: (allowed: List) =>
    must(isAmong(allowed), `must be equal to one of the allowed values: ${JSON.stringify(allowed)}`),
  not: (schema, _, build) => {
    const rule = build.of(schema)
    return must((value, check) => rule(value, check) !== undefined, "must NOT be valid")
  },
  anyOf: (schemas: List, _, build) => {
    const branches = branchesFor(schemas, build)
    return (value, check, seen) => {
      let first: Miss | undefined
      let passed = false
      for (const rule of branches(value)) {
        const missed = attempt(rule, value, check, seen)
        first ??= missed
        passed ||= missed === undefined
        if (passed && seen === undefined) break
      }
      return passed ? undefined : first
    }
  },
  oneOf: (schemas: List, _, build) => {
    const branches = branchesFor(schemas, build)
    return (value, check, seen) => {
      let first: Miss | undefined
      let passes = 0
      for (const rule of branches(value)) {
        const missed = attempt(rule, value, check, seen)
        first ??= missed
        if (missed === undefined && ++passes > 1) return { expected: "must match exactly one schema in oneOf" }
      }
      return passes === 1 ? undefined : first
    }
  },
  allOf: (schemas: List, _, build) => all(schemas.map((schema) => build.of(schema))),
  if: (schema, node, build) => {
    const [condition, met, unmet] = [build.of(schema), build.of(node.then), build.of(node.else)]
    return (value, check, seen) => (attempt(condition, value, check, seen) ? unmet : met)(value, check, seen)
  }
}

/** Divided in binary, 19.99 would be no multiple of 0.01. */
const isMultiple = (step: number, value: number): boolean =>
  (Number.isSafeInteger(value / step) && value / step !== 0) || remainder(value, step) === 0

const ofNumbers: Keywords<number> = {
  maximum: (limit: number) => must((value) => value <= limit, `must be <= ${limit}`),
  minimum: (limit: number) => must((value) => value >= limit, `must be >= ${limit}`),
  exclusiveMaximum: (limit: number) => must((value) => value < limit, `must be < ${limit}`),
  exclusiveMinimum: (limit: number) => must((value) => value > limit, `must be > ${limit}`),
  multipleOf: (step: number) => must((value) => isMultiple(step, value), `must be multiple of ${step}`)
}

const tooMany = (limit: number, unit: string): string => `must NOT have more than ${limit} ${unit}`
const tooFew = (limit: number, unit: string): string => `must NOT have fewer than ${limit} ${unit}`

const characters = (text: string): number => text.replace(/[\u{10000}-\u{10ffff}]/gu, " ").length

// A character is one UTF-16 unit or two, so few texts need counting.
const ofStrings: Keywords<string> = {
  maxLength: (limit: number) =>
    must((text) => text.length <= limit || characters(text) <= limit, tooMany(limit, "characters")),
  minLength: (limit: number) =>
    must((text) => text.length >= 2 * limit || characters(text) >= limit, tooFew(limit, "characters")),
  pattern: (pattern: string) => {
    const expression = regExpOf(pattern)
    return must((text) => expression.test(text), `must match pattern "${pattern}"`)
  }
}

const maxItems = (limit: number): Rule<List> => must((list) => list.length <= limit, tooMany(limit, "items"))

/** Applies a rule to the elements from `start` up to `end`. */
const elements =
  (rule: Rule, start: number, end = Infinity): Rule<List> =>
  (list, check, seen) => {
    for (let at = start; at < list.length && at < end; at++) {
      seen?.add(at)
      const missed = rule(list[at], check)
      if (missed !== undefined) return under(at, missed)
    }
    return undefined
  }

const tuple = (schemas: List, build: Builder): Rule<List> =>
  all(schemas.map((schema, at) => elements(build.of(schema), at, at + 1)))

/** The elements that follow those of the tuple `head`, if there is one. */
const rest = (schema: unknown, head: unknown, build: Builder): Rule<List> => {
  if (!Array.isArray(head)) return elements(build.of(schema), 0)
  return schema === false ? maxItems(head.length) : elements(build.of(schema), head.length)
}

const ofArrays: Keywords<List> = {
  maxItems,
  minItems: (limit: number) => must((list) => list.length >= limit, tooFew(limit, "items")),
  prefixItems: (schemas: List, _, build) => tuple(schemas, build),
  additionalItems: (schema, { items }, build) => (Array.isArray(items) ? rest(schema, items, build) : pass),
  items: (schema: unknown, { prefixItems }, build) =>
    Array.isArray(schema) ? tuple(schema, build) : rest(schema, build.knows("prefixItems") && prefixItems, build),
  contains: (schema, node, build) => {
    const rule = build.of(schema)
    const bounds: { minContains?: number; maxContains?: number } = build.knows("minContains") ? node : {}
    const { minContains: min = 1, maxContains: max } = bounds
    const expected = `must contain at least ${min}${max === undefined ? "" : ` and no more than ${max}`} valid item(s)`
    return (list, check, seen) => {
      let count = 0
      for (let at = 0; at < list.length; at++) {
        if (rule(list[at], check) !== undefined) continue
        seen?.add(at)
        count++
      }
      return count >= min && count <= (max ?? count) ? undefined : { expected }
    }
  },
  uniqueItems: (wanted: boolean) =>
    wanted ? must((list, check) => check.areDistinct(list), "must NOT have duplicate items") : pass,
  unevaluatedItems: (schema: unknown, _, build) => {
    const rule = build.of(schema)
    return (list, check, seen) => {
      for (let at = 0; at < list.length; at++) {
        const missed = seen?.has(at) ? undefined : rule(list[at], check)
        if (missed !== undefined) return schema === false ? { expected: tooMany(at, "items") } : under(at, missed)
        seen?.add(at)
      }
      return undefined
    }
  }
}

const required =
  (keys: ReadonlyArray<string>): Rule<JsonObject> =>
  (object) => {
    for (let at = 0; at < keys.length; at++) if (!Object.hasOwn(object, keys[at]!)) return missing(keys, at, object)
    return undefined
  }

/** The others are looked for only if the miss is reported, so that a model can mend them all in one try. */
const missing = (keys: ReadonlyArray<string>, at: number, object: JsonObject): Miss => ({
  key: keys[at]!,
  get expected() {
    const others = keys.slice(at + 1).filter((key) => !Object.hasOwn(object, key))
    return others.length === 0 ? "Missing key" : `Missing key. Also missing: ${others.join(", ")}`
  }
})

const dependencies = (byKey: JsonObject, _: JsonObject, build: Builder): Rule<JsonObject> =>
  all(
    Object.entries(byKey).map(([key, needed]): Rule<JsonObject> => {
      const rule = Array.isArray(needed) ? required(needed) : build.of(needed)
      return (object, check, seen) => (Object.hasOwn(object, key) ? rule(object, check, seen) : undefined)
    })
  )

/** Applies a rule to the members whose keys are picked. */
const members =
  (rule: Rule, picks: (key: string, seen?: Set<Key>) => boolean): Rule<JsonObject> =>
  (object, check, seen) => {
    for (const key of Object.keys(object)) {
      if (!picks(key, seen)) continue
      seen?.add(key)
      const missed = rule(object[key], check)
      if (missed !== undefined) return under(key, missed)
    }
    return undefined
  }

/** The rule for a key that other keywords have left over. */
const forOthers = (schema: unknown, build: Builder): Rule =>
  schema === false ? () => ({ expected: "Unexpected key" }) : build.of(schema)

const ofObjects: Keywords<JsonObject> = {
  maxProperties: (limit: number) => must((object) => Object.keys(object).length <= limit, tooMany(limit, "properties")),
  minProperties: (limit: number) => must((object) => Object.keys(object).length >= limit, tooFew(limit, "properties")),
  required,
  propertyNames: (schema, _, build) => {
    const rule = build.of(schema)
    return (object, check) => {
      for (const key of Object.keys(object)) {
        const missed = rule(key, check)
        if (missed !== undefined) return missed
      }
      return undefined
    }
  },
  additionalProperties: (schema, { properties, patternProperties }, build) => {
    const named = new Set(Object.keys(objectOrEmpty(properties)))
    const patterns = Object.keys(objectOrEmpty(patternProperties)).map(regExpOf)
    return members(forOthers(schema, build), (key) => !named.has(key) && !patterns.some((one) => one.test(key)))
  },
  dependencies,
  properties: (byKey: JsonObject, _, build) => {
    const fields = tagsFirst(byKey).map(([key, schema]) => ({ key, rule: build.of(schema) }))
    return (object, check, seen) => {
      for (let at = 0; at < fields.length; at++) {
        const { key, rule } = fields[at]!
        if (!Object.hasOwn(object, key)) continue
        seen?.add(key)
        const missed = rule(object[key], check)
        if (missed !== undefined) return under(key, missed)
      }
      return undefined
    }
  },
  patternProperties: (byPattern: JsonObject, _, build) =>
    all(
      Object.entries(byPattern).map(([pattern, schema]) => {
        const expression = regExpOf(pattern)
        return members(build.of(schema), (key) => expression.test(key))
      })
    ),
  dependentRequired: dependencies,
  dependentSchemas: dependencies,
  unevaluatedProperties: (schema, _, build) => members(forOthers(schema, build), (key, seen) => !seen?.has(key))
}

/** The keywords, by the type of value that their rules must be given. */
export const keywords: Readonly<Record<"any" | "string" | "number" | "object" | "array", Keywords<never>>> = {
  any: ofAny,
  string: ofStrings,
  number: ofNumbers,
  object: ofObjects,
  array: ofArrays
}
