/** Reads and checks the YAML at the top of a `SKILL.md`, by the rules of Agent Skills. */
import { isAbsent, isObject, type JsonObject, quote } from "../../base/json.ts"
import { byteLength } from "../../base/platform.ts"
import { fault, maxFrontmatterBytes } from "./bounds.ts"

export interface Frontmatter {
  readonly name: string
  readonly description: string
  /** All of its fields. As objects, they could take twenty times the memory. */
  readonly json: string
}

/** The opening line stays with the YAML, so that an error has the file's own line number. */
const block = /^\uFEFF?(---[ \t]*\r?\n(?:[^\n]*\n)*?)---[ \t]*(?:\r?\n|$)/

const maxLengths = { name: 64, description: 1024, compatibility: 500 }

const objectionTo = (fields: JsonObject): string | undefined => {
  for (const [field, most] of Object.entries(maxLengths)) {
    const value = fields[field] ?? ""
    if (typeof value !== "string") return `has a "${field}" that is not text; put it in quotes`
    if (value.trim() === "" && field !== "compatibility") return `needs a "${field}" in its frontmatter`
    if (Array.from(value.trim()).length > most) return `has a "${field}" of more than ${most} characters`
  }
  if (!/^[a-z\d]+(?:-[a-z\d]+)*$/.test(fields.name as string)) {
    return `has the "name" ${quote(fields.name as string)}, which must be a-z and 0-9, with single hyphens between words`
  }
  return isAbsent(fields.metadata) || isObject(fields.metadata) ? undefined : 'has a "metadata" that is not a mapping'
}

/** A host compares our JSON with its own reading of the YAML, so nothing may be lost between the two. */
const exactly = (key: string, value: unknown): unknown => {
  if (typeof value !== "number" || Number.isFinite(value)) return value
  throw new Error(`${quote(key)} is a number that JSON does not have`)
}

const toJson = async (path: string, yaml: string): Promise<string> => {
  const { CORE_SCHEMA, load } = await import("js-yaml")
  let room = 4 * maxFrontmatterBytes
  /** Aliases can make a short text stand for any amount. */
  const bounded = (key: string, value: unknown): void => {
    room -= 1 + key.length + (typeof value === "string" ? value.length : 0)
    if (room < 0) throw new Error(`it expands to more than ${maxFrontmatterBytes} bytes`)
  }
  try {
    return JSON.stringify(
      load(yaml, { schema: CORE_SCHEMA }) ?? null,
      (key, value: unknown) => (bounded(key, value), exactly(key, value))
    )
  } catch (error) {
    const reason = (error as Error).message.split("\n")[0]!.replace(/\((\d+):(\d+)\)$/, "at line $1, column $2")
    const hint = reason.startsWith("bad indentation of a mapping entry") ? '; put a value that has ": " in quotes' : ""
    throw fault(path, `has frontmatter that cannot be read: ${reason}${hint}`)
  }
}

/** `text` is undefined for a file that is not UTF-8. */
export const frontmatterOf = async (path: string, text: string | undefined): Promise<Frontmatter> => {
  if (text === undefined) throw fault(path, "must be saved as UTF-8 text, with no NUL byte")
  if (/^\uFEFF?---\r[^\n]/.test(text))
    throw fault(path, "must have LF or CRLF at the ends of its lines, and not CR alone")
  const tooLong = `has more than ${maxFrontmatterBytes} bytes of frontmatter`
  const yaml = block.exec(text.slice(0, 2 * maxFrontmatterBytes))?.[1]
  if (yaml === undefined) {
    throw fault(
      path,
      `must begin with YAML frontmatter of up to ${maxFrontmatterBytes} bytes, between two lines of ---`
    )
  }
  if (byteLength(yaml) > maxFrontmatterBytes) throw fault(path, tooLong)
  const json = await toJson(path, yaml)
  if (byteLength(json) > maxFrontmatterBytes) throw fault(path, `${tooLong} as JSON`)
  const fields: unknown = JSON.parse(json) ?? {}
  const objection = isObject(fields) ? objectionTo(fields) : "has frontmatter that is not a mapping of fields"
  if (objection !== undefined) throw fault(path, objection)
  const { name, description } = fields as Frontmatter
  return { name, description, json }
}
