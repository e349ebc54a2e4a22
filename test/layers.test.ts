/** The layout of the source. Where Node may be used is a rule of the linter, in `.oxlintrc.json`. */
import { readdirSync, readFileSync } from "node:fs"
import { join, posix, relative, sep } from "node:path"
import { describe, expect, it } from "vitest"
import { fromRoot } from "./support/process.ts"

/** The folders of `src/internal`. Each imports only from itself and from the rows above its own. */
const rows = [
  ["base"],
  ["schema"],
  ["protocol"],
  ["limits"],
  ["dispatch"],
  ["store"],
  ["server"],
  ["oauth"],
  ["transport", "client"],
  ["features"],
  ["cli"]
]

/** The folders of `features`, each with what it may import of the others. All may import `features/options.ts`. */
const features: Record<string, ReadonlyArray<string>> = {
  accounts: [],
  admin: [],
  apps: [],
  // It passes an upstream's apps, paged results and skills on, and must not declare tasks to one.
  gateway: ["accounts/account.ts", "apps/host.ts", "apps/spec.ts", "paging/page.ts", "skills/", "tasks/spec.ts"],
  // Those who have signed in may connect accounts.
  login: ["accounts/site.ts"],
  // It reads more of a response if the result will be paged.
  openapi: ["paging/settings.ts"],
  paging: [],
  // It knows the tools of an upstream that lead to other tools.
  roles: ["paging/page.ts", "search/spec.ts", "tasks/spec.ts"],
  search: [],
  skills: [],
  tasks: [],
  // The test client declares apps, so that it can call the tools that are only for a page.
  testing: ["apps/spec.ts"],
  toolkit: []
}
const featureOptions = "src/internal/features/options.ts"

/** The tests in `test/` itself that are about the whole package. Any other is named after a public module. */
const packageTests = ["api", "docs", "layers", "reference", "runtimes", "startup", "types"]

/** The text of each file, by its path from the root. */
type Tree = Record<string, string>

const rowOf = (folder: string) => rows.findIndex((row) => row.includes(folder))
const folderOf = (path: string) => /^src\/internal\/([^/]+)\//.exec(path)?.[1]
const featureOf = (path: string) => /^src\/internal\/features\/([^/]+)\//.exec(path)?.[1]
const isPublic = (path: string) => /^src\/[^/]+$/.test(path)

const conditional: Record<string, Record<string, string>> = JSON.parse(
  readFileSync(fromRoot("package.json"), "utf8")
).imports

