/** The layers of `src/internal`. Where Node may be used is a rule of the linter, in `.oxlintrc.json`. */
import { readdirSync, readFileSync } from "node:fs"
import { join, posix, relative, sep } from "node:path"
import { expect, it } from "vitest"
import { fromRoot } from "./support/process.ts"

/** A folder imports only from itself and from the rows above its own. */
const rows = [
  ["base"],
  ["schema"],
  ["protocol"],
  ["limits"],
  ["dispatch"],
  ["store"],
  ["server"],
  ["transport", "client"],
  ["features"],
  ["cli"]
]

const rowOf = (folder: string) => rows.findIndex((row) => row.includes(folder))
const folderOf = (path: string) => /^src\/internal\/([^/]+)\//.exec(path)?.[1]

const pathsUnder = (root: string, kind: "isFile" | "isDirectory") =>
  readdirSync(fromRoot(root), { recursive: true, withFileTypes: true })
    .filter((entry) => entry[kind]())
    .map((entry) => relative(fromRoot(""), join(entry.parentPath, entry.name)).replaceAll(sep, "/"))

/** The files of other folders that `file` imports, re-exports or names in a type, and must not. */
const forbiddenImports = (file: string, source: string) => {
  const own = folderOf(file)
  return [...source.matchAll(/\b(?:from|import)\s*\(?\s*["`](\.[^"`]*)["`]/g)]
    .map(([, specifier]) => posix.join(posix.dirname(file), specifier))
    .filter((target) => {
      const other = folderOf(target)
      return other !== undefined && other !== own && rowOf(other) >= rowOf(own)
    })
    .map((target) => `${file} imports ${target}`)
}

const files = pathsUnder("src/internal", "isFile")

it("keeps every file of src/internal in a folder that has a row", () => {
  expect(files.filter((file) => rowOf(folderOf(file)) === -1)).toEqual([])
})

it("lets a folder import only from the rows above its own", () => {
  expect(files.flatMap((file) => forbiddenImports(file, readFileSync(fromRoot(file), "utf8")))).toEqual([])
})

it("has a folder in src/internal for each one in test/internal", () => {
  const sources = pathsUnder("src/internal", "isDirectory")
  const tests = pathsUnder("test/internal", "isDirectory")
  expect(tests.filter((folder) => !sources.includes(folder.replace("test", "src")))).toEqual([])
})

it.each([
  ['import { a } from "../../cli/a.ts"', 1],
  ['import type {\n  A\n} from "../../cli/a.ts"', 1],
  ['import "../../cli/a.ts"', 1],
  ['export * from "../../cli/a.ts"', 1],
  ['const a = await import(\n  "../../cli/a.ts"\n)', 1],
  ['type A = import("../../cli/a.ts").A', 1],
  ['import { a } from "../../client/a.ts"', 1],
  ['import { a } from "../../server/a.ts"', 0],
  ['import { a } from "../a.ts"', 0],
  ['import { a } from "../../../Errors.ts"', 0]
])("judges %j in transport/http", (source, faults) => {
  expect(forbiddenImports("src/internal/transport/http/a.ts", source)).toHaveLength(faults)
})
