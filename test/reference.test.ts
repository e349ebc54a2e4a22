import { spawnSync } from "node:child_process"
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "vitest"
import { referenceOf } from "../scripts/reference-pages.mjs"
import { exportsOf } from "./support/declarations.ts"
import { fromRoot } from "./support/process.ts"

const { pages, examples, problems } = referenceOf(fromRoot("."))

const project = (name, files) => {
  const folder = fromRoot(`build/${name}`)
  rmSync(folder, { recursive: true, force: true })
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true })
    writeFileSync(join(folder, path), text)
  }
  return folder
}

describe("the API reference", () => {
  it("is what `npm run docs` writes", () => {
    const paths = ["docs/api.md", ...readdirSync(fromRoot("docs/api")).map((name) => `docs/api/${name}`)]
    expect(paths.sort()).toEqual(Object.keys(pages).sort())
    for (const path of paths)
      expect(readFileSync(fromRoot(path), "utf8"), `${path}: run npm run docs`).toBe(pages[path])
  })

  it("has a heading for every export", () => {
    for (const file of readdirSync(fromRoot("src")).filter((name) => /^[A-Z]/.test(name))) {
      const name = file.replace(".ts", "")
      const headings = pages[`docs/api/${name}.md`].match(/(?<=^## \w+\.)\w+$/gm)
      expect(headings.sort()).toEqual(exportsOf(fromRoot(`dist/${name}.d.ts`)))
    }
  })

  it("describes every export and option, and has an example for every function and service", () => {
    expect(problems).toEqual([])
  })

  it("reports a missing description, example or option comment", () => {
    const folder = project("reference-gaps", {
      "package.json": '{"exports":{"./Shop":"./dist/Shop.js"}}',
      "src/Shop.ts": "/** A shop. */",
      "dist/Shop.d.ts": [
        'export type { Options } from "./internal.ts";',
        "/** Opens it. */",
        "export declare const open: () => void;",
        "declare const Shop_base: Context.ServiceClass<Shop>;",
        "/** The service. */",
        "export declare class Shop extends Shop_base {\n}",
        "export type Id = string;"
      ].join("\n"),
      "dist/internal.d.ts": "/** Its options. */\nexport interface Options {\n    readonly hours?: number;\n}"
    })
    expect(referenceOf(folder).problems).toEqual([
      "Shop.open has no example",
      "Shop.Shop has no example",
      "Shop.Id has no description",
      "The option hours of Shop.Options has no description"
    ])
  })

  it("uses each export in its own example", () => {
    expect(examples.filter(({ title, code }) => !code.includes(title))).toEqual([])
  })

  it("has examples that compile against the built package", () => {
    const folder = project("reference", {
      ...Object.fromEntries(examples.map(({ title, code }, index) => [`${title}-${index}.ts`, code])),
      "package.json": '{"type":"module"}',
      "tsconfig.json": JSON.stringify({
        extends: "../../tsconfig.json",
        compilerOptions: { rootDir: ".", noEmit: true },
        include: ["*.ts"]
      })
    })
    for (const name of ["dist", "package.json"]) {
      cpSync(fromRoot(name), join(folder, "node_modules/sluice-mcp", name), { recursive: true })
    }
    const { stdout, status } = spawnSync(fromRoot("node_modules/.bin/tsc"), ["-p", folder], { encoding: "utf8" })
    expect({ stdout, status }).toEqual({ stdout: "", status: 0 })
  }, 60_000)

  it("links only to headings that exist", () => {
    const broken = Object.entries(pages).flatMap(([path, text]) =>
      [...text.matchAll(/\]\((\w+\.md)#(\w+)/g)]
        .filter(([, target, anchor]) => {
          const headings = pages[`docs/api/${target}`]?.match(/(?<=^## ).*/gm) ?? []
          return !headings.some((heading) => heading.replace(".", "").toLowerCase() === anchor)
        })
        .map(([link]) => `${path}: ${link}`)
    )
    expect(broken).toEqual([])
  })
})
