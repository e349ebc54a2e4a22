/** The headers that repeat parts of a stateless request's body. */
import { digitsOf } from "../../base/digits.ts"
import { isObject, type JsonObject, objectOrEmpty, own } from "../../base/json.ts"
import { encodeBase64, toUtf8 } from "../../base/platform.ts"
import { type Mirror, mirrorsIn } from "../../protocol/headers.ts"
import type { HeaderValues } from "./remote.ts"

/** The parameter that `Mcp-Name` repeats. */
const subjectOf = (method: string): string | undefined => {
  if (method === "tools/call" || method === "prompts/get") return "name"
  return method === "resources/read" ? "uri" : undefined
}

const headerValue = (value: unknown): string | undefined => {
  if (typeof value === "number" || typeof value === "boolean") return String(value)
  if (typeof value !== "string") return undefined
  const isPlain = /^[ -~]*$/.test(value) && value === value.trim() && !/^=\?base64\?.*\?=$/.test(value)
  return isPlain ? value : (digitsOf(value) ?? `=?base64?${encodeBase64(toUtf8(value))}?=`)
}

/** Learns which arguments each tool wants in headers, from the lists of tools that pass by. */
export class Mirrors {
  #current = new Map<unknown, ReadonlyArray<Mirror>>()
  /** Serves the tools of the pages that a new listing has not yet reached. */
  #previous = this.#current

  learn(params: JsonObject, { tools }: JsonObject): void {
    if (params.cursor === undefined) [this.#previous, this.#current] = [this.#current, new Map()]
    for (const tool of Array.isArray(tools) ? tools.filter(isObject) : []) {
      const mirrors = mirrorsIn(objectOrEmpty(tool.inputSchema))
      this.#current.set(tool.name, typeof mirrors === "string" ? [] : mirrors)
    }
  }

  headersOf(method: string, params: JsonObject): HeaderValues {
    const subject = subjectOf(method)
    const headers: Record<string, string | undefined> = {
      "mcp-method": method,
      "mcp-name": subject && headerValue(params[subject])
    }
    if (method !== "tools/call") return headers
    for (const { header, path } of this.#current.get(params.name) ?? this.#previous.get(params.name) ?? []) {
      headers[header] = headerValue(path.reduce((parent, key) => own(objectOrEmpty(parent), key), params.arguments))
    }
    return headers
  }
}
