/**
 * Finds what a schema lets pass, though its handler would get another meaning than the one that was sent: a key that may be a
 * misspelt optional one, an integer that may have been rounded, and a text that a coercion would misread. It reads JSON Schema,
 * so it serves every kind of schema alike. What depends on the schema alone is worked out once, when a value first needs it.
 */
import { arrayOrEmpty } from "../base/arrays.ts"
import { isObject, type JsonObject, objectOf, objectOrEmpty } from "../base/json.ts"
import {
  anything,
  combinedBy,
  describing,
  elementAt,
  likelyMembers,
  namesKeys,
  requiredBy,
  surely
} from "./applying.ts"
import { type Branch, branchesOf, perNode } from "./branches.ts"
import { Mismatch } from "./codec.ts"
import { isContainer } from "./effort.ts"

/** A key that the schema does not declare. */
export class Undeclared extends Mismatch {}

export const roundedInteger = "An integer beyond ±9007199254740991 cannot be read exactly"

/** How many sets of subschemas are remembered for one schema. With unions, a peer chooses among very many. */
const maxRemembered = 4096

const allowsOthers = (schema: JsonObject): boolean =>
  Boolean(schema.additionalProperties || schema.unevaluatedProperties || schema.propertyNames)

/** Whether a branch says nothing of keys. One that lists what is required adds to the other parts of its schema. */
const isFreeForm = perNode((branch, root) =>
  surely([branch], root).every((part) => {
    const { conditional, isUnion } = combinedBy(part, root)
    return !isUnion && conditional.length === 0 && !namesKeys(part) && !("properties" in part || "required" in part)
  })
)

