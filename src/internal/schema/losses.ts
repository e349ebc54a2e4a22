/**
 * Finds a declared key that a union has lost. A library decodes with the first branch that passes, and drops the keys of the
 * others. Which one that is may depend on rules that are not published, so the decoded value is the evidence.
 */
import { arrayOrEmpty } from "../base/arrays.ts"
import { isObject, type JsonObject, typeOf } from "../base/json.ts"
import { contentOf, converts, describing, elementAt, mayHold, reached, selectedMembers } from "./applying.ts"
import { branchesOf, jsonTypes, perNode } from "./branches.ts"
import { Mismatch } from "./codec.ts"
import { isContainer } from "./effort.ts"

/** How far down two branches are told apart. With no bound, each level of a recursive value would be read for all above it. */
const fitDepth = 3

const membersOf = (value: object): Array<readonly [string | number, unknown]> =>
  Array.isArray(value) ? [...value.entries()] : Object.entries(value)

const under = (schema: JsonObject, step: string | number, root: JsonObject): Array<unknown> =>
  typeof step === "string" ? describing(schema, step, root) : [elementAt(schema, step)].filter(isObject)

/** The ways to pass a node, by JSON type. One that converts may take any value. */
const waysOf = perNode((node, root) => {
  const isConverting = reached([node], root).some((part) => converts in part)
  return new Map(jsonTypes.map((type) => [type, isConverting ? [[]] : branchesOf(node, type, root)]))
})

/** Whether a value has the types, the choices and the required keys of a subschema, down to `depth`. */
const couldPass = (node: unknown, value: unknown, root: JsonObject, depth: number): boolean => {
  const passes = (part: JsonObject): boolean => {
    if (!isContainer(value)) return mayHold(part, value)
    if (depth === 0) return true
    if (isObject(value) && !arrayOrEmpty(part.required).every((key) => Object.hasOwn(value, String(key)))) return false
    // A tag rules a branch out before anything descends.
    return [0, depth - 1].every((left) =>
      membersOf(value).every(([step, inner]) =>
        under(part, step, root).every((one) => couldPass(one, inner, root, left))
      )
    )
  }
  return !isObject(node) || (waysOf(node, root).get(typeOf(value)) ?? []).some((branch) => branch.every(passes))
}

const has = (decoded: unknown, key: PropertyKey): boolean => isContainer(decoded) && Object.hasOwn(decoded, key)

/** Most calls lose nothing, which shows without a look at the schema. */
const isWhole = (sent: unknown, decoded: unknown): boolean => {
  if (sent === decoded) return true
  if (!isContainer(sent)) return typeof sent !== "string" || !sent.includes("{")
  if (Array.isArray(sent)) return Array.isArray(decoded) && sent.every((inner, at) => isWhole(inner, decoded[at]))
  for (const key in sent)
    if (!has(decoded, key) || !isWhole((sent as JsonObject)[key], (decoded as JsonObject)[key])) return false
  return true
}

/** The subschemas for one place in a value. */
interface Readings {
  /** Those of every branch that no tag rules out. */
  readonly selected: ReadonlyArray<unknown>
  /** Those of the branches that the value fits, of which one has decoded it. */
  readonly fitting: ReadonlyArray<unknown>
  /** Whether it fits several, here or further up. */
  readonly isAmbiguous: boolean
}

const pathToLost = (
  root: JsonObject,
  sent: unknown,
  decoded: unknown,
  at: Readings
): Array<PropertyKey> | undefined => {
  let { isAmbiguous } = at
  if (typeof sent === "string") {
    const content = contentOf(reached(at.fitting, root), sent)
    return (
      content && pathToLost(root, content.value, decoded, { ...at, selected: content.nodes, fitting: content.nodes })
    )
  }
  if (!isContainer(sent) || at.selected.length === 0) return undefined
  const selected = reached(at.selected, root, (union) => selectedMembers(union, sent, root))
  const fitting = reached(at.fitting, root, (union) => {
    const members = selectedMembers(union, sent, root)
    const left = members.length < 2 ? members : members.filter((member) => couldPass(member, sent, root, fitDepth))
    isAmbiguous ||= left.length > 1
    return left
  })
  for (const [step, inner] of membersOf(sent)) {
    const below = (schema: JsonObject): Array<unknown> => under(schema, step, root)
    const next = { selected: selected.flatMap(below), fitting: fitting.flatMap(below), isAmbiguous }
    const isKept = has(decoded, step)
    if (typeof step === "string" && next.selected.length > 0 && !isKept) {
      const drops = (schema: JsonObject): boolean =>
        "properties" in schema && schema.additionalProperties !== false && below(schema).length === 0
      // A key that no branch could have dropped has gone into a transformation. A null that no branch takes is an absent field.
      if (next.fitting.length === 0 ? inner !== null : isAmbiguous && fitting.some(drops)) return [step]
    }
    const path = pathToLost(root, inner, isKept ? (decoded as JsonObject)[step] : undefined, next)
    if (path !== undefined) return [step, ...path]
  }
  return undefined
}

const expected =
  "A branch of the union that lacks this key may take the object, and would drop it. Check its value, and which keys go together"

export const lostKey = (root: JsonObject, sent: unknown, decoded: unknown): Mismatch | undefined => {
  if (isWhole(sent, decoded)) return undefined
  const path = pathToLost(root, sent, decoded, { selected: [root], fitting: [root], isAmbiguous: false })
  return path && new Mismatch({ path, expected })
}