/** The files that `file` imports, lazily too, re-exports or names in a type. A `#name` stands for all that it can be. */
const importsOf = (tree: Tree, file: string): Array<string> =>
  [...(tree[file] ?? "").matchAll(/\b(?:from|import)\s*\(?\s*["`]([.#][^"`]*)["`]/g)].flatMap(([, specifier]) =>
    specifier.startsWith("#")
      ? Object.values(conditional[specifier]).map((path) => path.replace(/^\.\/dist(.*)\.js$/, "src$1.ts"))
      : posix.join(posix.dirname(file), specifier)
  )

/** The internal files that `file` imports itself, or through public modules alone. */
const internalsOf = (tree: Tree, file: string) => {
  const reached = new Set(importsOf(tree, file))
  for (const path of reached) if (isPublic(path)) for (const next of importsOf(tree, path)) reached.add(next)
  return [...reached].filter((path) => !isPublic(path))
}

const sourcesIn = (tree: Tree) => Object.keys(tree).filter((path) => path.startsWith("src/"))

const misplaced = (tree: Tree) =>
  sourcesIn(tree).filter((file) => {
    if (isPublic(file) || file === featureOptions) return false
    return folderOf(file) === "features" ? !Object.hasOwn(features, featureOf(file)) : rowOf(folderOf(file)) === -1
  })

/** Since `features` is below the core, this also keeps the core from importing a feature. */
const againstTheOrder = (tree: Tree) =>
  sourcesIn(tree)
    .filter((file) => !isPublic(file))
    .flatMap((file) =>
      internalsOf(tree, file)
        .filter((target) => folderOf(target) !== folderOf(file) && rowOf(folderOf(target)) >= rowOf(folderOf(file)))
        .map((target) => `${file} imports ${target}`)
    )

/** A feature may use a public module, as any program may. */
const betweenFeatures = (tree: Tree) =>
  sourcesIn(tree)
    .filter((file) => featureOf(file) !== undefined)
    .flatMap((file) =>
      importsOf(tree, file)
        .filter((target) => ![undefined, featureOf(file)].includes(featureOf(target)))
        .filter((target) => !features[featureOf(file)]?.some((path) => target.includes(`/features/${path}`)))
        .map((target) => `${file} imports ${target}`)
    )

const circles = (tree: Tree) => {
  const found: Array<string> = []
  const done = new Set<string>()
  const visit = (file: string, path: ReadonlyArray<string>) => {
    if (path.includes(file)) found.push([...path.slice(path.indexOf(file)), file].join(" > "))
    else if (!done.has(file)) {
      for (const next of new Set(importsOf(tree, file))) visit(next, [...path, file])
      done.add(file)
    }
  }
  for (const file of sourcesIn(tree)) visit(file, [])
  return found
}

const unmirrored = (tree: Tree) =>
  Object.keys(tree).filter((file) => {
    if (file.startsWith("test/internal/")) {
      const folder = `${posix.dirname(file).replace("test", "src")}/`
      return folder === "src/internal/" || !sourcesIn(tree).some((source) => source.startsWith(folder))
    }
    if (!/^test\/.*\.test\.ts$/.test(file) || /^test\/(?:support|bench|clients|examples)\//.test(file)) return false
    const [name] = file.slice("test/".length).split(".")
    return !(`src/${name}.ts` in tree) && !packageTests.includes(name)
  })

describe("the source", () => {
  const tree: Tree = Object.fromEntries(
    ["src", "test"]
      .flatMap((root) => readdirSync(fromRoot(root), { recursive: true, withFileTypes: true }))
      .filter((entry) => entry.isFile())
      .map((entry) => relative(fromRoot(""), join(entry.parentPath, entry.name)).replaceAll(sep, "/"))
      .map((path) => [path, path.startsWith("src/") ? readFileSync(fromRoot(path), "utf8") : ""])
  )

  it("has exactly the folders of the layout", () => {
    const found = (nameOf: typeof folderOf) => new Set(sourcesIn(tree).flatMap((file) => nameOf(file) ?? []))
    expect(misplaced(tree)).toEqual([])
    expect(found(folderOf)).toEqual(new Set(rows.flat()))
    expect(found(featureOf)).toEqual(new Set(Object.keys(features)))
  })
  it("imports only from the rows above, even through a public module", () => expect(againstTheOrder(tree)).toEqual([]))
  it("keeps features apart, but for what is listed", () => expect(betweenFeatures(tree)).toEqual([]))
  it("has no circle of imports", () => expect(circles(tree)).toEqual([]))
  it("is mirrored by its tests", () => expect(unmirrored(tree)).toEqual([]))
})

describe("the rules", () => {
  it.each([
    ["src/internal/node/a.ts", 1],
    ["src/internal/a.ts", 1],
    ["src/other/a.ts", 1],
    ["src/internal/features/other/a.ts", 1],
    ["src/internal/features/a.ts", 1],
    ["src/internal/features/tasks/a.ts", 0],
    ["src/A.ts", 0]
  ])("judge the place of %s", (file, faults) => {
    expect(misplaced({ [file]: "" })).toHaveLength(faults)
  })

  it.each([
    ['import { a } from "../../cli/a.ts"', 1],
    ['import type {\n  A\n} from "../../cli/a.ts"', 1],
    ['import "../../cli/a.ts"', 1],
    ['export * from "../../cli/a.ts"', 1],
    ['const a = await import(\n  "../../cli/a.ts"\n)', 1],
    ['type A = import("../../cli/a.ts").A', 1],
    ['import { a } from "../../client/a.ts"', 1],
    ['import { a } from "../../features/tasks/a.ts"', 1],
    ['const a = await import("#node-files")', 1],
    ['import type { A } from "../../../WithFeature.ts"', 1],
    ['import type { A } from "../../../Outer.ts"', 1],
    ['import { a } from "../../../Plain.ts"', 0],
    ['import { a } from "../../server/a.ts"', 0],
    ['import { a } from "../a.ts"', 0]
  ])("judge %j in transport/http", (source, faults) => {
    const tree = {
      "src/internal/transport/http/a.ts": source,
      "src/WithFeature.ts": 'import "./internal/features/tasks/a.ts"',
      "src/Outer.ts": 'import "./WithFeature.ts"',
      "src/Plain.ts": 'import "./internal/base/a.ts"'
    }
    expect(againstTheOrder(tree)).toHaveLength(faults)
  })

  it.each([
    ["paging", "../tasks/spec.ts", 1],
    ["gateway", "../tasks/run.ts", 1],
    ["gateway", "../tasks/spec.ts", 0],
    ["paging", "../options.ts", 0],
    ["paging", "./b.ts", 0]
  ])("judge %s for importing %s", (feature, path, faults) => {
    expect(betweenFeatures({ [`src/internal/features/${feature}/a.ts`]: `import "${path}"` })).toHaveLength(faults)
  })

  it("find a circle that takes a type, a lazy import and a public module", () => {
    const tree = {
      "src/A.ts": 'import { b } from "./internal/features/tasks/b.ts"',
      "src/internal/features/tasks/b.ts": 'export const b = () => import("./c.ts")',
      "src/internal/features/tasks/c.ts": 'import type { A } from "../../../A.ts"'
    }
    expect(circles(tree)).toEqual([[...Object.keys(tree), "src/A.ts"].join(" > ")])
    expect(circles({ ...tree, "src/internal/features/tasks/c.ts": "" })).toEqual([])
  })

  it.each([
    ["test/internal/server/gone/a.test.ts", 1],
    ["test/internal/a.test.ts", 1],
    ["test/Gone.test.ts", 1],
    ["test/other/Tool.test.ts", 1],
    ["test/internal/server/a.test.ts", 0],
    ["test/Tool.system.test.ts", 0]
  ])("judge the place of %s", (file, faults) => {
    expect(unmirrored({ "src/Tool.ts": "", "src/internal/server/call/b.ts": "", [file]: "" })).toHaveLength(faults)
  })
})
