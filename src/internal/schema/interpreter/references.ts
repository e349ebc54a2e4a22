/** Where the references of a schema lead. An `$id` gives the references below it another base. */
import { unescapeToken } from "effect/JsonPointer"
import { isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { childrenOf } from "../publish.ts"

/** The base of a schema that has no `$id`. Nothing is ever fetched. */
const nowhere = "schema://root/"

const locate = (reference: string, base: string): [document: string, fragment: string] => {
  const [document = "", fragment = ""] = reference.split("#")
  return [document === "" ? base : new URL(document, URL.canParse(document, base) ? base : nowhere).href, fragment]
}

export class References {
  readonly #bases = new Map<JsonObject, string>()
  readonly #named = new Map<string, JsonObject>()
  readonly #dynamic = new Map<string, JsonObject>()

  constructor(root: JsonObject, others: ReadonlyArray<JsonObject>) {
    this.#enter(root)
    this.#named.set(`${nowhere}#`, root)
    for (const document of [root, ...others]) this.#index(document, nowhere)
  }

  /** What the `$ref`, `$dynamicRef` or `$recursiveRef` of a node leads to. */
  targetOf(node: JsonObject, keyword: string): unknown {
    const reference = String(node[keyword])
    const dynamic = keyword === "$ref" ? undefined : this.#dynamic.get(reference)
    if (dynamic !== undefined) return dynamic
    const [document, fragment] = locate(reference, this.#bases.get(node) ?? nowhere)
    const [anchor, ...steps] = fragment.split("/")
    let target: unknown = this.#named.get(`${document}#${anchor}`)
    for (const step of steps) {
      const key = unescapeToken(decodeURIComponent(step))
      target = Array.isArray(target) ? target[Number(key)] : objectOrEmpty(target)[key]
    }
    if (typeof target === "boolean") return target
    if (!isObject(target)) throw new Error(`can't resolve reference ${reference}`)
    // A pointer may lead to where no keyword does, as under `components`.
    this.#index(target, document)
    this.#enter(target)
    return target
  }

  /** Of the schemas that have the same dynamic anchor, the one that is reached first wins. */
  #enter(node: JsonObject): void {
    const anchor = node.$recursiveAnchor === true ? "" : node.$dynamicAnchor
    if (typeof anchor === "string" && !this.#dynamic.has(`#${anchor}`)) this.#dynamic.set(`#${anchor}`, node)
  }

  #index(node: JsonObject, outer: string): void {
    if (this.#bases.has(node)) return
    const [base, fragment] = typeof node.$id === "string" ? locate(node.$id, outer) : [outer]
    this.#bases.set(node, base)
    for (const anchor of [fragment, node.$anchor, node.$dynamicAnchor]) {
      if (typeof anchor === "string") this.#named.set(`${base}#${anchor}`, node)
    }
    for (const child of childrenOf(node)) this.#index(child, base)
  }
}
