/** OpenAPI's `nullable`. ajv knows it only beside a `type`, and even there lets an `allOf` or a reference refuse null. */
import type { JsonObject } from "../base/json.ts"
import { isNullable } from "./branches.ts"
import type { Node } from "./keywords.ts"
import { childrenOf, resolve } from "./publish.ts"

/** The keywords apart from `type` that can refuse null. */
const refusing = new Set(["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "enum", "const", "$ref"])

/** Every subschema, with those that only a reference leads to, as under `components`. */
export const nodesOf = (root: JsonObject): Set<Node> => {
  const nodes = new Set<Node>([root])
  for (const node of nodes) {
    const target = resolve(root, node.$ref)
    if (target !== undefined) nodes.add(target)
    for (const child of childrenOf(node)) nodes.add(child)
  }
  return nodes
}

/** Where a pointer will lead once the keywords on its way have moved under `else`. */
const repointed = (root: JsonObject, pointer: string, moving: ReadonlySet<unknown>): string => {
  const steps = pointer.split("/")
  const moves = (step: string, at: number): boolean =>
    refusing.has(step) && moving.has(resolve(root, steps.slice(0, at).join("/")))
  return steps.map((step, at) => (moves(step, at) ? `else/${step}` : step)).join("/")
}

/** A copy of a schema for ajv, in which null passes wherever the schema is nullable. */
export const spellNullable = (schema: JsonObject): JsonObject => spellNullableIn(structuredClone(schema))

/** The same for a copy that may be changed. */
export const spellNullableIn = (root: JsonObject): JsonObject => {
  const nodes = nodesOf(root)
  const refusingIn = (node: Node): Array<string> => Object.keys(node).filter((key) => refusing.has(key))
  const moving = new Set([...nodes].filter((node) => isNullable(node) && refusingIn(node).length > 0))
  for (const node of nodes) {
    if (typeof node.$ref === "string" && node.$ref.startsWith("#/")) node.$ref = repointed(root, node.$ref, moving)
    if (node.nullable !== true || node.type === undefined) delete node.nullable
  }
  for (const node of moving) {
    const moved = Object.fromEntries(refusingIn(node).map((key) => [key, node[key]]))
    for (const key in moved) delete node[key]
    Object.assign(node, { if: { type: "null" }, else: moved })
  }
  return root
}
