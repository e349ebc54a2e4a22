/** A file of JSON with comments, of YAML or of TOML, whose fields can say where they are. */
import { dirname, resolve } from "node:path"
import { InvalidConfig } from "../../../Errors.ts"
import { isAbsent, isObject, type JsonObject, own, typeOf } from "../../base/json.ts"
import { readText } from "../text.ts"
import { type Parsed, parseJson, parseToml, type Path, type Problem } from "./syntax.ts"
import { parseYaml } from "./yaml.ts"

const parsers = { JSON: parseJson, YAML: parseYaml, TOML: parseToml }

export class Document {
  readonly file: string
  readonly text: string
  readonly syntax: keyof typeof parsers
  readonly parsed: Parsed

  /** Throws only if the file cannot be read. */
  constructor(file: string) {
    this.file = file
    this.text = readText(file)
    this.syntax = /\.toml$/i.test(file) ? "TOML" : /\.ya?ml$/i.test(file) ? "YAML" : "JSON"
    this.parsed = parsers[this.syntax](this.text)
  }

  /** Throws if the file does not parse. */
  get root(): Field {
    const [first] = this.parsed.problems
    if (first !== undefined) throw this.refusal({ ...first, problem: `this is not ${this.syntax}: ${first.problem}` })
    if (this.parsed.value === undefined) throw new Error(`${this.file} is empty`)
    return new Field(this, [], this.parsed.value)
  }

  /** A member of the root, if that much parses, whatever is wrong with the rest. */
  intact(name: string): Field | undefined {
    const { value, problems, spanOf } = this.parsed
    const span = spanOf([name])
    // A line that is wrongly indented ends the member before it, though it was meant to be part of that.
    const spoils = ({ offset }: Problem): boolean =>
      span === undefined || (offset >= span.offset && !/(?:^|\n)\w|^\s*,/.test(this.text.slice(span.end, offset + 1)))
    return isObject(value) && !problems.some(spoils) ? new Field(this, [name], own(value, name)) : undefined
  }

  placeOf(offset: number): string {
    const lines = this.text.slice(0, offset).split(/\r\n?|\n/)
    return `${this.file}:${lines.length}:${lines.at(-1)!.length + 1}`
  }

  refusal({ offset, problem }: Problem): Error {
    return new Error(`${this.placeOf(offset)}: ${problem}`)
  }
}

const stepOf = (key: Path[number]): string =>
  typeof key === "string" && /^[\w-]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`

export const nameOf = (path: Path): string => path.map(stepOf).join("").replace(/^\./, "") || "the file"

/** Its readers throw an error that names the file and the field, and never the value, which may be a secret. */
export class Field {
  readonly value: unknown
  readonly document: Document
  readonly #path: Path

  constructor(document: Document, path: Path, value: unknown) {
    this.document = document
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

  says(problem: string): string {
    return `${this.place} ${problem}`
  }

  get place(): string {
    return `${this.line}: ${nameOf(this.#path)}`
  }

  /** Its file, line and column. One that is missing has those of what should hold it. */
  get line(): string {
    const { file, parsed } = this.document
    const holders = [...this.#path.keys(), this.#path.length].map((length) =>
      parsed.spanOf(this.#path.slice(0, length))
    )
    const span = holders.findLast(Boolean)
    return span === undefined ? file : this.document.placeOf(span.offset)
  }

  /** The first of these members that is there. Hosts have different names for one thing. */
  get(...names: readonly [string, ...Array<string>]): Field {
    const object = this.#object()
    const name = names.find((each) => !isAbsent(own(object, each))) ?? names[0]
    return new Field(this.document, [...this.#path, name], own(object, name))
  }

  /** A field further down, whatever lies on the way. */
  at(path: Path): Field {
    const step = (value: unknown, key: Path[number]): unknown => (Object(value) as JsonObject)[key]
    return new Field(this.document, [...this.#path, ...path], path.reduce(step, this.value))
  }

  members(): Array<Field> {
    return Object.keys(this.#object()).map((name) => this.get(name))
  }

  elements(): Array<Field> {
    const value = this.value ?? []
    if (!Array.isArray(value)) throw this.#mustBe("an array")
    return value.map((element, index) => new Field(this.document, [...this.#path, index], element))
  }

  /** People write a port or a switch without quotes. A number keeps its spelling, which for 3.10 matters. */
  text(): string {
    if (typeof this.value === "string") return this.value
    if (!["number", "bigint", "boolean"].includes(typeof this.value)) throw this.#mustBe("a string")
    return this.document.parsed.spanOf(this.#path)?.spelling ?? String(this.value)
  }

  flag(): boolean | undefined {
    if (this.present && typeof this.value !== "boolean") throw this.#mustBe("true or false")
    return (this.value ?? undefined) as boolean | undefined
  }

  /** Says the library's objection to an option at the field that it was read from, which is this one or lies within it. */
  blamed(error: unknown): InvalidConfig {
    const { field: option = "", problem = "" } = error instanceof InvalidConfig ? error : {}
    const steps = option
      .split(/[.[\]]+/)
      .flatMap((step): Path => (/^\d+$/.test(step) ? [Number(step)] : step ? [step] : []))
    const field = [...steps.keys()].map((from) => this.at(steps.slice(from))).find(({ present }) => present)
    if (field !== undefined) return new InvalidConfig({ field: field.place, problem })
    // The file does not have the names of the library's functions.
    const message = (error as Error).message.replace(
      /^(?:Gateway\.mount|OpenApi\.tools|Account\.\w+|Admin\.layer)[. ]/,
      ""
    )
    return new InvalidConfig({ field: this.place, problem: `cannot be used: ${message}` })
  }

  /** Runs the library's own check of what was read from here. */
  reading<A>(read: () => A): A {
    try {
      return read()
    } catch (error) {
      throw this.blamed(error)
    }
  }

  /** A path that this file gives, which begins at the file's own folder. */
  beside(path: string): string {
    return resolve(dirname(this.document.file), path)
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
