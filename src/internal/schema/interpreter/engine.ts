/**
 * Prepares raw JSON Schema as closures, so it runs where no code may be made from strings. A check stops at its first miss, and
 * its work is bounded by the size of the value. The validators on npm compare each pair of elements, and let unions double.
 */
import { escapeToken } from "effect/JsonPointer"
import { isObject, type JsonObject, own, typeOf } from "../../base/json.ts"
import { isNullable } from "../branches.ts"
import { Check, type Miss, pathOf, type Rule, TooCostly } from "../check.ts"
import { isContainer } from "../effort.ts"
import { type Dialect, dialectOf } from "./dialects.ts"
import { dynamicNameOf, References } from "./references.ts"
import { all, type Builder, keywords, pass } from "./rules.ts"

/** The types that a value has, by its `kindOf`. The last is for what JSON cannot hold. */
const kinds = [["string"], ["integer", "number"], ["number"], ["object"], ["array"], ["boolean"], ["null"], []]

const kindOf = (value: unknown): number => {
  if (typeof value === "string") return 0
  if (typeof value === "number") return Number.isInteger(value) ? 1 : Number.isFinite(value) ? 2 : 7
  if (typeof value === "object") return value === null ? 6 : Array.isArray(value) ? 4 : 3
  return typeof value === "boolean" ? 5 : 7
}

const isOfKind = (kind: ReadonlyArray<unknown>, type: unknown): boolean =>
  type === undefined || [type].flat().some((one) => kind.includes(one))

const failing = (expected: string): Rule => {
  const miss = { expected }
  return () => miss
}

/** The meta-schema does not reach what only a reference leads to, as under `components`. */
const refuseMalformed = (node: JsonObject, dialect: Dialect): void => {
  if (node.id !== undefined) throw new Error('NOT SUPPORTED: keyword "id", use "$id" for schema ID')
  if (![node.type ?? []].flat().every((type) => kinds.some((kind) => isOfKind(kind, type))))
    throw new Error(`${JSON.stringify(node.type)} is not a type of JSON Schema`)
  for (const [keyword, given] of Object.entries(node)) {
    const type = dialect.properties[keyword]?.type
    if (Object.values(keywords).some((group) => own(group, keyword)) && !isOfKind(kinds[kindOf(given)]!, type))
      throw new Error(`${keyword} must be ${String(type)}, not ${typeOf(given)}`)
  }
}

/** A node with an `unevaluated…` keyword must not see what the keywords of its parent have evaluated. */
const withOwnSeen =
  (rule: Rule): Rule =>
  (value, check, outer) => {
    const seen = new Set<string | number>()
    const missed = rule(value, check, seen)
    if (outer !== undefined) for (const key of seen) outer.add(key)
    return missed
  }

