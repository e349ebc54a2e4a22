/**
 * Raw JSON Schema where no code may be made from strings. It gives ajv's verdicts in ajv's words, within the same bound on
 * work. The interpreters on npm collect every error and compare each pair of elements, which a client could exploit.
 */
import type { Ajv } from "ajv"
import { isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { Check, type Engine, TooCostly, type Verdict } from "../check.ts"
import { isContainer } from "../effort.ts"
import { nodesOf, spellNullable, spellNullableIn } from "../nullable.ts"
import { References } from "./references.ts"
import { all, type Builder, isOfType, miss, type Rule, ruleFor } from "./rules.ts"

/** The keywords of a dialect in the order that ajv checks them, grouped by the type that they apply to. */
type Groups = Ajv["RULES"]["rules"]

/** `ajv.ts` replaces these two keywords, after which ajv checks them last. The interpreter must report the same first error. */
const isLate = (keyword: string): number => Number(keyword === "multipleOf" || keyword === "uniqueItems")

const builderFor = (groups: Groups, references: References, wrap = (rule: Rule): Rule => rule): Builder => {
  const known = new Set(groups.flatMap(({ rules }) => rules.map(({ keyword }) => keyword)))
  const built = new Map<JsonObject, Rule>()
  let followed = 0

  const build = (node: JsonObject): Rule => {
    const types = [node.type ?? [], node.nullable === true ? "null" : []].flat() as Array<string>
    const message = `must be ${String(node.type)}`
    const ofType: Rule = (value) => (types.some((type) => isOfType(value, type)) ? undefined : miss(message))
    const steps: Array<Rule> = []
    for (const { type, rules } of groups) {
      const keywords = rules.map(({ keyword }) => keyword).filter((keyword) => node[keyword] !== undefined)
      if (keywords.length === 0) continue
      keywords.sort((a, b) => isLate(a) - isLate(b))
      const rule = all(keywords.flatMap((keyword) => ruleFor(keyword, node, builder) ?? []))
      if (types.length === 1 && types[0] === type) steps.push(ofType)
      steps.push(type ? (value, check, seen) => (isOfType(value, type) ? rule(value, check, seen) : undefined) : rule)
    }
    const rule = all(types.length === 0 || steps.includes(ofType) ? steps : [ofType, ...steps])
    if (node.unevaluatedProperties === undefined && node.unevaluatedItems === undefined) return rule
    return (value, check, outer) => {
      const seen = new Set<string | number>()
      const missed = rule(value, check, seen)
      if (outer !== undefined) for (const key of seen) outer.add(key)
      return missed
    }
  }

  const builder: Builder = {
    knows: (keyword) => known.has(keyword),
    of: (node) => {
      if (!isObject(node)) return node === false ? () => miss("boolean schema is false") : () => undefined
      if (!built.has(node)) {
        // A schema that refers to itself finds this while it is being built.
        built.set(node, (value, check, seen) => built.get(node)!(value, check, seen))
        built.set(node, wrap(build(node)))
      }
      return built.get(node)!
    },
    follow: (node, keyword) => {
      const reference = followed++
      const rule = builder.of(references.targetOf(node, keyword))
      return (value, check, seen) => {
        if (isContainer(value)) check.visit(reference, value)
        return rule(value, check, seen)
      }
    }
  }
  return builder
}

const verdictOf = (rule: Rule, value: unknown, check: Check): Verdict => {
  try {
    return rule(value, check) ?? "valid"
  } catch (error) {
    if (error instanceof TooCostly) return "too costly"
    throw error
  }
}

const interpret = (root: JsonObject, groups: Groups, references: References): ((value: unknown) => Verdict) => {
  const rule = builderFor(groups, references).of(root)
  return (value) => verdictOf(rule, value, new Check())
}

interface Dialect {
  readonly groups: Groups
  readonly metaSchemas: ReadonlyArray<JsonObject>
  readonly checkSchema: (schema: unknown) => Verdict
}

const dialects = new Map<unknown, Dialect>()

/** ajv holds a dialect's keywords and meta-schemas as data, and makes no code until it is asked to check something. */
const dialectOf = (Compiler: Parameters<Engine>[1]): Dialect => {
  const known = dialects.get(Compiler)
  if (known !== undefined) return known
  const ajv = new Compiler()
  const groups = ajv.RULES.rules
  const metaSchemas = Object.values(ajv.schemas).map((each) => objectOrEmpty(each?.schema))
  const main = metaSchemas.find(({ $id, $schema }) => $id === $schema)!
  const dialect = { groups, metaSchemas, checkSchema: interpret(main, groups, new References(main, metaSchemas)) }
  dialects.set(Compiler, dialect)
  return dialect
}

export const interpreted: Engine = (schema, Compiler) => {
  const dialect = dialectOf(Compiler)
  const verdict = dialect.checkSchema(schema)
  if (typeof verdict === "object") throw new Error(`schema${verdict.instancePath} ${verdict.message}`)
  const root = spellNullable(schema)
  return interpret(root, dialect.groups, new References(root, dialect.metaSchemas))
}

/** An object is checked again with each default of each level above it, so its outcome is kept for as long as it lives. */
const remembering = (rule: Rule): Rule => {
  const outcomes = new WeakMap<object, ReturnType<Rule>>()
  return (value, check, seen) => {
    if (!isContainer(value) || seen !== undefined) return rule(value, check, seen)
    if (!outcomes.has(value)) outcomes.set(value, rule(value, check))
    return outcomes.get(value)
  }
}

/** Tells whether a value passes any one subschema of a valid schema. The value must not be changed between two checks. */
export const interpretParts = (
  schema: JsonObject,
  Compiler: Parameters<Engine>[1]
): ((node: unknown, value: unknown) => boolean) => {
  const { groups, metaSchemas } = dialectOf(Compiler)
  const originals = [...nodesOf(schema)]
  const copies = structuredClone(originals)
  const root = spellNullableIn(copies[0]!)
  const builder = builderFor(groups, new References(root, metaSchemas), remembering)
  const copyOf = new Map<unknown, unknown>(originals.map((node, index) => [node, copies[index]]))
  return (node, value) => verdictOf(builder.of(copyOf.get(node) ?? node), value, new Check()) === "valid"
}
