/** Runs the official conformance suite against examples/everything.ts. Build first; `npm run conformance` does. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"

/** `scored` is how many scenarios the revision requires. The suite also runs `unscored` ones, and these must pass too. */
const runs = [
  { revision: "2025-11-25", scored: 30, unscored: ["server-session-lifecycle", "json-schema-2020-12"] },
  {
    revision: "2026-07-28",
    scored: 37,
    unscored: ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"]
  }
]

const fromRoot = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url))
const suite = fromRoot("node_modules/@modelcontextprotocol/conformance")

/** Starts a program, and keeps all that it prints. */
const start = (args, cwd) => {
  const child = spawn(process.execPath, args, { cwd, stdio: ["ignore", "pipe", "pipe"], timeout: 600_000 })
  const program = { child, output: "", closed: once(child, "close") }
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (program.output += text))
  return program
}

const urlOf = (server) =>
  new Promise((resolve, reject) => {
    server.child.stderr.on("data", () => {
      const url = /listening on (\S+)\s/.exec(server.output)?.[1]
      if (url !== undefined) resolve(url)
    })
    server.child.on("close", () => reject(new Error(`The server did not start:\n${server.output}`)))
  })

const requiredBy = (revision) => {
  const yaml = readFileSync(join(suite, "requirements", `${revision}.yaml`), "utf8")
  return /^server:\n((?: +- .+\n)+)/m.exec(yaml)?.[1].match(/(?<=- )\S+/g) ?? []
}

/** A warning counts as a failure, and so does a scenario in which nothing was checked. */
const problemsOf = (scenario, results) => {
  const folder = readdirSync(results).find((name) => name.replace(/-\d{4}-\d\d-\d\dT.*/, "") === `server-${scenario}`)
  if (folder === undefined || readdirSync(join(results, folder)).length === 0) return ["it did not run to its end"]
  const checks = JSON.parse(readFileSync(join(results, folder, "checks.json"), "utf8"))
  const problems = checks
    .filter(({ status }) => status === "FAILURE" || status === "WARNING")
    .map(({ id, errorMessage, description }) => `${id}: ${errorMessage ?? description}`)
  return problems.length > 0 || checks.some(({ status }) => status === "SUCCESS") ? problems : ["it checked nothing"]
}

/** Prints one line for the group and one for each problem, and says whether `expected` scenarios all passed. */
const report = (label, scenarios, expected, results) => {
  const outcomes = scenarios.map((scenario) => ({ scenario, problems: problemsOf(scenario, results) }))
  const passed = outcomes.filter(({ problems }) => problems.length === 0).length
  console.log(`${label}: ${passed} of ${scenarios.length} passed`)
  for (const { scenario, problems } of outcomes) for (const each of problems) console.log(`  ${scenario}: ${each}`)
  if (scenarios.length !== expected) console.log(`  expected ${expected} scenarios`)
  return passed === expected && scenarios.length === expected
}

const check = async ({ revision, scored, unscored }, url, scratch) => {
  const results = mkdtempSync(join(scratch, `${revision}-`))
  const flags = ["--url", url, "--requirements", revision, "--output-dir", results]
  const run = start([join(suite, "dist/index.js"), "server", ...flags], scratch)
  const [code] = await run.closed
  const verdicts = [
    report(`${revision}, required`, requiredBy(revision), scored, results),
    report(`${revision}, unscored (${unscored.join(", ")})`, unscored, unscored.length, results)
  ]
  if (code !== 0) console.log(`The suite exited with ${code}. The end of its output:\n${run.output.slice(-4000)}`)
  return code === 0 && verdicts.every(Boolean)
}

if (Number.parseInt(process.versions.node) < 22) {
  console.error(`The conformance suite needs Node 22 or later, and this is Node ${process.versions.node}.`)
  process.exit(1)
}

const scratch = mkdtempSync(join(tmpdir(), "conformance-"))
const server = start([fromRoot("build/examples/everything.js"), "-t", "http", "--address", "127.0.0.1:0"], scratch)
try {
  const url = await urlOf(server)
  for (const run of runs) if (!(await check(run, url, scratch))) process.exitCode = 1
  if (process.exitCode === 1) console.log(`The end of the server's log:\n${server.output.slice(-4000)}`)
} finally {
  server.child.kill()
  await server.closed
  rmSync(scratch, { recursive: true, force: true })
}