/** Gives the rule of any subschema of `root`. `wrap` is applied to each. */
const prepare = (root: JsonObject, dialect: Dialect, wrap = (rule: Rule): Rule => rule): ((node: unknown) => Rule) => {
  const references = new References(root, dialect)
  const built = new Map<JsonObject, Rule>()
  let followed = 0

  /** While a resource is being checked, its dynamic anchors hold, unless one further out has the same. */
  const entering = (node: JsonObject, rule: Rule): Rule =>
    references.dynamicAround(node).reduce<Rule>((inner, anchored) => {
      const [name, bound] = [dynamicNameOf(anchored)!, builder.of(anchored)]
      return (value, check, seen) => {
        if (check.anchors.has(name)) return inner(value, check, seen)
        check.anchors.set(name, bound)
        const missed = inner(value, check, seen)
        check.anchors.delete(name)
        return missed
      }
    }, rule)

  const build = (node: JsonObject): Rule => {
    refuseMalformed(node, dialect)
    const rulesFor = (group: keyof typeof keywords): Array<Rule> =>
      Object.entries(keywords[group]).flatMap(([keyword, make]) =>
        node[keyword] !== undefined && builder.knows(keyword)
          ? (make(node[keyword] as never, node, builder) as Rule)
          : []
      )
    const general = rulesFor("any")
    const groups = (["string", "number", "object", "array"] as const).map((type) => ({ type, rules: rulesFor(type) }))
    const wrongType = failing(`must be ${String(node.type)}`)
    const byKind = kinds.map((kind: ReadonlyArray<string>) => {
      // OpenAPI's `nullable` also overrules an `allOf` or a reference.
      if (kind.includes("null") && node.nullable === true) return isNullable(node) ? pass : all(general)
      if (!isOfKind(kind, node.type)) return wrongType
      return all([...general, ...groups.flatMap(({ type, rules }) => (kind.includes(type) ? rules : []))])
    })
    let rule: Rule = (value, check, seen) => {
      const ofKind = byKind[kindOf(value)]!
      return ofKind === pass ? undefined : ofKind(value, check, seen)
    }
    if (node.unevaluatedProperties !== undefined || node.unevaluatedItems !== undefined) rule = withOwnSeen(rule)
    return node.$id === undefined ? rule : entering(node, rule)
  }

  const builder: Builder = {
    knows: (keyword) => Object.hasOwn(dialect.properties, keyword),
    targetOf: (node) => (typeof node.$ref === "string" ? references.targetOf(node, node.$ref) : undefined),
    of: (node) => {
      if (!isObject(node)) return node === false ? failing("boolean schema is false") : pass
      if (!built.has(node)) {
        // A schema that refers to itself finds this while it is being built.
        let rule = pass
        built.set(node, (value, check, seen) => rule(value, check, seen))
        built.set(node, (rule = wrap(build(node))))
      }
      return built.get(node)!
    },
    follow: (node, reference, isDynamic) => {
      const id = followed++
      const target = references.targetOf(node, reference)
      if (!isObject(target)) return builder.of(target)
      const rule = entering(target, builder.of(target))
      const name = dynamicNameOf(target)
      const yields = isDynamic && name !== undefined && reference.endsWith(name)
      return (value, check, seen) => {
        if (isContainer(value)) check.visit(id, value)
        return ((yields && check.anchors.get(name)) || rule)(value, check, seen)
      }
    }
  }
  return (node) => entering(root, builder.of(node))
}

/** The first miss, if there is one. */
export type Verdict = Miss | "too costly" | undefined

const verdictOf = (rule: Rule, value: unknown): Verdict => {
  try {
    return rule(value, new Check())
  } catch (error) {
    if (error instanceof TooCostly) return "too costly"
    throw error
  }
}

const metaRules = new Map<Dialect, Rule>()

/** Turns a schema into its check, and throws if the schema is not valid. */
export const validatorOf = (schema: JsonObject): ((value: unknown) => Verdict) => {
  const dialect = dialectOf(schema)
  if (!metaRules.has(dialect)) metaRules.set(dialect, prepare(dialect, dialect)(dialect))
  const fault = verdictOf(metaRules.get(dialect)!, schema)
  if (typeof fault === "object") {
    const pointer = pathOf(fault).map((key) => `/${escapeToken(String(key))}`)
    throw new Error(`schema${pointer.join("")} ${fault.expected}`)
  }
  const rule = prepare(schema, dialect)(schema)
  return (value) => verdictOf(rule, value)
}

/** An object is checked again with each default of each level above it, so its outcome is kept for as long as it lives. */
const remembering = (rule: Rule): Rule => {
  const outcomes = new WeakMap<object, Miss | undefined>()
  return (value, check, seen) => {
    if (!isContainer(value) || seen !== undefined) return rule(value, check, seen)
    if (!outcomes.has(value)) outcomes.set(value, rule(value, check))
    return outcomes.get(value)
  }
}

/** Tells whether a value passes any one subschema of a valid schema. The value must not be changed between two checks. */
export const partsValidatorOf = (schema: JsonObject): ((node: unknown, value: unknown) => boolean) => {
  const ruleOf = prepare(schema, dialectOf(schema), remembering)
  return (node, value) => verdictOf(ruleOf(node), value) === undefined
}
