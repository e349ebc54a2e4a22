/**
 * Brings the files that a document refers to into the document. They are read only from its folder. One that cannot be read
 * costs the places that refer to it, where a library that bundles would refuse the whole document.
 */
import { escapeToken } from "effect/JsonPointer"
import { cut, type JsonObject, objectOrEmpty, oneLine } from "../../base/json.ts"
import { maxFiles } from "./bounds.ts"
import { parseText, type SizeCheck } from "./parse.ts"
import { decoded, Excess } from "./place.ts"

/** Where a document is, and how to read the files beside it. */
export interface Folder {
  readonly documentUrl: string
  /** Gets only URLs under the document's folder. It must not follow a link or a redirect out of there. */
  readonly read: (url: URL) => Promise<string>
}

/** The member of the document that gets each file, by its path in the folder. */
const filesKey = "x-files"

/**
 * The path of a URL in a folder, if a document may refer to it. A hidden file is more likely to hold keys than schemas. An
 * escape that is left after decoding could hide a step up from us, and not from a server.
 */
const pathIn = (folder: URL, url: URL): string | undefined => {
  const path = url.href.startsWith(folder.href) ? decoded(url.href.slice(folder.href.length)) : ""
  return /\.(?:json|ya?ml)$/i.test(path) && !/(?:^|[/\\])\.|[%?\0]/.test(path) ? path : undefined
}

/** Each object whose `$ref` depends on which file it is in. One into `$defs`, or under an `$id`, begins at a schema around it. */
const referrersIn = (
  value: unknown,
  isInSchema = false,
  found = new Set<{ $ref: string }>()
): Set<{ $ref: string }> => {
  const { $ref, $id } = objectOrEmpty(value)
  const isInside = isInSchema || typeof $id === "string"
  if (typeof $ref === "string" && !$ref.startsWith(isInside ? "#/" : "#/$defs/")) found.add(value as { $ref: string })
  if (typeof value === "object" && value !== null)
    for (const inner of Object.values(value)) referrersIn(inner, isInside, found)
  return found
}

/** It changes `document`, whose references then point into itself. `warn` hears why a file was not read. */
export const withFiles = async (
  document: JsonObject,
  { documentUrl, read }: Folder,
  check: SizeCheck,
  warn: (text: string) => void
): Promise<JsonObject> => {
  const [main, folder] = [new URL(documentUrl), new URL(".", documentUrl)]
  const files = new Map<string, unknown>()
  const queue = [{ url: main, value: document as unknown, pointer: "#" }]

  /** The pointer to the file at `url`, or undefined if it cannot be had. */
  const pointerTo = async (url: URL): Promise<string | undefined> => {
    if (url.origin === main.origin && url.host === main.host && url.pathname === main.pathname) return "#"
    const path = pathIn(folder, url)
    if (path === undefined) return undefined
    const pointer = `#/${filesKey}/${encodeURIComponent(escapeToken(path))}`
    if (!files.has(path)) {
      if (files.set(path, undefined).size > maxFiles) throw new Excess(`refers to over ${maxFiles} files`)
      try {
        const text = await read(url)
        const value = await parseText(check.text(text))
        check.value(value)
        files.set(path, value)
        queue.push({ url, value, pointer })
      } catch (error) {
        if (error instanceof Excess) throw error
        warn(`does not use ${oneLine(cut(`${path}: ${(error as Error).message}`, 512))}`)
      }
    }
    return files.get(path) === undefined ? undefined : pointer
  }

  for (const { url, value, pointer } of queue) {
    for (const referrer of referrersIn(value)) {
      const [, file = "", inner = ""] = /^([^#]*)(?:#(.*))?$/s.exec(referrer.$ref)!
      const start =
        file === "" ? pointer : URL.canParse(file, url.href) ? await pointerTo(new URL(file, url)) : undefined
      if (start !== undefined && /^(?:\/|$)/.test(inner)) referrer.$ref = start + inner
    }
  }
  return files.size === 0 ? document : { ...document, [filesKey]: Object.fromEntries(files) }
}
