// Installs the package in empty folders, from `npm pack` with npm and pnpm and from a git URL, and has the command and the README's program
// answer a call there. The git install sees only what is committed.
import { deepStrictEqual } from "node:assert"
import { execFileSync } from "node:child_process"
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"

const root = fileURLToPath(new URL("..", import.meta.url))
const scratch = mkdtempSync(join(tmpdir(), "sluice-mcp-install-"))
const run = (cwd, command, args, input) =>
  execFileSync(command, args, { cwd, input, encoding: "utf8", timeout: 600_000 })

const readme = readFileSync(join(root, "README.md"), "utf8")
const [, program] = /^```ts\n(.*?)^```$/ms.exec(readme)
const peers = /^npm install \S+\.tgz (.*)$/m.exec(readme)[1].split(" ")
const npm = ["npm", "install", "--no-audit", "--no-fund", "--loglevel=error"]
const pnpm = [join(root, "node_modules/.bin/pnpm"), "add", "--reporter=silent", `--store-dir=${join(scratch, "store")}`]
const params = { name: "hello_world", arguments: { name: "雷N" } }
const request = `${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params })}\n`

const check = (name, [installer, ...words]) => {
  const folder = join(scratch, name)
  mkdirSync(folder)
  writeFileSync(join(folder, "package.json"), "{}")
  writeFileSync(join(folder, "server.mjs"), program)
  run(folder, installer, words)
  for (const [command, ...args] of [["node_modules/.bin/sluice-mcp"], [process.execPath, "server.mjs"]]) {
    deepStrictEqual(JSON.parse(run(folder, command, args, request)).result, {
      content: [{ type: "text", text: "Hello, 雷N!" }]
    })
  }
  console.log(`Installed from ${name}: the command and the README's program both answer`)
}

try {
  run(root, "npm", ["pack", "--loglevel=error", "--pack-destination", scratch])
  const tarball = join(scratch, readdirSync(scratch)[0])
  run(root, "node_modules/.bin/publint", ["--strict", tarball])
  run(root, "node_modules/.bin/attw", ["--profile", "esm-only", tarball])
  check("pack", [...npm, tarball, ...peers])
  check("pnpm", [...pnpm, tarball, ...peers])
  check("git", [...npm, `git+${pathToFileURL(root).href}#${run(root, "git", ["rev-parse", "HEAD"]).trim()}`])
} catch (error) {
  console.error(error.stdout ?? "")
  throw error
} finally {
  rmSync(scratch, { recursive: true, force: true })
}
