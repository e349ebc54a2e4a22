import { spawnSync } from "node:child_process"
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { beforeAll, describe, expect, it } from "vitest"
import { codes } from "../src/Errors.ts"
import { connectClient, stdioClients } from "./support/clients.ts"
import { fromRoot } from "./support/process.ts"

const pages = [
  "README.md",
  "CHANGELOG.md",
  "CONTRIBUTING.md",
  ...readdirSync(fromRoot("docs")).map((name) => `docs/${name}`)
].filter((page) => page.endsWith(".md"))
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
  writeFileSync(join(folder, "plain.mjs"), blocksOf("README.md", "ts")[1])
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

  it("are all in the README's table", () => {
    const table = read("README.md").split("## Docs")[1]
    expect(pages.filter((page) => page.startsWith("docs/") && !table.includes(`](${page})`))).toEqual([])
  })

  it("quote, for troubleshooting, only messages that the source has", () => {
    const source = readdirSync(fromRoot("src"), { recursive: true, encoding: "utf8" })
      .filter((name) => name.endsWith(".ts"))
      .map((name) => read(`src/${name}`))
      .join("\n")
    const firstCells = read("docs/troubleshooting.md").match(/^\| `[^|]*/gm)
    const parts = firstCells.flatMap((cell) => [...cell.matchAll(/`(.*?)`/g)].flatMap(([, text]) => text.split("…")))
    expect(parts.filter((part) => !source.includes(part.trim()))).toEqual([])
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

describe("the README's program without Effect", () => {
  it("imports nothing from effect", () => {
    expect(blocksOf("README.md", "ts")[1]).not.toMatch(/from "@?effect/)
  })

  it.each(stdioClients)("asks, reports progress and is cancelled by $name", async (kind) => {
    const { call } = await connectClient(kind, {
      args: ["--import", fromRoot("test/fixtures/second-sleep.mjs"), join(folder, "plain.mjs")],
      capabilities: { elicitation: { form: {} } },
      answers: {
        "elicitation/create": ({ message }) => ({ action: "accept", content: { ok: message !== "Erase ideas?" } })
      }
    })
    const textOf = async (ids) => (await call("erase", { ids })).content[0].text
    expect(await textOf(["nothing"])).toBe('There is no note "nothing"')
    expect(await textOf(["ideas"])).toBe("Kept")

    // Left to run, this would erase "ideas" before the next call ends.
    const ids = [...Array.from({ length: 9 }, () => "shopping"), "ideas"]
    const controller = new AbortController()
    const onprogress = ({ total }) => total === ids.length && controller.abort(new Error("Stop"))
    await expect(call("erase", { ids }, { signal: controller.signal, onprogress })).rejects.toThrow("Stop")
    expect(await textOf(Array.from({ length: 10 }, () => "travel"))).toBe("Erased 10, and 1 left")
  })
})

/** Saves one of a page's programs as `server.mjs`, in a folder of its own, and gives that folder. */
const project = (name, page, index) => {
  const cwd = join(folder, name)
  mkdirSync(cwd)
  writeFileSync(join(cwd, "server.mjs"), blocksOf(page, "ts")[index])
  return cwd
}

describe("the tutorial", () => {
  const page = "docs/tutorial.md"

  it.each([0, 1])("shows what the commands print for its server %i", { timeout: 60_000 }, (index) => {
    const cwd = project(`tutorial-${index}`, page, index)
    const steps = blocksOf(page, "console")[index].split("$ npx sluice-mcp ").slice(1)
    expect(steps.length).toBeGreaterThan(1)
    for (const step of steps) {
      const [words, ...printed] = step.split("\n")
      const command = `node ../node_modules/sluice-mcp/dist/bin.js ${words}`
      expect(spawnSync("sh", ["-c", command], { cwd, encoding: "utf8" }).stdout, words).toBe(printed.join("\n"))
    }
  })

  it.each([
    { host: "Claude Desktop", index: 0, key: "mcpServers", placeholder: "/absolute/path/to" },
    { host: "VS Code", index: 1, key: "servers", placeholder: "${workspaceFolder}" }
  ])("ends in a server that works, started as its entry for $host says", async ({ index, key, placeholder }) => {
    const home = project(`tutorial-${key}`, page, 1)
    const { command, args } = JSON.parse(blocksOf(page, "json")[index])[key].notes
    expect(command).toBe("node")
    const { call } = await connectClient(stdioClients[0], { args: args.map((arg) => arg.replace(placeholder, home)) })

    await call("save_note", { title: "shopping", text: "Milk" })
    expect(readFileSync(join(home, "notes/shopping"), "utf8")).toBe("Milk")
    expect((await call("read_note", { title: "shopping" })).content).toEqual([{ type: "text", text: "Milk" }])
    expect((await call("list_notes")).structuredContent).toEqual({ titles: ["shopping"] })
    expect((await call("save_note", { title: "../secret", text: "Milk" })).isError).toBe(true)
    expect(existsSync(join(home, "secret"))).toBe(false)
  })
})

describe("the move from the official SDK", () => {
  const both = (name, use) =>
    Promise.all(
      [0, 2, 1].map(async (index) => {
        const cwd = project(`${name}-${index}`, "docs/migrating.md", index)
        // The first step replaces the last line of the first program.
        const [before, step] = blocksOf("docs/migrating.md", "ts")
        const mounted = before.replace(/^await server.connect.*/m, () =>
          step.replace(/^(?:declare|import type) .*/gm, "")
        )
        if (index === 1) writeFileSync(join(cwd, "server.mjs"), mounted)
        return use(await connectClient(stdioClients[0], { args: ["server.mjs"], cwd }))
      })
    )

  it("gives a client the same answers before and after", async () => {
    const [before, after, mounted] = await both("same", async ({ client, call }) => ({
      server: client.getServerVersion(),
      tools: (await client.listTools()).tools.map(({ name, description, inputSchema, outputSchema }) => [
        name,
        description,
        inputSchema.properties,
        inputSchema.required,
        outputSchema?.properties
      ]),
      templates: await client.listResourceTemplates(),
      sold: await call("sell", { product: "apples", amount: 5 }),
      refused: await call("sell", { product: "pears", amount: 5 }),
      counted: await call("count", { product: "apples" }),
      read: await client.readResource({ uri: "stock://apples" }),
      prompt: await client.getPrompt({ name: "advert", arguments: { product: "pears" } })
    }))
    expect([after, mounted]).toEqual([before, before])
    expect(after.counted.structuredContent).toEqual({ left: 7 })
    expect(after.refused).toEqual({ isError: true, content: [{ type: "text", text: "Only 3 left" }] })
  })

  it("differs where the page says", async () => {
    const [before, after] = await both("different", async ({ client, call }) => {
      const passes = (name, input) =>
        call(name, input).then(
          ({ isError }) => !isError,
          () => false
        )
      return {
        repairs: await passes("sell", { product: "apples", amount: "2" }),
        takesInvalid: await passes("sell", { product: "apples", amount: 0 }),
        takesLarge: await passes("count", { product: "x".repeat(256 * 1024) }),
        namesDialect: "$schema" in (await client.listTools()).tools[0].inputSchema
      }
    })
    expect(before).toEqual({ repairs: false, takesInvalid: false, takesLarge: true, namesDialect: true })
    expect(after).toEqual({ repairs: true, takesInvalid: false, takesLarge: false, namesDialect: false })
  })
})
