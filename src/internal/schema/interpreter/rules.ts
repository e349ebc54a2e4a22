/** What each keyword of JSON Schema asks of a value. A rule stops at its first miss. */
import { escapeToken } from "effect/JsonPointer"
import { isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { tagsFirst } from "../branches.ts"
import { type Check, isMultiple, type Miss } from "../check.ts"
import { isContainer } from "../effort.ts"
import { regExpOf } from "../patterns.ts"

type Key = string | number

/** `seen` gathers the keys that have been evaluated, where an `unevaluated…` keyword needs to know. */
export type Rule<A = unknown> = (value: A, check: Check, seen?: Set<Key>) => Miss | undefined

export interface Builder {
  /** Whether the dialect has a keyword. */
  knows(keyword: string): boolean
  of(schema: unknown): Rule
  follow(node: JsonObject, keyword: string): Rule
}

/** Makes the rule of a keyword whose value is `given`, for values of the type `A`. */
type Keyword<A> = (given: never, node: JsonObject, build: Builder) => Rule<A> | undefined
type List = ReadonlyArray<unknown>

export const miss = (message: string, params: Miss["params"] = {}): Miss => ({ instancePath: "", message, params })

export const isOfType = (value: unknown, type: string): boolean => {
  if (type === "object") return isObject(value)
  if (type === "array") return Array.isArray(value)
  if (type === "number") return Number.isFinite(value)
  if (type === "integer") return Number.isInteger(value)
  return type === "null" ? value === null : typeof value === type
}

const firstMiss = <A>(each: Iterable<A>, test: (one: A) => Miss | undefined): Miss | undefined => {
  for (const one of each) {
    const missed = test(one)
    if (missed !== undefined) return missed
  }
  return undefined
}

export const all = <A>(rules: ReadonlyArray<Rule<A>>): Rule<A> =>
  rules.length === 1 ? rules[0]! : (value, check, seen) => firstMiss(rules, (rule) => rule(value, check, seen))

const must =
  <A>(holds: (value: A, check: Check) => boolean, message: string, params?: Miss["params"]): Rule<A> =>
  (value, check) =>
    holds(value, check) ? undefined : miss(message, params)

/** A rule that may fail without failing its schema. What it has evaluated counts only if it passes. */
const attempt = (rule: Rule, value: unknown, check: Check, seen?: Set<Key>): Miss | undefined => {
  if (seen === undefined) return rule(value, check)
  const own = new Set<Key>()
  const missed = rule(value, check, own)
  if (missed === undefined) for (const key of own) seen.add(key)
  return missed
}

/** Applies a rule to the members that `keysOf` picks. A message shows only a key's start. */
const members =
  <A extends object>(rule: Rule, keysOf: (value: A, seen?: Set<Key>) => Iterable<Key>): Rule<A> =>
  (value, check, seen) =>
    firstMiss(keysOf(value, seen), (key) => {
      seen?.add(key)
      const missed = rule((value as Record<Key, unknown>)[key], check)
      if (missed === undefined) return undefined
      const step = escapeToken(String(key).slice(0, 65))
      return { ...missed, instancePath: `/${step}${missed.instancePath}` }
    })

const equals = (wanted: unknown, value: unknown, check: Check): boolean =>
  wanted === value || (isContainer(wanted) && isContainer(value) && check.nameOf(wanted) === check.nameOf(value))

const ofAny: Record<string, Keyword<unknown>> = {
  $ref: (_, node, build) => build.follow(node, "$ref"),
  $dynamicRef: (_, node, build) => build.follow(node, "$dynamicRef"),
  $recursiveRef: (_, node, build) => build.follow(node, "$recursiveRef"),
  id: () => {
    throw new Error('NOT SUPPORTED: keyword "id", use "$id" for schema ID')
  },
  const: (wanted: unknown) => must((value, check) => equals(wanted, value, check), "must be equal to constant"),
  enum: (allowedValues: List) =>
    must(
      (value, check) => allowedValues.some((wanted) => equals(wanted, value, check)),
      "must be equal to one of the allowed values",
      { allowedValues }
    ),
  not: (schema, _, build) => {
    const rule = build.of(schema)
    return must((value, check) => rule(value, check) !== undefined, "must NOT be valid")
  },
  anyOf: (schemas: List, _, build) => {
    const rules = schemas.map((schema) => build.of(schema))
    return (value, check, seen) => {
      let first: Miss | undefined
      let passed = false
      for (const rule of rules) {
        const missed = attempt(rule, value, check, seen)
        first ??= missed
        passed ||= missed === undefined
        if (passed && seen === undefined) break
      }
      return passed ? undefined : first
    }
  },
  oneOf: (schemas: List, _, build) => {
    const rules = schemas.map((schema) => build.of(schema))
    return (value, check, seen) => {
      let first: Miss | undefined
      let passes = 0
      for (const rule of rules) {
        const missed = attempt(rule, value, check, seen)
        first ??= missed
        if (missed === undefined && ++passes > 1) break
      }
      return passes === 1 ? undefined : (first ?? miss("must match exactly one schema in oneOf"))
    }
  },
  allOf: (schemas: List, _, build) => all(schemas.map((schema) => build.of(schema))),
  if: (schema, node, build) => {
    const [condition, met, unmet] = [build.of(schema), build.of(node.then), build.of(node.else)]
    return (value, check, seen) => (attempt(condition, value, check, seen) ? unmet : met)(value, check, seen)
  }
}

const ofNumbers: Record<string, Keyword<number>> = {
  maximum: (limit: number) => must((value) => value <= limit, `must be <= ${limit}`),
  minimum: (limit: number) => must((value) => value >= limit, `must be >= ${limit}`),
  exclusiveMaximum: (limit: number) => must((value) => value < limit, `must be < ${limit}`),
  exclusiveMinimum: (limit: number) => must((value) => value > limit, `must be > ${limit}`),
  multipleOf: (step: number) => must((value) => isMultiple(step, value), `must be multiple of ${step}`)
}

const atMost =
  <A>(sizeOf: (value: A) => number, unit: string) =>
  (limit: number): Rule<A> =>
    must((value) => sizeOf(value) <= limit, `must NOT have more than ${limit} ${unit}`)

const atLeast =
  <A>(sizeOf: (value: A) => number, unit: string) =>
  (limit: number): Rule<A> =>
    must((value) => sizeOf(value) >= limit, `must NOT have fewer than ${limit} ${unit}`)

const characters = (text: string): number => text.replace(/[\u{10000}-\u{10ffff}]/gu, " ").length

const ofStrings: Record<string, Keyword<string>> = {
  maxLength: atMost(characters, "characters"),
  minLength: atLeast(characters, "characters"),
  pattern: (pattern: string) => {
    const expression = regExpOf(pattern)
    return must((value) => expression.test(value), `must match pattern "${pattern}"`)
  }
}

const maxItems = atMost((list: List) => list.length, "items")

const tuple = (schemas: List, build: Builder): Rule<List> =>
  all(schemas.map((schema, at) => members<List>(build.of(schema), (list) => (at < list.length ? [at] : []))))

/** The elements that follow those of the tuple `head`, if there is one. */
const rest = (schema: unknown, head: unknown, build: Builder): Rule<List> => {
  if (!Array.isArray(head)) return members(build.of(schema), (list) => list.keys())
  if (schema === false) return maxItems(head.length)
  return members(build.of(schema), (list) => [...list.keys()].slice(head.length))
}

const ofArrays: Record<string, Keyword<List>> = {
  maxItems,
  minItems: atLeast((list) => list.length, "items"),
  prefixItems: (schemas: List, _, build) => tuple(schemas, build),
  additionalItems: (schema, { items }, build) => (Array.isArray(items) ? rest(schema, items, build) : undefined),
  items: (schema: unknown, { prefixItems }, build) =>
    Array.isArray(schema) ? tuple(schema, build) : rest(schema, build.knows("prefixItems") && prefixItems, build),
  contains: (schema, node, build) => {
    const rule = build.of(schema)
    const { minContains: min = 1, maxContains: max } = (build.knows("minContains") ? node : {}) as Record<
      string,
      number
    >
    const message = `must contain at least ${min}${max === undefined ? "" : ` and no more than ${max}`} valid item(s)`
    return (list, check, seen) => {
      const count = list.filter((element) => rule(element, check) === undefined).length
      // To ajv, `contains` has evaluated every element.
      if (seen !== undefined) for (const at of list.keys()) seen.add(at)
      return count >= min && count <= (max ?? count) ? undefined : miss(message)
    }
  },
  uniqueItems: (wanted: boolean) =>
    must((list, check) => !wanted || check.areDistinct(list), "must NOT have duplicate items"),
  unevaluatedItems: (schema: unknown, _, build) =>
    schema === false
      ? (list, check, seen) => maxItems(seen?.size ?? 0)(list, check)
      : members(build.of(schema), (list, seen) => [...list.keys()].filter((at) => !seen?.has(at)))
}

const has = (object: JsonObject, key: string): boolean => Object.hasOwn(object, key) && object[key] !== undefined

const required = (keys: ReadonlyArray<string>): Rule<JsonObject> =>
  all(
    keys.map((key) =>
      must((object) => has(object, key), `must have required property '${key}'`, { missingProperty: key })
    )
  )

const dependencies = (byKey: JsonObject, _: JsonObject, build: Builder): Rule<JsonObject> =>
  all(
    Object.entries(byKey).map(([key, needed]): Rule<JsonObject> => {
      const rule = Array.isArray(needed) ? required(needed) : build.of(needed)
      return (object, check, seen) => (has(object, key) ? rule(object, check, seen) : undefined)
    })
  )

/** The keys that other keywords have left over. */
const others = (
  schema: unknown,
  build: Builder,
  isTaken: (key: string, seen?: Set<Key>) => boolean
): Rule<JsonObject> => {
  const keysOf = (object: JsonObject, seen?: Set<Key>): Array<string> =>
    Object.keys(object).filter((key) => !isTaken(key, seen))
  if (schema !== false) return members(build.of(schema), keysOf)
  return (object, _, seen) =>
    firstMiss(keysOf(object, seen), (key) => miss("must NOT have additional properties", { additionalProperty: key }))
}

const ofObjects: Record<string, Keyword<JsonObject>> = {
  maxProperties: atMost((object) => Object.keys(object).length, "properties"),
  minProperties: atLeast((object) => Object.keys(object).length, "properties"),
  required,
  propertyNames: (schema, _, build) => {
    const rule = build.of(schema)
    return (object, check) => firstMiss(Object.keys(object), (key) => rule(key, check))
  },
  additionalProperties: (schema, { properties, patternProperties }, build) => {
    const named = new Set(Object.keys(objectOrEmpty(properties)))
    const patterns = Object.keys(objectOrEmpty(patternProperties)).map(regExpOf)
    return others(schema, build, (key) => named.has(key) || patterns.some((pattern) => pattern.test(key)))
  },
  dependencies,
  dependentRequired: dependencies,
  dependentSchemas: dependencies,
  properties: (byKey: JsonObject, _, build) =>
    all(
      tagsFirst(byKey).map(([key, schema]) =>
        members<JsonObject>(build.of(schema), (object) => (has(object, key) ? [key] : []))
      )
    ),
  patternProperties: (byPattern: JsonObject, _, build) =>
    all(
      Object.entries(byPattern).map(([pattern, schema]) => {
        const expression = regExpOf(pattern)
        return members<JsonObject>(build.of(schema), (object) =>
          Object.keys(object).filter((key) => expression.test(key))
        )
      })
    ),
  unevaluatedProperties: (schema, _, build) => others(schema, build, (key, seen) => seen?.has(key) === true)
}

const keywords: Record<string, Keyword<never>> = { ...ofAny, ...ofNumbers, ...ofStrings, ...ofArrays, ...ofObjects }

/** The rule of one keyword of a node, if it asks anything. It must be given only values of the keyword's type. */
export const ruleFor = (keyword: string, node: JsonObject, build: Builder): Rule | undefined =>
  keywords[keyword]?.(node[keyword] as never, node, build) as Rule | undefined
