/**
 * Finds what a schema lets pass, though its handler would get another meaning than the one that was sent: a key that may be a
 * misspelt optional one, an integer that may have been rounded, and a value that a coercion would misread. It reads JSON Schema,
 * so it serves every kind of schema alike. What depends on the schema alone is worked out once, when a value first needs it.
 */
import { arrayOrEmpty } from "../base/arrays.ts"
import { isObject, type JsonObject, objectOrEmpty, typeOf } from "../base/json.ts"
import {
  allowsOthers,
  anything,
  combinedBy,
  contentOf,
  converts,
  describing,
  elementAt,
  likelyMembers,
  mayHold,
  namesKeys,
  parsedAs,
  reached,
  requiredBy,
  selectedMembers,
  surely
} from "./applying.ts"
import { type Branch, branchesOf, jsonTypes, perNode } from "./branches.ts"
import { type Codec, Mismatch } from "./codec.ts"
import { isContainer } from "./effort.ts"
import { dropped, mapMembers } from "./members.ts"

/** A key that the schema does not declare. */
export class Undeclared extends Mismatch {}

export const roundedInteger = "An integer beyond ±9007199254740991 cannot be read exactly"

/**
 * How many subschemas and names the places and shapes of all schemas may hold together. With unions, a peer chooses among very
 * many sets of subschemas.
 */
export const maxRemembered = 32_768

let room = maxRemembered

/** Whether a branch says nothing of keys. One that lists what is required adds to the other parts of its schema. */
const isFreeForm = perNode((branch, root) =>
  surely([branch], root).every((part) => {
    const { conditional, isUnion } = combinedBy(part, root)
    return !isUnion && conditional.length === 0 && !namesKeys(part) && !("properties" in part || "required" in part)
  })
)

/** Stands among the subschemas of a value for a union in which no tag decides. */
const untagged: JsonObject = Object.freeze({})

/** Every subschema that may apply to a value along with `node`, apart from the branches that are not likely to take it. */
const gather = (node: unknown, value: object, root: JsonObject, found: Set<JsonObject>): void => {
  if (!isObject(node) || found.has(node)) return
  found.add(node)
  const { parts, conditional, isUnion } = combinedBy(node, root)
  for (const part of parts) gather(part, value, root, found)
  for (const part of conditional) gather(part, value, root, found)
  if (!isUnion) return
  const selected = selectedMembers(node, value, root)
  if (selected.length > 1) found.add(untagged)
  const members = likelyMembers(selected, value, root)
  // A value that no branch takes is for the schema to refuse.
  if (
    members.length === 0 ||
    (isObject(value) && !namesKeys(node) && members.some((one) => isFreeForm(objectOrEmpty(one), root)))
  )
    found.add(anything)
  for (const member of members) gather(member, value, root, found)
}

/** The subschemas that describe one place in a value. */
class Place {
  readonly #nodes: ReadonlyArray<JsonObject>
  readonly #finder: SlipFinder
  readonly #branches = new Map<string, Array<Branch>>()
  /** Without a union, every value here has the same shape. */
  #only: Shape | undefined
  /** The type that the library makes a value of any other into. */
  readonly coercesTo: unknown
  /** The subschemas here that parse a string as JSON. */
  readonly parsing: ReadonlyArray<JsonObject>
  /** Whether it has neither of those. */
  readonly takesAsSent: boolean
  readonly size: number

  constructor(nodes: ReadonlyArray<JsonObject>, finder: SlipFinder) {
    this.#nodes = nodes
    this.#finder = finder
    const all = reached(nodes, finder.root)
    const type = all.find((node) => node[converts] === "blindly")?.type
    this.coercesTo = type === "integer" ? "number" : type
    this.parsing = all.filter((node) => parsedAs in node)
    this.takesAsSent = this.coercesTo === undefined && this.parsing.length === 0
    this.size = 1 + nodes.length
  }

  shapeOf(value: object): Shape {
    return this.#only ?? this.#gatherShape(value)
  }

  #gatherShape(value: object): Shape {
    const { root } = this.#finder
    const found = new Set<JsonObject>()
    for (const node of this.#nodes) gather(node, value, root, found)
    const schemas = [...found]
    const shape = this.#finder.shapeFor(schemas)
    // A shape that there was no room for must not be kept here, or a recursive schema would be unrolled along every path.
    if (room > 0 && !schemas.some((schema) => combinedBy(schema, root).isUnion)) this.#only = shape
    return shape
  }

