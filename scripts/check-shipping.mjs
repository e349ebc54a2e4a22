// Follows docs/shipping.md in an empty folder, with the library installed from `npm pack`. Its last table says what this checks.
import { deepStrictEqual, match, strictEqual } from "node:assert"
import { execFileSync, spawn, spawnSync } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { getMcpConfigForManifest } from "@anthropic-ai/mcpb"

const root = fileURLToPath(new URL("..", import.meta.url))
const scratch = mkdtempSync(join(tmpdir(), "sluice-mcp-shipping-"))
const [project, unpacked, image] = ["project", "unpacked", "image"].map((name) => join(scratch, name))
const page = readFileSync(join(root, "docs/shipping.md"), "utf8")
const blocksOf = (language) =>
  [...page.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, "gms"))].map(([, code]) => code)
const run = (script, cwd = project) => execFileSync("sh", ["-ec", script], { cwd, encoding: "utf8", timeout: 600_000 })

const [build, tryPackage, packBundle] = blocksOf("sh")
const [packageJson, manifest, serverJson] = blocksOf("json").map((text) => JSON.parse(text))
const [dockerfile] = blocksOf("dockerfile")
const greet = { name: "greet", arguments: { name: "Ada" } }

const install = () => {
  for (const folder of [join(project, "ship"), image]) mkdirSync(folder, { recursive: true })
  run(`npm pack --loglevel=error --pack-destination "${project}"`, root)
  writeFileSync(join(project, "package.json"), "{}")
  writeFileSync(join(project, "server.mjs"), blocksOf("ts")[0])
  run(/^npm install \S+\.tgz .*$/m.exec(readFileSync(join(root, "README.md"), "utf8"))[0])
  run(build)
  const files = { "package.json": packageJson, "manifest.json": manifest, "server.json": serverJson }
  for (const [name, value] of Object.entries(files)) writeFileSync(join(project, "ship", name), JSON.stringify(value))
}

const checkBundle = async () => {
  run(`${packBundle}npx mcpb unpack greeter.mcpb "${unpacked}"`)
  const given = {
    manifest,
    extensionPath: unpacked,
    systemDirs: {},
    userConfig: { greeting: "Hej" },
    pathSeparator: "/"
  }
  const { command, args, env } = await getMcpConfigForManifest(given)
  const input = `${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: greet })}\n`
  const reply = execFileSync(command, args, { cwd: scratch, env: { PATH: process.env.PATH, ...env }, input })
  deepStrictEqual(JSON.parse(reply).result.content, [{ type: "text", text: "Hej, Ada!" }])
}

const checkRegistry = () => {
  const [{ identifier, version }] = serverJson.packages
  deepStrictEqual([serverJson.name, identifier], [packageJson.mcpName, packageJson.name])
  const running = run("node ship/server.mjs --version").trim()
  deepStrictEqual([serverJson.version, version, packageJson.version, manifest.version], Array(4).fill(running))
}

const checkContainer = async () => {
  const lineOf = (start) => new RegExp(`^${start} (.*)$`, "m").exec(dockerfile)[1]
  copyFileSync(join(project, "ship/server.mjs"), join(image, "server.mjs"))
  const [name, ...value] = lineOf("ENV").split("=")
  const key = randomBytes(32).toString("hex")
  const env = { PATH: process.env.PATH, [name]: value.join("="), SLUICE_MCP_API_KEYS: `ada=${key}`, KEY: key }
  const [command, ...args] = JSON.parse(lineOf("CMD").replace("0.0.0.0:8081", "127.0.0.1:0"))
  const server = spawn(command, args, { cwd: image, env, timeout: 60_000 })
  try {
    const [, address] = /listening on http:\/\/([\d.:]+)/.exec(await once(server.stderr, "data"))
    const [probe, ...words] = JSON.parse(lineOf("HEALTHCHECK CMD").replace("127.0.0.1:8081", address))
    execFileSync(probe, words)
    const call = (...more) =>
      spawnSync("npx", ["sluice-mcp", "call", "greet", "name=Ada", "--url", `http://${address}/mcp`, ...more], {
        cwd: project,
        env: { ...process.env, KEY: key },
        encoding: "utf8"
      })
    strictEqual(call("--header", "X-API-Key: ${env:KEY}").stdout, "Hello, Ada!\n")
    match(call().stderr, /401/)
  } finally {
    server.kill("SIGTERM")
  }
  deepStrictEqual(await once(server, "exit"), [0, null])
}

try {
  install()
  match(run(tryPackage), /^Hello, Ada!$/m)
  await checkBundle()
  checkRegistry()
  await checkContainer()
  console.log("Shipped as docs/shipping.md says: the package, the bundle and the container's command all answer")
} finally {
  rmSync(scratch, { recursive: true, force: true })
}
