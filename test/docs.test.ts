import { spawnSync } from "node:child_process"
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { beforeAll, describe, expect, it } from "vitest"
import { codes } from "../src/Errors.ts"
import { connectClient, stdioClients } from "./support/clients.ts"
import { fromRoot } from "./support/process.ts"

const pages = ["README.md", "CONTRIBUTING.md", ...readdirSync(fromRoot("docs")).map((name) => `docs/${name}`)].filter(
  (page) => page.endsWith(".md")
)
const read = (page) => readFileSync(fromRoot(page), "utf8")
const blocksOf = (page, language) =>
  [...read(page).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, "gms"))].map(([, code]) => code)

// A project that has the package installed. It finds all else in our own `node_modules`.
const folder = fromRoot("build/docs")

beforeAll(() => {
  rmSync(folder, { recursive: true, force: true })
  for (const name of ["dist", "package.json"]) {
    cpSync(fromRoot(name), join(folder, "node_modules/sluice-mcp", name), { recursive: true })
  }
  writeFileSync(join(folder, "package.json"), '{"type":"module"}')
  writeFileSync(join(folder, "server.mjs"), blocksOf("README.md", "ts")[0])
})

describe("the docs", () => {
  it("have TypeScript that compiles, in a project that writes declarations", () => {
    const samples = pages.flatMap((page) =>
      blocksOf(page, "ts").map((code, index) => [`${page.replace(/\W/g, "-")}-${index}.ts`, code])
    )
    for (const [name, code] of samples) writeFileSync(join(folder, name), code)
    cpSync(fromRoot("test/fixtures/library.ts"), join(folder, "library.ts"))
    const compilerOptions = { rootDir: ".", outDir: "out" }
    writeFileSync(
      join(folder, "tsconfig.json"),
      JSON.stringify({ extends: "../../tsconfig.json", compilerOptions, include: ["*.ts"] })
    )

    const { stdout, status } = spawnSync(fromRoot("node_modules/.bin/tsc"), ["-p", folder], { encoding: "utf8" })
    expect(samples.length).toBeGreaterThan(10)
    expect({ stdout, status }).toEqual({ stdout: "", status: 0 })
  })

  it("link only to files and headings that exist", () => {
    const anchorsOf = (page) =>
      [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-")
      )
    const broken = pages.flatMap((page) =>
      [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].flatMap(([link, path, anchor]) => {
        const target = path === "" ? page : join(dirname(page), path)
        return existsSync(fromRoot(target)) && (anchor === undefined || anchorsOf(target).includes(anchor))
          ? []
          : [`${page}: ${link}`]
      })
    )
    expect(broken).toEqual([])
  })

  it("give every error its code", () => {
    const rows = read("docs/errors.md").split("## Codes")[1].split("\n")
    for (const [tag, code] of Object.entries(codes))
      expect(
        rows.find((row) => row.includes(`\`${tag}\``)),
        tag
      ).toContain(String(code))
  })
})

describe("the README's program", () => {
  const greets = async (kind, args) => {
    const { call } = await connectClient(kind, { args })
    expect((await call("hello_world", { name: "雷N" })).content).toEqual([{ type: "text", text: "Hello, 雷N!" }])
  }

  it.each(stdioClients)("answers $name, started as its mcpServers entry says", async (kind) => {
    const { command, args } = JSON.parse(blocksOf("README.md", "json")[0]).mcpServers.demo
    expect(command).toBe("node")
    await greets(
      kind,
      args.map((arg) => arg.replace("/absolute/path/to", folder))
    )
  })

  it("answers when bundled by the command in the docs", async () => {
    const command = blocksOf("docs/running.md", "sh").find((block) => block.startsWith("esbuild"))
    const env = { ...process.env, PATH: `${fromRoot("node_modules/.bin")}:${process.env.PATH}` }
    expect(spawnSync("sh", ["-c", command], { cwd: folder, env }).status).toBe(0)
    await greets(stdioClients[0], [join(folder, "server.bundle.mjs")])
  })
})
