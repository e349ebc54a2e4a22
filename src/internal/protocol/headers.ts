/** The `Mcp-*` headers that mirror a stateless request's body, so that a proxy can route without parsing it. */
import { HeaderMismatch } from "../../Errors.ts"
import { isAbsent, isObject, type JsonObject, objectOrEmpty, own } from "../base/json.ts"
import { decodeBase64, encodeBase64 } from "../base/platform.ts"
import { mapSchema } from "../schema/publish.ts"
import type { Request } from "./messages.ts"

export type Headers = Readonly<Record<string, string | undefined>>

/** An argument that `x-mcp-header` mirrors. */
export interface Mirror {
  readonly header: string
  readonly path: ReadonlyArray<string>
}

const keyword = "x-mcp-header"
const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true })

export const isHeaderName = (name: string): boolean => /^[\w!#$%&'*+.^`|~-]+$/.test(name)

/** A header's value, or undefined if it is malformed. What a header cannot hold comes as `=?base64?…?=`. */
const decode = (value: string): string | undefined => {
  if (!value.startsWith("=?base64?") || !value.endsWith("?=")) return /^[\t -~]*$/.test(value) ? value : undefined
  const base64 = value.slice("=?base64?".length, -"?=".length)
  const bytes = decodeBase64(base64)
  try {
    return encodeBase64(bytes) === base64 ? utf8.decode(bytes) : undefined
  } catch {
    return undefined
  }
}

const equals = (text: string | undefined, value: unknown): boolean =>
  typeof value === "number"
    ? text !== undefined && /^-?\d+(?:\.\d+)?$/.test(text) && Number(text) === value
    : (typeof value === "string" || typeof value === "boolean") && text === String(value)

export const mismatch = (name: string, sent: string | undefined): HeaderMismatch =>
  new HeaderMismatch({ message: `The ${name} header ${sent === undefined ? "is missing" : "does not match the body"}` })

const check = (name: string, sent: string | undefined, value: unknown): HeaderMismatch | undefined =>
  (sent === undefined ? isAbsent(value) : equals(decode(sent), value)) ? undefined : mismatch(name, sent)

/** `subject` is the parameter that `Mcp-Name` must equal, if the method has one. */
export const checkRequest = (
  { method, params, peer }: Request,
  headers: Headers,
  subject: string | undefined
): HeaderMismatch | undefined => {
  const version = headers["mcp-protocol-version"]
  if (version !== peer.revision) return mismatch("MCP-Protocol-Version", version)
  if (headers["mcp-method"] !== method) return mismatch("Mcp-Method", headers["mcp-method"])
  return subject === undefined ? undefined : check("Mcp-Name", headers["mcp-name"], params[subject])
}

export const checkMirrors = (
  mirrors: ReadonlyArray<Mirror>,
  args: unknown,
  headers: Headers
): HeaderMismatch | undefined =>
  mirrors
    .map(({ header, path }) => {
      const value = path.reduce((parent, key) => own(objectOrEmpty(parent), key), args)
      const sent = headers[header.toLowerCase()]
      // Repair drops an empty argument, which the client has mirrored as an empty header.
      return sent === "" && isAbsent(value) ? undefined : check(header, sent, value)
    })
    .find((error) => error !== undefined)

/** The mirrored arguments of an input schema, or what is wrong with them. Clients drop a tool that gets this wrong. */
export const mirrorsIn = (schema: JsonObject): ReadonlyArray<Mirror> | string => {
  const found: Array<{ readonly node: JsonObject; readonly path: ReadonlyArray<string> }> = []
  const visit = (parent: JsonObject, parentPath: ReadonlyArray<string>): void => {
    for (const [key, node] of Object.entries(objectOrEmpty(parent.properties))) {
      if (!isObject(node)) continue
      if (keyword in node) found.push({ node, path: [...parentPath, key] })
      visit(node, [...parentPath, key])
    }
  }
  visit(schema, [])

  let total = 0
  mapSchema(schema, (node) => {
    if (keyword in node) total++
    return node
  })
  if (total > found.length)
    return `has an ${keyword} inside an array, a union or a reference; move it to a plain property`

  const mirrors: Array<Mirror> = []
  for (const { node, path } of found) {
    const name = node[keyword]
    const where = `has an ${keyword} on ${path.join(".")}`
    if (typeof name !== "string" || !isHeaderName(name)) return `${where} that is not a header name`
    if (node.type !== "string" && node.type !== "integer" && node.type !== "boolean") {
      return `${where}, which must be a string, an integer or a boolean`
    }
    const header = `Mcp-Param-${name}`
    if (mirrors.some((other) => other.header.toLowerCase() === header.toLowerCase()))
      return `${where} that is used twice`
    mirrors.push({ header, path })
  }
  return mirrors
}
