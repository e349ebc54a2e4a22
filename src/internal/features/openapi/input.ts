/** Makes a tool's input schema stand alone, within a number of bytes. */
import { arrayOrEmpty } from "../../base/arrays.ts"
import { encode, isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { keepPatterns } from "../../schema/keywords.ts"
import { mapSchema, subschemasOf } from "../../schema/publish.ts"
import type { Schemas } from "./schemas.ts"

/** Definitions inside one another, beyond which a reference stays, so that a list does not nest without limit. */
const maxInlined = 8

interface Facts {
  readonly refs: ReadonlyArray<string>
  readonly bytes: number
}

const known = new WeakMap<JsonObject, Facts>()

const factsOf = (schema: JsonObject): Facts => {
  const facts = known.get(schema) ?? {
    refs: subschemasOf(schema).flatMap(({ $ref }) => (typeof $ref === "string" ? [$ref] : [])),
    bytes: encode(schema).bytes
  }
  known.set(schema, facts)
  return facts
}

/** How often each definition is used, of the nearest ones that fit `room` together. */
const usesIn = (
  root: JsonObject,
  schemas: Pick<Schemas, "definition">,
  room: number
): { uses: Map<string, number>; left: number } => {
  const uses = new Map<string, number>()
  const queue = [root]
  let left = room
  for (const schema of queue) {
    for (const ref of factsOf(schema).refs) {
      if (!uses.has(ref)) {
        if (left < 0 || (left -= factsOf(schemas.definition(ref)).bytes + 16) < 0) continue
        queue.push(schemas.definition(ref))
      }
      uses.set(ref, (uses.get(ref) ?? 0) + 1)
    }
  }
  return { uses, left }
}

/** A definition that is used once takes the place of its reference, since some hosts show a model no `$defs`. */
const assemble = (
  root: JsonObject,
  schemas: Pick<Schemas, "definition">,
  uses: ReadonlyMap<string, number>
): JsonObject => {
  const names = new Map<string, string>()
  const taken = new Set<string>()
  const nameOf = (ref: string): string => {
    const last = ref.replace(/^.*(?:\/|~1)|\.(?:json|ya?ml)$/gis, "").replace(/[^\w.-]|__/g, "-")
    const name = names.get(ref) ?? (taken.has(last) ? `${last}__${taken.size}` : last)
    names.set(ref, name)
    taken.add(name)
    return name
  }
  const fill = (schema: JsonObject, depth: number): JsonObject =>
    factsOf(schema).refs.length === 0
      ? schema
      : mapSchema(schema, ({ $ref, ...beside }) => {
          if (typeof $ref !== "string" || !uses.has($ref)) return beside
          const target = schemas.definition($ref)
          const collides = Object.keys(beside).some((key) => key in target && !/^(?:title|description)$/.test(key))
          if (uses.get($ref) === 1 && depth < maxInlined && !collides) return { ...fill(target, depth + 1), ...beside }
          return { $ref: `#/$defs/${nameOf($ref)}`, ...beside }
        })
  const filled = fill(root, 0)
  const definitions: Array<[string, JsonObject]> = []
  for (const [ref, name] of names) definitions.push([name, fill(schemas.definition(ref), 0)])
  return definitions.length === 0 ? filled : { ...filled, $defs: Object.fromEntries(definitions) }
}

const withoutProse = (schema: JsonObject): JsonObject =>
  mapSchema(schema, ({ description: _description, examples: _examples, title: _title, ...rules }) => rules)

/** Patterns are left to the API. Whoever serves a document has seldom written them, and one that backtracks stops the server. */
export const withoutPatterns = (schema: JsonObject): JsonObject =>
  mapSchema(schema, (node) => {
    keepPatterns(node, () => false)
    return node
  })

/** In a merge patch, null deletes a member, so it must not be repaired away as a host's word for no value. */
const nullable = (schema: JsonObject): JsonObject =>
  mapSchema(schema, (node) => {
    if (!isObject(node.properties)) return node
    const properties = Object.entries(node.properties).map(([key, given]) => {
      const { type, ...rest } = objectOrEmpty(given)
      if (arrayOrEmpty(node.required).includes(key)) return [key, given]
      const isSimple =
        type !== undefined && !["enum", "const", "$ref", "allOf", "anyOf"].some((keyword) => keyword in rest)
      return [
        key,
        isSimple ? { ...rest, type: [...new Set([type, "null"].flat())] } : { anyOf: [given, { type: "null" }] }
      ]
    })
    return { ...node, properties: Object.fromEntries(properties) }
  })

/** Only for the body, and for what it refers to. */
const asMergePatch = ({ properties, $defs, ...root }: JsonObject): JsonObject => ({
  ...root,
  properties: { ...objectOrEmpty(properties), body: nullable(objectOrEmpty(objectOrEmpty(properties).body)) },
  ...($defs !== undefined && nullable({ $defs }))
})

/** The arguments with only their types. */
const outlineOf = (root: JsonObject): JsonObject => {
  const types = Object.entries(objectOrEmpty(root.properties)).map(([name, property]) => {
    const { type } = objectOrEmpty(property)
    return [name, type === undefined ? {} : type === "array" ? { type, items: {} } : { type }]
  })
  return { ...root, properties: Object.fromEntries(types) }
}

export interface Input {
  readonly schema: JsonObject
  /** Whether parts were left out. They take any value, which the API then judges. */
  readonly isShortened: boolean
  readonly bytes: number
}

/** About how many bytes a schema has: by itself, and with what it refers to, which is counted up to `room`. */
export const sizeOf = (
  root: JsonObject,
  schemas: Schemas,
  room: number
): { readonly own: number; readonly whole: number } => {
  const own = factsOf(root).bytes
  return { own, whole: own + room - usesIn(root, schemas, room).left }
}

const bare = new WeakMap<JsonObject, JsonObject>()

const bareIn = (schemas: Schemas): Pick<Schemas, "definition"> => ({
  definition: (ref) => {
    const full = schemas.definition(ref)
    return bare.get(full) ?? bare.set(full, withoutProse(full)).get(full)!
  }
})

/** It gives up the prose of what the arguments refer to, then the most distant of that, and then the arguments' own prose. */
export const inputOf = (root: JsonObject, schemas: Schemas, room: number, isMergePatch: boolean): Input => {
  const own = factsOf(root).bytes
  const attempts = [
    () => [root, schemas, 2 * room] as const,
    () => [root, bareIn(schemas), 0.9 * (room - own)] as const,
    () => [withoutProse(root), bareIn(schemas), 0.5 * room] as const
  ]
  for (const [at, attempt] of attempts.entries()) {
    const [top, definitions, share] = attempt()
    const { uses, left } = usesIn(top, definitions, share)
    if (left < 0 && (at === 0 || share < 0)) continue
    const assembled = assemble(top, definitions, uses)
    const schema = isMergePatch ? asMergePatch(assembled) : assembled
    const { bytes } = encode(schema)
    if (bytes <= room) return { schema, bytes, isShortened: at > 0 }
  }
  const schema = outlineOf(root)
  return { schema, bytes: encode(schema).bytes, isShortened: true }
}
