/** Where the references of a schema lead. An `$id` starts a resource, which gives the references in it another base. */
import { unescapeToken } from "effect/JsonPointer"
import { canonical, isObject, type JsonObject, objectOrEmpty, own } from "../../base/json.ts"
import { childrenOf } from "../publish.ts"

/** The base of a schema that has no `$id`. Nothing is ever fetched. */
const nowhere = "schema://root/"

const locate = (reference: string, base: string): [document: string, fragment: string] => {
  const [document = "", fragment = ""] = reference.split("#")
  return [document === "" ? base : new URL(document, URL.canParse(document, base) ? base : nowhere).href, fragment]
}

/** The reference by which an outer resource may take a node's place. */
export const dynamicNameOf = (node: JsonObject): string | undefined =>
  node.$recursiveAnchor === true ? "#" : typeof node.$dynamicAnchor === "string" ? `#${node.$dynamicAnchor}` : undefined

export class References {
  readonly #bases = new Map<JsonObject, string>()
  readonly #named = new Map<string, JsonObject>()
  readonly #dynamic = new Map<string, Array<JsonObject>>()

  constructor(root: JsonObject, metaSchema: JsonObject) {
    this.#named.set(`${nowhere}#`, root)
    this.#index(root, nowhere)
    if (!this.#named.has(`${String(metaSchema.$id)}#`)) this.#named.set(`${String(metaSchema.$id)}#`, metaSchema)
  }

  /** What a reference in a node leads to, before any outer resource has its say. */
  targetOf(node: JsonObject, reference: string): JsonObject | boolean {
    const [document, fragment] = locate(reference, this.#bases.get(node) ?? nowhere)
    const [anchor, ...steps] = fragment.split("/")
    let target: unknown = this.#named.get(`${document}#${anchor}`)
    for (const step of steps) {
      const key = unescapeToken(decodeURIComponent(step))
      target = Array.isArray(target) ? target[Number(key)] : own(objectOrEmpty(target), key)
    }
    if (typeof target === "boolean") return target
    if (!isObject(target)) throw new Error(`can't resolve reference ${reference}`)
    // A pointer may lead to where no keyword does, as under `components`.
    this.#index(target, document)
    return target
  }

  /** The subschemas with a dynamic anchor in the resource that a node belongs to. */
  dynamicAround(node: JsonObject): ReadonlyArray<JsonObject> {
    return this.#dynamic.get(this.#bases.get(node) ?? nowhere) ?? []
  }

  #name(uri: string, node: JsonObject): void {
    const other = this.#named.get(uri) ?? node
    if (other !== node && canonical(other) !== canonical(node))
      throw new Error(`reference "${uri.replace(nowhere, "").replace(/#$/, "")}" resolves to more than one schema`)
    this.#named.set(uri, node)
  }

  #index(node: JsonObject, outer: string): void {
    if (this.#bases.has(node)) return
    const [base, fragment] = typeof node.$id === "string" && node.$id !== "" ? locate(node.$id, outer) : [outer]
    this.#bases.set(node, base)
    for (const anchor of [fragment, node.$anchor, node.$dynamicAnchor]) {
      if (typeof anchor === "string") this.#name(`${base}#${anchor}`, node)
    }
    if (dynamicNameOf(node) !== undefined) this.#dynamic.set(base, [...this.dynamicAround(node), node])
    for (const child of childrenOf(node)) this.#index(child, base)
  }
}