/** Every subschema that may apply to a value along with `node`, apart from the branches that are not likely to take it. */
const gather = (node: unknown, value: object, root: JsonObject, found: Set<JsonObject>): void => {
  if (!isObject(node) || found.has(node)) return
  found.add(node)
  const { parts, conditional, isUnion } = combinedBy(node, root)
  for (const part of parts) gather(part, value, root, found)
  for (const part of conditional) gather(part, value, root, found)
  if (!isUnion) return
  const members = likelyMembers(node, value, root)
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

  constructor(nodes: ReadonlyArray<JsonObject>, finder: SlipFinder) {
    this.#nodes = nodes
    this.#finder = finder
  }

  shapeOf(value: object): Shape {
    if (this.#only !== undefined) return this.#only
    const { root } = this.#finder
    const found = new Set<JsonObject>()
    for (const node of this.#nodes) gather(node, value, root, found)
    const schemas = [...found]
    const shape = this.#finder.shapeFor(schemas)
    if (!schemas.some((schema) => combinedBy(schema, root).isUnion)) this.#only = shape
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

  /** What is wrong with a value that `isDoubtful`. */
  objectionTo(value: unknown): string | undefined {
    if (typeof value === "number") return this.#takesOnlyIntegers() ? roundedInteger : undefined
    if (this.#taking("string").length > 0) return undefined
    if (value === "") return "Expected a value, and not an empty text"
    if (value === "false") return this.#taking("boolean").length > 0 ? "Expected boolean" : undefined
    return this.#taking("number").length > 0 ? roundedInteger : undefined
  }
}

/** `z.coerce` reads `""` as 0, `"false"` as true, and long digits as a rounded number. */
const isDoubtful = (value: unknown): boolean => {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER
  if (typeof value !== "string") return false
  if (value.length < 16) return value === "" || value === "false"
  return /^-?\d+$/.test(value) && !Number.isSafeInteger(Number(value))
}

/** All that some subschemas say about the members of an array or an object. */
class Shape {
  readonly names: ReadonlyArray<string>
  readonly optional: ReadonlyArray<string>
  readonly #schemas: ReadonlyArray<JsonObject>
  readonly #finder: SlipFinder
  readonly #fields = new Map<string, Place>()
  readonly #elements: Array<Place> = []
  readonly #prefixLength: number
  readonly #isOpen: boolean

  constructor(schemas: ReadonlyArray<JsonObject>, finder: SlipFinder) {
    const declared = schemas.flatMap(({ properties }) => Object.keys(objectOrEmpty(properties)))
    const required = new Set(schemas.flatMap((schema) => arrayOrEmpty(schema.required)))
    const hasDefault = (key: string): boolean =>
      schemas.some(({ properties }) => "default" in objectOrEmpty(objectOrEmpty(properties)[key]))
    this.names = [...new Set([...declared, ...schemas.flatMap(requiredBy).filter((key) => typeof key === "string")])]
    this.optional = [...new Set(declared)].filter((key) => !required.has(key) || hasDefault(key))
    this.#schemas = schemas
    this.#finder = finder
    this.#prefixLength = Math.max(0, ...schemas.map((one) => arrayOrEmpty(one.prefixItems ?? one.items).length))
    this.#isOpen = schemas.some(allowsOthers) || !schemas.some((one) => namesKeys(one) || "properties" in one)
    for (const key of this.names) this.#fields.set(key, finder.placeFor(this.#describing(key)))
  }

  #describing(key: string): Array<unknown> {
    return this.#schemas.flatMap((schema) => describing(schema, key, this.#finder.root))
  }

  /** Undefined for a key that is neither declared nor allowed. */
  field(key: string, inner: unknown): Place | undefined {
    const declared = this.#fields.get(key)
    if (declared !== undefined) return declared
    if (this.#isOpen && !isContainer(inner) && !isDoubtful(inner)) return this.#finder.nowhere
    const nodes = this.#describing(key)
    return nodes.length > 0 || this.#isOpen ? this.#finder.placeFor(nodes) : undefined
  }

  element(index: number): Place {
    const at = Math.min(index, this.#prefixLength)
    return (this.#elements[at] ??= this.#finder.placeFor(this.#schemas.map((schema) => elementAt(schema, at))))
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
  /** Whether an undeclared key has been let pass that looks like an optional one. */
  mayBeMisplaced: boolean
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

const search = (value: unknown, place: Place, state: Search): Slip | undefined => {
  if (place === state.finder.nowhere) return undefined
  if (!isContainer(value)) {
    const expected = isDoubtful(value) ? place.objectionTo(value) : undefined
    return expected === undefined ? undefined : { path: [], expected, isKey: false }
  }
  const shape = place.shapeOf(value)
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const slip = search(value[index], shape.element(index), state)
      if (slip !== undefined) return under(index, slip)
    }
    return undefined
  }
  if (state.leftOut !== undefined)
    for (const key of shape.optional) if (!Object.hasOwn(value, key)) state.leftOut.add(lettersOf(key))
  let refusesOthers: boolean | undefined
  for (const key in value) {
    const inner = (value as JsonObject)[key]
    const field = shape.field(key, inner)
    if (field !== undefined) {
      const slip = search(inner, field, state)
      if (slip !== undefined) return under(key, slip)
      continue
    }
    refusesOthers ??=
      state.refused === "all" ||
      shape.forbidsOthers ||
      (state.refused === "doubtful" && shape.optional.some((one) => !Object.hasOwn(value, one)))
    if (refusesOthers || state.misplaced?.has(lettersOf(key)) === true) return undeclared(key, shape)
    state.mayBeMisplaced ||= state.finder.optional.has(lettersOf(key))
  }
  return undefined
}

/** Finds the slips in the values of one schema. */
export class SlipFinder {
  readonly root: JsonObject
  /** A place of which the schema says nothing. */
  readonly nowhere: Place = new Place([], this)
  /** The letters of each optional property of the objects that have been met. */
  readonly optional: Set<string> = new Set()
  readonly #top: Place
  readonly #ids = new Map<JsonObject, number>()
  readonly #places = new Map<string, Place>()
  readonly #shapes = new Map<string, Shape>()

  constructor(root: JsonObject) {
    this.root = root
    this.#top = this.placeFor([root])
  }

  #remembered<A>(known: Map<string, A>, nodes: ReadonlyArray<JsonObject>, make: () => A): A {
    const id = nodes.map((node) => this.#ids.get(node) ?? this.#ids.set(node, this.#ids.size).size - 1).join()
    const made = known.get(id) ?? make()
    if (known.size < maxRemembered) known.set(id, made)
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
    if (!isObject(args) || !Object.hasOwn(args, "toolCallId")) return args
    const shape = this.#top.shapeOf(args)
    const isAdded = (key: string): boolean => isHostKey(key, args) && shape.field(key, args[key]) === undefined
    if (shape.forbidsOthers) return args
    return objectOf(Object.entries(args).filter(([key]) => !isAdded(key)))
  }

  find(value: unknown, refused: Refused): Mismatch | undefined {
    const state: Search = { finder: this, refused, mayBeMisplaced: false }
    let slip = search(value, this.#top, state)
    if (slip === undefined && state.mayBeMisplaced) {
      // It is a slip only if the call leaves that one out.
      const leftOut = new Set<string>()
      search(value, this.#top, { ...state, leftOut })
      slip = search(value, this.#top, { ...state, misplaced: leftOut })
    }
    return slip && new (slip.isKey ? Undeclared : Mismatch)({ path: slip.path, expected: slip.expected })
  }
}
