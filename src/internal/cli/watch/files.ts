/** What the hooks and the main thread both know of a watched file. */
import { statSync } from "node:fs"

export const versionParameter = "sluice-mcp-version"

/** A file's URL, and its stamp when it was imported. */
export type Imported = readonly [url: string, stamp: string]

/** `library` is the URL of this package's code, which is outside `node_modules` when the package is linked. */
export const isOwnFile = (url: string, library: string): boolean =>
  url.startsWith("file:") && !url.includes("/node_modules/") && !url.startsWith(library)

/** Changes with every save, whether the editor writes the file or replaces it. */
export const stampOf = (url: string): string => {
  try {
    const { ino, mtimeMs, size } = statSync(new URL(url))
    return `${ino} ${mtimeMs} ${size}`
  } catch {
    return "missing"
  }
}
