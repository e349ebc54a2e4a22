/** A file of JSON with comments, or of TOML, whose fields can say where they are. */
import * as jsonc from "jsonc-parser"
import * as toml from "smol-toml"
import { isAbsent, isObject, type JsonObject, own, typeOf } from "../../base/json.ts"
import { readText } from "../text.ts"

interface Document {
  readonly file: string
  readonly text: string
  /** The parser of TOML keeps no positions. */
  readonly tree: jsonc.Node | undefined
}

const placeOf = (file: string, text: string, offset: number): string => {
  const lines = text.slice(0, offset).split(/\r\n?|\n/)
  return `${file}:${lines.length}:${lines.at(-1)!.length + 1}`
}

const stepOf = (key: jsonc.Segment): string =>
  typeof key === "string" && /^[\w-]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`

/** Its readers throw an error that names the file and the field, and never the value, which may be a secret. */
export class Field {
  readonly value: unknown
  readonly #document: Document
  readonly #path: jsonc.JSONPath

  constructor(document: Document, path: jsonc.JSONPath, value: unknown) {
    this.#document = document
    this.#path = path
    this.value = value
  }

  /** Null reads as absent. */
  get present(): boolean {
    return !isAbsent(this.value)
  }

  get key(): string {
    return String(this.#path.at(-1))
  }

  /** A sentence about this field. */
  says(problem: string): string {
    const { file, text, tree } = this.#document
    const place = tree === undefined ? file : placeOf(file, text, (this.#node ?? tree).offset)
    return `${place}: ${this.#path.map(stepOf).join("").replace(/^\./, "") || "the file"} ${problem}`
  }

  /** The first of these members that is there. Hosts have different names for one thing. */
  get(...names: readonly [string, ...Array<string>]): Field {
    const object = this.#object()
    const name = names.find((each) => !isAbsent(own(object, each))) ?? names[0]
    return new Field(this.#document, [...this.#path, name], own(object, name))
  }

  members(): Array<Field> {
    return Object.keys(this.#object()).map((name) => this.get(name))
  }

  elements(): Array<Field> {
    const value = this.value ?? []
    if (!Array.isArray(value)) throw this.#mustBe("an array")
    return value.map((element, index) => new Field(this.#document, [...this.#path, index], element))
  }

  /** People write a port or a switch without quotes. A number keeps its spelling, which for 3.10 matters. */
  text(): string {
    if (typeof this.value === "string") return this.value
    if (!["number", "bigint", "boolean"].includes(typeof this.value)) throw this.#mustBe("a string")
    const node = this.#node
    return node !== undefined && node.value === this.value
      ? this.#document.text.slice(node.offset, node.offset + node.length)
      : String(this.value)
  }

  flag(): boolean | undefined {
    if (this.present && typeof this.value !== "boolean") throw this.#mustBe("true or false")
    return (this.value ?? undefined) as boolean | undefined
  }

  get #node(): jsonc.Node | undefined {
    const { tree } = this.#document
    return tree && jsonc.findNodeAtLocation(tree, this.#path)
  }

  #object(): JsonObject {
    const value = this.value ?? {}
    if (!isObject(value)) throw this.#mustBe("an object")
    return value
  }

  #mustBe(kind: string): Error {
    return new Error(this.says(`must be ${kind}, not ${typeOf(this.value)}`))
  }
}

const readToml = (file: string, text: string): Field => {
  try {
    return new Field({ file, text, tree: undefined }, [], toml.parse(text, { integersAsBigInt: "asNeeded" }))
  } catch (error) {
    if (!(error instanceof toml.TomlError)) throw error
    // The rest of the message quotes the file, which may hold a secret.
    const problem = error.message.split("\n")[0]!.replace(/^Invalid TOML document: /, "")
    throw new Error(`${file}:${error.line}:${error.column}: this is not TOML: ${problem}`)
  }
}

export const readDocument = (file: string): Field => {
  const text = readText(file)
  if (/\.toml$/i.test(file)) return readToml(file, text)
  const errors: Array<jsonc.ParseError> = []
  const tree = jsonc.parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true })
  const [first] = errors
  if (first !== undefined) {
    const code = jsonc.printParseErrorCode(first.error)
    const problem = code.replace(/\B[A-Z]/g, " $&").toLowerCase()
    const advice = /Escape|Unicode/.test(code) ? "; write each backslash of a path twice" : ""
    throw new Error(`${placeOf(file, text, first.offset)}: this is not JSON: ${problem}${advice}`)
  }
  if (tree === undefined) throw new Error(`${file} is empty`)
  return new Field({ file, text, tree }, [], jsonc.getNodeValue(tree))
}