  #taking(type: string): Array<Branch> {
    let branches = this.#branches.get(type)
    if (branches === undefined) {
      // A part that takes everything, such as one with just a description, has no say.
      const typed = this.#nodes.filter((node) => !this.#isUntyped(node))
      branches = typed.length === 0 ? [[]] : typed.flatMap((node) => branchesOf(node, type, this.#finder.root))
      this.#branches.set(type, branches)
    }
    return branches
  }

  #isUntyped(node: JsonObject): boolean {
    return ["string", "number", "object", "array"].every((type) => branchesOf(node, type, this.#finder.root).length > 0)
  }

  #takesOnlyIntegers(): boolean {
    const isWhole = ({ type }: JsonObject): boolean => type !== undefined && ![type].flat().includes("number")
    const branches = this.#taking("number")
    return branches.length > 0 && branches.every((branch) => branch.some(isWhole))
  }

  /** What is wrong with a value that `isDoubtful`, or that the library coerces. */
  objectionTo(value: unknown): string | undefined {
    if (typeof value === "number") return isDoubtful(value) && this.#takesOnlyIntegers() ? roundedInteger : undefined
    const coerces = this.coercesTo !== undefined
    const holds = (branch: Branch): boolean => !coerces || branch.every((part) => mayHold(part, value))
    if (this.#taking(typeOf(value)).some(holds)) return undefined
    if (value === "") return "Expected a value, and not an empty text"
    const takes = (type: string): boolean => this.#taking(type).length > 0
    if (typeof value === "string" && numeral.test(value) && takes("number"))
      return isDoubtful(value) ? roundedInteger : undefined
    if (value === "true" && takes("boolean")) return undefined
    if (!coerces && !(value === "false" && takes("boolean"))) return undefined
    return `Expected ${jsonTypes.filter(takes).join(" or ")}`
  }
}

const numeral = /^\s*[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?\s*$/i

/** Whether a text is an integer with more digits than a number holds. */
export const spellsUnsafeInteger = (text: string): boolean =>
  text.length >= 16 && /^\s*[+-]?\d+\s*$/.test(text) && !Number.isSafeInteger(Number(text))

/** A conversion may read `""` as 0, `"false"` as true, and long digits as a rounded number. */
const isDoubtful = (value: unknown): boolean => {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER
  if (typeof value !== "string") return false
  // Comparing lengths is much quicker than comparing texts.
  const { length } = value
  return length === 0 || (length === 5 && value === "false") || (length >= 16 && spellsUnsafeInteger(value))
}

/** All that some subschemas say about the members of an array or an object. */
class Shape {
  readonly names: ReadonlyArray<string>
  readonly optional: ReadonlyArray<string>
  /** The place of each of `names`. */
  readonly places: ReadonlyArray<Place>
  readonly isUntagged: boolean
  readonly size: number
  readonly #schemas: ReadonlyArray<JsonObject>
  readonly #finder: SlipFinder
  readonly #fields: ReadonlyMap<string, Place>
  readonly #elements: Array<Place> = []
  readonly #prefixLength: number
  readonly #isOpen: boolean
  readonly #keepsOthersAsSent: boolean

  constructor(schemas: ReadonlyArray<JsonObject>, finder: SlipFinder) {
    const declared = schemas.flatMap(({ properties }) => Object.keys(objectOrEmpty(properties)))
    const required = new Set(schemas.flatMap((schema) => arrayOrEmpty(schema.required)))
    const hasDefault = (key: string): boolean =>
      schemas.some(({ properties }) => "default" in objectOrEmpty(objectOrEmpty(properties)[key]))
    this.names = [...new Set([...declared, ...schemas.flatMap(requiredBy).filter((key) => typeof key === "string")])]
    this.optional = [...new Set(declared)].filter((key) => !required.has(key) || hasDefault(key))
    this.isUntagged = schemas.includes(untagged)
    this.#schemas = schemas
    this.#finder = finder
    this.#prefixLength = Math.max(0, ...schemas.map((one) => arrayOrEmpty(one.prefixItems ?? one.items).length))
    this.#isOpen = schemas.some(allowsOthers) || !schemas.some((one) => namesKeys(one) || "properties" in one)
    const others = finder.placeFor(schemas.map((one) => one.additionalProperties))
    this.#keepsOthersAsSent = this.#isOpen && others.takesAsSent
    this.places = this.names.map((key) => finder.placeFor(this.#describing(key)))
    this.#fields = new Map(this.names.map((key, at) => [key, this.places[at]!]))
    this.size = 1 + schemas.length + this.names.length + this.#prefixLength
  }

  #describing(key: string): Array<unknown> {
    return this.#schemas.flatMap((schema) => describing(schema, key, this.#finder.root))
  }

  /** Undefined for a key that is neither declared nor allowed. */
  field(key: string, inner: unknown): Place | undefined {
    const declared = this.#fields.get(key)
    if (declared !== undefined) return declared
    if (this.#keepsOthersAsSent && !isContainer(inner) && !isDoubtful(inner)) return this.#finder.nowhere
    const nodes = this.#describing(key)
    return nodes.length > 0 || this.#isOpen ? this.#finder.placeFor(nodes) : undefined
  }

  element(index: number): Place {
    const at = Math.min(index, this.#prefixLength)
    return (this.#elements[at] ??= this.#placeAt(at))
  }

  /** Apart from `element`, where a closure would cost an allocation on each call. */
  #placeAt(at: number): Place {
    return this.#finder.placeFor(this.#schemas.map((schema) => elementAt(schema, at)))
  }

  leavesOutOptional(value: object): boolean {
    return this.optional.some((key) => !Object.hasOwn(value, key))
  }

  get forbidsOthers(): boolean {
    return this.#schemas.some((one) => one.additionalProperties === false || one.unevaluatedProperties === false)
  }
}

const hostKeys: ReadonlySet<string> = new Set(["toolCallId", "sessionId", "action", "chatInput"])

/** Whether a key of these arguments is one that n8n adds to each call. */
export const isHostKey = (key: string, args: JsonObject): boolean =>
  hostKeys.has(key) && Object.hasOwn(args, "toolCallId")

/** `dry_run`, `dry-run` and `dryRun` have the same letters. */
const lettersOf = (key: string): string => key.replace(/[\s_.-]/g, "").toLowerCase()

/**
 * Which undeclared keys are slips: all of them, those of an object that leaves an optional property out, or only those that look
 * like an optional property that is left out.
 */
export type Refused = "all" | "doubtful" | "alike"

/** What holds during one search. */
interface Search {
  readonly finder: SlipFinder
  readonly refused: Refused
  /** Whether an undeclared key has been let pass, and whether one of those looks like an optional one. */
  hasUndeclared: boolean
  mayBeMisplaced: boolean
  mayLoseKeys: boolean
  /** In a second search, which collects them, and a third, which uses them: the optional properties that are left out. */
  leftOut?: Set<string>
  misplaced?: ReadonlySet<string>
}

/** Its path is filled in on the way back up, so a value without a slip pays for none. */
interface Slip {
  readonly path: Array<PropertyKey>
  readonly expected: string
  readonly isKey: boolean
}

const under = (key: PropertyKey, slip: Slip): Slip => ({ ...slip, path: [key, ...slip.path] })

const undeclared = (key: string, { names }: Shape): Slip => ({
  path: [key],
  expected: `Unexpected key. ${names.length === 0 ? "No keys are declared" : `The declared keys are ${names.join(", ")}`}`,
  isKey: true
})

/** Most values are such that nothing can be wrong with them, and this is small enough to be inlined in the loops over them. */
const search = (value: unknown, place: Place, state: Search): Slip | undefined => {
  if (!place.takesAsSent || isDoubtful(value)) return examine(value, place, state)
  return isContainer(value) ? searchMembers(value, place, state) : undefined
}

const examine = (value: unknown, place: Place, state: Search): Slip | undefined => {
  if (place === state.finder.nowhere) return undefined
  const isCoerced = place.coercesTo !== undefined && place.coercesTo !== typeof value
  const expected = isCoerced || isDoubtful(value) ? place.objectionTo(value) : undefined
  if (expected !== undefined) return { path: [], expected, isKey: false }
  if (isContainer(value)) return searchMembers(value, place, state)
  const content = typeof value === "string" ? contentOf(place.parsing, value) : undefined
  return content && search(content.value, state.finder.placeFor(content.nodes), state)
}

const searchMembers = (value: object, place: Place, state: Search): Slip | undefined => {
  if (place === state.finder.nowhere) return undefined
  const shape = place.shapeOf(value)
  if (shape.isUntagged) state.mayLoseKeys = true
  return Array.isArray(value) ? searchList(value, shape, state) : searchObject(value as JsonObject, shape, state)
}

const searchList = (list: ReadonlyArray<unknown>, shape: Shape, state: Search): Slip | undefined => {
  for (let index = 0; index < list.length; index++) {
    const slip = search(list[index], shape.element(index), state)
    if (slip !== undefined) return under(index, slip)
  }
  return undefined
}

const searchObject = (value: JsonObject, shape: Shape, state: Search): Slip | undefined => {
  if (state.leftOut !== undefined)
    for (const key of shape.optional) if (!Object.hasOwn(value, key)) state.leftOut.add(lettersOf(key))
  let refusesOthers: boolean | undefined
  const { names, places } = shape
  let next = 0
  for (const key in value) {
    const inner = value[key]
    // Keys mostly come in the order in which they are declared, which spares a lookup.
    const field = next < names.length && names[next] === key ? places[next++] : shape.field(key, inner)
    if (field !== undefined) {
      const slip = search(inner, field, state)
      if (slip !== undefined) return under(key, slip)
      continue
    }
    refusesOthers ??=
      state.refused === "all" || shape.forbidsOthers || (state.refused === "doubtful" && shape.leavesOutOptional(value))
    if (refusesOthers || state.misplaced?.has(lettersOf(key)) === true) return undeclared(key, shape)
    state.hasUndeclared = true
    state.mayBeMisplaced ||= state.finder.optional.has(lettersOf(key))
  }
  return undefined
}

/** Finds the slips in the values of one schema. */
export class SlipFinder {
  readonly root: JsonObject
  /** A place of which the schema says nothing. */
  readonly nowhere: Place
  /** The letters of each optional property of the objects that have been met. */
  readonly optional: Set<string> = new Set()
  readonly #top: Place
  readonly #ids = new Map<JsonObject, number>()
  readonly #places = new Map<string, Place>()
  readonly #shapes = new Map<string, Shape>()

  constructor(root: JsonObject) {
    this.root = root
    this.nowhere = new Place([], this)
    this.#top = this.placeFor([root])
  }

  #remembered<A extends Place | Shape>(known: Map<string, A>, nodes: ReadonlyArray<JsonObject>, make: () => A): A {
    const id = nodes.map((node) => this.#ids.get(node) ?? this.#ids.set(node, this.#ids.size).size - 1).join()
    const found = known.get(id)
    if (found !== undefined) return found
    const made = make()
    if ((room -= made.size) > 0) known.set(id, made)
    return made
  }

  placeFor(given: ReadonlyArray<unknown>): Place {
    const nodes = [...new Set(given.filter(isObject))]
    return nodes.length === 0 ? this.nowhere : this.#remembered(this.#places, nodes, () => new Place(nodes, this))
  }

  shapeFor(schemas: ReadonlyArray<JsonObject>): Shape {
    return this.#remembered(this.#shapes, schemas, () => {
      const shape = new Shape(schemas, this)
      for (const key of shape.optional) this.optional.add(lettersOf(key))
      return shape
    })
  }

  /** Arguments without the keys that n8n adds to each call, unless the schema has something to say about them. */
  withoutHostKeys(args: unknown): unknown {
    if (!isObject(args) || args.toolCallId === undefined) return args
    const shape = this.#top.shapeOf(args)
    if (shape.forbidsOthers) return args
    return mapMembers(args, (inner, key) => (isHostKey(key, args) && !shape.field(key, inner) ? dropped : inner))
  }

  /** The first slip. A value without one may still lose keys to a union, which only its decoding shows. */
  find(value: unknown, refused: Refused): Mismatch | "may lose keys" | undefined {
    const state: Search = { finder: this, refused, hasUndeclared: false, mayBeMisplaced: false, mayLoseKeys: false }
    const met = this.optional.size
    let slip = search(value, this.#top, state)
    // An optional property may have been met for the first time after the key that looks like it.
    if (slip === undefined && state.hasUndeclared && (state.mayBeMisplaced || this.optional.size > met)) {
      // It is a slip only if the call leaves that one out.
      const leftOut = new Set<string>()
      search(value, this.#top, { ...state, leftOut })
      slip = search(value, this.#top, { ...state, misplaced: leftOut })
    }
    if (slip === undefined) return state.mayLoseKeys ? "may lose keys" : undefined
    return new (slip.isKey ? Undeclared : Mismatch)({ path: slip.path, expected: slip.expected })
  }
}

let finders = new WeakMap<Codec, SlipFinder>()

/** The finder of a codec, unless it takes any object. Once there is no more room, all finders start afresh. */
export const finderOf = (codec: Codec): SlipFinder | undefined => {
  if (codec.declared === undefined) return undefined
  if (room <= 0) [finders, room] = [new WeakMap(), maxRemembered]
  let finder = finders.get(codec)
  if (finder === undefined) finders.set(codec, (finder = new SlipFinder(codec.declared())))
  return finder
}
