/** A document's schemas as JSON Schema 2020-12 for requests. One that is referred to is converted once. */
import { arrayOrEmpty } from "../../base/arrays.ts"
import { isObject, type JsonObject, objectOrEmpty, quote } from "../../base/json.ts"
import { weigh } from "../../schema/effort.ts"
import { keepPatterns, type Node, rulesOf, wordingOf } from "../../schema/keywords.ts"
import { subschemasOf } from "../../schema/publish.ts"
import { maxFanOut, maxHops } from "./bounds.ts"
import { plainKeywords } from "./keywords.ts"
import { partsOf, propertiesOf } from "./parts.ts"
import { Excess, type Located } from "./place.ts"

/** The references that lead to a schema without entering a property or an element, and how many it follows in turn. */
interface Trail {
  readonly through: ReadonlyArray<string>
  followed: number
}

const newTrail = (): Trail => ({ through: [], followed: 0 })

/** Under `not` or `if`, a rule that is left out would refuse more values, and not fewer. */
const mayLoseRules = (schema: unknown): boolean =>
  subschemasOf(objectOrEmpty(schema)).some((node) =>
    Object.keys(node).some((key) => /^(?:\$.*[rR]ef|pattern|oneOf|not|if|unevaluated|dependen|contains)/.test(key))
  )

const isInside = (ref: unknown): ref is string => typeof ref === "string" && ref.startsWith("#/")

export class Schemas {
  readonly #warn: (text: string) => void
  /** By the `$ref` of a converted schema, which is a pointer into the document. */
  readonly #targets = new Map<string, Located>()
  readonly #converted = new Map<string, { readonly schema: JsonObject; readonly followed: number }>()
  readonly #copying = new Set<string>()

  constructor(warn: (text: string) => void) {
    this.#warn = warn
  }

  /** The schema behind a `$ref` that `convert` has left. */
  definition(ref: string): JsonObject {
    return this.#define(ref, []).schema
  }

  /**
   * `trail` is present for a schema that applies to the same value as the definition that it is in. It must not require the
   * properties in `outer`, which a schema around it keeps for responses.
   */
  convert(place: Located, trail?: Trail, outer: ReadonlyArray<unknown> = []): JsonObject {
    const given = place.fields
    if (place.value === false) return { not: {} }
    place.countReads(Object.keys(given).length + weigh([given.type, given.enum, given.required, given.pattern]))
    const node = plainKeywords(given)
    this.#addMembers(node, place)
    const excused = [...outer, ...excusedIn(place)]
    this.#addBranches(node, place, trail, excused)
    if (typeof given.$ref === "string") this.#addReference(node, place, trail, excused)
    if (Array.isArray(node.required)) node.required = node.required.filter((key) => !excused.includes(key))
    if (given.nullable !== true || !(node.$ref ?? node.allOf ?? node.anyOf)) return node
    return { ...wordingOf(node), anyOf: [rulesOf(node), { type: "null" }] }
  }

