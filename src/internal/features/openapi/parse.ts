/** The text of a document, as a value of bounded size. */
import type { ParseError } from "jsonc-parser"
import { byteLength } from "../../base/platform.ts"
import { maxDepth, maxDocumentBytes, maxValues } from "./bounds.ts"
import { Excess, Fault } from "./place.ts"

const tooLong = (): Excess => new Excess(`is longer than ${maxDocumentBytes} bytes`)
const tooMany = (): Excess => new Excess(`has over ${maxValues} values, with its aliases expanded`)
const tooDeep = (): Excess => new Excess(`nests more than ${maxDepth} levels deep`)

/** Holds a document and its files to the bounds together. */
export class SizeCheck {
  #bytes = 0
  #values = 0
  #characters = 0

  text(text: string): string {
    if ((this.#bytes += byteLength(text)) > maxDocumentBytes) throw tooLong()
    return text
  }

  /** An object that is reached twice counts twice, and one that holds itself is too deep. */
  value(value: unknown, depth = 1): void {
    if (++this.#values > maxValues) throw tooMany()
    if (typeof value === "string") this.#characters += value.length
    if (this.#characters > maxDocumentBytes) throw new Excess(`expands to over ${maxDocumentBytes} characters of text`)
    if (typeof value !== "object" || value === null) return
    if (depth > maxDepth) throw tooDeep()
    if (!Array.isArray(value)) for (const key in value) this.#characters += key.length
    for (const inner of Object.values(value)) this.value(inner, depth + 1)
  }
}

/** Parsing can take twenty times the size of a text, so one that is surely too large is refused first. */
const checkPunctuation = (text: string): void => {
  let commas = 0
  let opened = 0
  let depth = 0
  let inString = false
  for (let at = 0; at < text.length; at++) {
    const character = text[at]
    if (character === '"') inString = !inString
    else if (inString) at += character === "\\" ? 1 : 0
    else if (character === "," && ++commas > maxValues) throw tooMany()
    else if (character === "}" || character === "]") depth--
    else if (character === "{" || character === "[") {
      if (++depth > maxDepth) throw tooDeep()
      if (++opened > maxValues) throw tooMany()
    }
  }
}

/** Takes comments and trailing commas, and tells the line of a mistake, which `JSON.parse` may not. */
const parseLeniently = async (text: string): Promise<unknown> => {
  const { parse, printParseErrorCode, visit } = await import("jsonc-parser")
  const options = { allowTrailingComma: true }
  const onError = (code: ParseError["error"], _at: number, _length: number, line: number, column: number): never => {
    const cause = printParseErrorCode(code).replace(/\B[A-Z]/g, " $&")
    throw new Fault(`is not valid JSON: ${cause.toLowerCase()} at line ${line + 1}, column ${column + 1}`)
  }
  visit(text, { onError }, options)
  return parse(text, [], options) as unknown
}

export const parseText = async (given: string): Promise<unknown> => {
  const text = given.replace(/^\ufeff/, "")
  if (/^\s*<(?:!doctype html|!--|html|head|meta|script)/i.test(text)) {
    throw new Fault(
      "is a page of HTML, such as Swagger UI. Give the JSON or YAML that it shows, which is often at /openapi.json"
    )
  }
  if (!/^\s*(?:\{\s*["}/]|\/[/*])/.test(text)) return (await import("./yaml.ts")).parseYaml(text)
  checkPunctuation(text)
  try {
    return JSON.parse(text) as unknown
  } catch {
    return parseLeniently(text)
  }
}