  #define(ref: string, through: ReadonlyArray<string>): { readonly schema: JsonObject; readonly followed: number } {
    const known = this.#converted.get(ref)
    if (known !== undefined) return known
    const place = this.#targets.get(ref)!
    const trail = { ...newTrail(), through: [...through, ref] }
    if (through.length === maxHops) throw place.fault(`its references go on for over ${maxHops} steps`)
    const converted = { schema: this.convert(place, trail), followed: trail.followed }
    if (trail.followed > maxFanOut) throw new Excess(place.describe(`expands to over ${maxFanOut} references`))
    this.#converted.set(ref, converted)
    return converted
  }

  #addReference(node: Node, place: Located, trail: Trail | undefined, excused: ReadonlyArray<unknown>): void {
    const given = place.fields.$ref as string
    if (!isInside(given)) return this.#warn(place.describe(`${quote(given)} is not read, so any value passes there`))
    const target = place.target()
    const ref = target.pointer
    this.#targets.set(ref, target)
    if (trail?.through.includes(ref)) {
      // A subtype includes its parent, which lists its subtypes. A check would go round for ever, so the circle is cut.
      // One of nothing but references describes no value, and is a fault.
      return void place.resolved()
    }
    if (excused.length > 0 && !this.#copying.has(ref) && requiredIn(target).some((key) => excused.includes(key))) {
      // The definition is shared with places where the property is needed, so this one gets a copy.
      if (this.#copying.add(ref).size > maxHops) throw place.fault(`its references go on for over ${maxHops} steps`)
      try {
        const inner = trail && Object.assign(newTrail(), { through: [...trail.through, ref] })
        node.allOf = [...arrayOrEmpty(node.allOf), this.convert(target, inner, excused)]
        if (trail !== undefined) trail.followed += inner!.followed
      } finally {
        this.#copying.delete(ref)
      }
      return
    }
    if (trail !== undefined) trail.followed += 1 + this.#define(ref, trail.through).followed
    node.$ref = ref
  }

  #addMembers(node: Node, place: Located): void {
    const given = place.fields
    for (const keyword of ["properties", "patternProperties"]) {
      if (!isObject(given[keyword])) continue
      const members = place.at(keyword).children("object")
      // What only a response has is neither asked for nor shown.
      const unsent = new Set(members.filter(isReadOnly).map(({ key }) => key))
      const sent = members.filter(({ key }) => !unsent.has(key))
      node[keyword] = Object.fromEntries(sent.map((member) => [member.key, this.convert(member)]))
      if (Array.isArray(node.required)) node.required = node.required.filter((key: string) => !unsent.has(key))
    }
    const isTuple = Array.isArray(given.items)
    const prefix = place.at(isTuple ? "items" : "prefixItems")
    if (Array.isArray(prefix.value) && prefix.value.length > 0) {
      node.prefixItems = prefix.children("array").map((item) => this.convert(item))
    }
    if (node.type === "array" || given.items !== undefined) {
      node.items = this.convert(place.at(isTuple ? "additionalItems" : "items"))
    }
    if (typeof given.additionalProperties === "boolean") node.additionalProperties = given.additionalProperties
    else if (isObject(given.additionalProperties)) {
      node.additionalProperties = this.convert(place.at("additionalProperties"))
    }
    keepPatterns(node)
  }

  #addBranches(node: Node, place: Located, trail: Trail | undefined, excused: ReadonlyArray<unknown>): void {
    const given = place.fields
    const list = (keyword: string): Array<JsonObject> =>
      Array.isArray(given[keyword])
        ? place
            .at(keyword)
            .children("array")
            .map((one) => this.convert(one, trail, excused))
        : []
    // The branches of a `oneOf` often overlap, and are told apart by a discriminator, which JSON Schema ignores.
    const [union, other] = [list("anyOf"), list("oneOf")].filter((members) => members.length > 0)
    const parts = [...list("allOf"), ...(other ? [{ anyOf: other }] : [])]
    if (union) node.anyOf = union
    if (parts.length > 0) node.allOf = parts
    const isExact = (keyword: string): boolean => isObject(given[keyword]) && !mayLoseRules(given[keyword])
    for (const keyword of [...(isExact("not") ? ["not"] : []), ...(isExact("if") ? ["if", "then", "else"] : [])]) {
      if (given[keyword] !== undefined) node[keyword] = this.convert(place.at(keyword), trail)
    }
  }
}

const saysReadOnly = (schema: Located): boolean =>
  schema.fields.readOnly === true || (isInside(schema.fields.$ref) && schema.target().fields.readOnly === true)

/** OpenAPI 3.0 allows nothing beside a `$ref`, so generators wrap one in `allOf`. */
export const isReadOnly = (property: Located): boolean =>
  saysReadOnly(property) ||
  (Array.isArray(property.fields.allOf) && property.at("allOf").children("array").some(saysReadOnly))

/** The properties that one part of a schema requires, and another part keeps for responses. */
const excusedIn = (place: Located): ReadonlyArray<unknown> => {
  const { allOf, anyOf, oneOf, $ref, properties, required } = place.fields
  const counts = [allOf, anyOf && 1, oneOf && 1, $ref, properties ?? required].flat().filter(Boolean)
  if (counts.length < 2) return []
  const demanded = new Set(requiredIn(place))
  return demanded.size === 0
    ? []
    : propertiesOf(place)
        .filter((each) => demanded.has(each.key) && isReadOnly(each))
        .map(({ key }) => key)
}

/** What the parts of a schema require, and do not themselves declare to be read-only. */
const requiredIn = (place: Located): Array<unknown> =>
  partsOf(place).flatMap((part) =>
    arrayOrEmpty(part.fields.required).filter((key) => !isReadOnly(part.at("properties").at(String(key))))
  )
