/**
 * Runs the official conformance suite against examples/everything.ts, alone and behind `sluice-mcp proxy`, and against
 * that proxy as a client, and against a login. Build first; `npm run conformance` does. An argument, `direct`, `gateway`,
 * `client` or `authorization`, picks one.
 */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { startService } from "../test/fixtures/service.mjs"
import { User } from "../test/fixtures/user.mjs"

const tasks = [
  "tasks-lifecycle",
  "tasks-capability-negotiation",
  "tasks-wire-fields",
  "tasks-request-state-removal",
  "tasks-mrtr-input",
  "tasks-request-headers",
  "tasks-dispatch-and-envelope",
  "tasks-status-notifications",
  "tasks-required-task-error",
  "tasks-mrtr-composition"
]

/** The suite skips their checks, and calls that a pass, for a server that does not declare skills or lists none. */
const skills = ["sep-2640-skills-enumeration", "sep-2640-skills-manifest", "sep-2640-skills-directory"]

/** The suite skips every check of these, whatever the server does. They must still run, and must not fail. */
const checkingNothing = ["tasks-status-notifications"]

/** It sends an answer with no `requestState`, which a gateway passes on only with `--replay`. */
const droppingState = "input-required-result-ignore-extra-params"

/** `scored` is how many scenarios the revision requires. The suite also runs `unscored` ones, and these must pass too. */
const runs = [
  { revision: "2025-11-25", scored: 30, unscored: ["server-session-lifecycle", "json-schema-2020-12"] },
  {
    revision: "2026-07-28",
    scored: 37,
    unscored: ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"],
    extensions: { tasks, skills }
  }
]

/** For each revision, how many scenarios the suite has for a client: those of the protocol, and those of signing in. */
const clientRuns = { "2025-11-25": { protocol: 5, auth: 14 }, "2026-07-28": { protocol: 12, auth: 25 } }

const fromRoot = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url))
const suite = fromRoot("node_modules/@modelcontextprotocol/conformance")

const everything = fromRoot("build/examples/everything.js")
const listen = ["-t", "http", "--address", "127.0.0.1:0"]

/** `cannotPass` has the scenarios that docs/protocol.md explains. One of them that passes fails the run too. */
const servers = {
  direct: { cannotPass: [] },
  gateway: {
    // On stdio a log message names no call, and so would reach none of the suite's many anonymous clients.
    proxy: [fromRoot("dist/bin.js"), "proxy", ...listen, "--roots"],
    cannotPass: tasks.filter((scenario) => ![...checkingNothing, "tasks-required-task-error"].includes(scenario))
  }
}

/** Starts a program, and keeps all that it prints. */
const start = (args, cwd, env = {}) => {
  const child = spawn(process.execPath, args, {
    cwd,
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
    timeout: 600_000
  })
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

/** A warning counts as a failure, and so do a scenario in which nothing was checked and any skipped check of skills. */
const problemsOf = (scenario, results) => {
  // The name ends in a time, and a later run takes the place of an earlier one.
  const folder = readdirSync(results)
    .toSorted()
    .findLast((name) => new RegExp(`^(?:server-|authorization-server-)?${scenario}-\\d{4}-`).test(name))
  if (folder === undefined || readdirSync(join(results, folder)).length === 0) return ["it did not run to its end"]
  const checks = JSON.parse(readFileSync(join(results, folder, "checks.json"), "utf8"))
  const failing = ["FAILURE", "WARNING", ...(scenario.startsWith("sep-2640") ? ["SKIPPED"] : [])]
  const problems = checks
    .filter(({ status }) => failing.includes(status))
    .map(({ id, errorMessage, description }) => `${id}: ${errorMessage ?? description}`)
  const checked = checks.some(({ status }) => status === "SUCCESS")
  return problems.length > 0 || checked || checkingNothing.includes(scenario) ? problems : ["it checked nothing"]
}

/** Prints one line for the group and one for each problem, and says whether `expected` scenarios all ended as they should. */
const report = (label, scenarios, expected, results, cannotPass) => {
  const outcomes = scenarios.map((scenario) => ({ scenario, problems: problemsOf(scenario, results) }))
  const passed = outcomes.filter(({ problems }) => problems.length === 0).length
  console.log(`${label}: ${passed} of ${scenarios.length} passed`)
  const surprises = outcomes.filter(({ scenario, problems }) => problems.length > 0 !== cannotPass.includes(scenario))
  for (const { scenario, problems } of surprises) {
    for (const each of problems.length > 0 ? problems : ["it passes now"]) console.log(`  ${scenario}: ${each}`)
  }
  for (const each of cannotPass) if (scenarios.includes(each)) console.log(`  ${each} is not expected to pass`)
  for (const each of checkingNothing) if (scenarios.includes(each)) console.log(`  ${each} checks nothing yet`)
  if (scenarios.length !== expected) console.log(`  expected ${expected} scenarios`)
  return surprises.length === 0 && scenarios.length === expected
}

const check = async (name, { revision, scored, unscored, extensions = {} }, [url, replayingUrl], scratch) => {
  const { cannotPass } = servers[name]
  const results = mkdtempSync(join(scratch, `${revision}-`))
  const flags = ["--url", url, "--requirements", revision, "--output-dir", results]
  const run = start([join(suite, "dist/index.js"), "server", ...flags], scratch)
  const [code] = await run.closed
  const runAlone = (scenario, at) =>
    start(
      [join(suite, "dist/index.js"), "server", "--url", at, "--scenario", scenario, "--output-dir", results],
      scratch
    ).closed
  // No revision's requirements name these, so each takes a run of its own.
  for (const scenario of extensions.skills ?? []) await runAlone(scenario, url)
  if (replayingUrl !== undefined && requiredBy(revision).includes(droppingState))
    await runAlone(droppingState, replayingUrl)
  const group = (label, all, expected = all.length) =>
    report(`${name}, ${revision}, ${label}`, all, expected, results, cannotPass)
  const verdicts = [
    group("required", requiredBy(revision), scored),
    group(`unscored (${unscored.join(", ")})`, unscored),
    ...Object.entries(extensions).map(([extension, all]) => group(extension, all))
  ]
  if (code !== 0) console.log(`The suite exited with ${code}. The end of its output:\n${run.output.slice(-4000)}`)
  return code === 0 && verdicts.every(Boolean)
}

const checkClient = async (scratch) => {
  const program = join(suite, "dist/index.js")
  const listing = start([program, "list", "--client"], scratch)
  await listing.closed
  const all = [...listing.output.matchAll(/- (\S+) \[(.*)\]/g)]
  const command = `"${process.execPath}" "${fromRoot("scripts/conformance-client.mjs")}"`
  const verdicts = []
  for (const [revision, expected] of Object.entries(clientRuns)) {
    const results = mkdtempSync(join(scratch, `${revision}-`))
    for (const [group, count] of Object.entries(expected)) {
      // The extensions of OAuth are for programs that sign in without a user, or prove a key, which the command does not do.
      const hasExtensions = revision === "2026-07-28" && group === "protocol"
      const scenarios = all
        .filter(([, scenario]) => scenario.startsWith("auth/") === (group === "auth"))
        .filter(([, , tags]) => tags.includes(revision) || (tags === "extension" && hasExtensions))
        .map(([, scenario]) => scenario)
      for (const scenario of scenarios) {
        const flags = ["--scenario", scenario, "--spec-version", revision, "--force", "--output-dir", results]
        await start([program, "client", "--command", command, ...flags], scratch).closed
      }
      const names = scenarios.map((scenario) => scenario.replace("auth/", ""))
      verdicts.push(
        report(`client, ${revision}, ${group}`, names, count, group === "auth" ? join(results, "auth") : results, [])
      )
    }
  }
  return verdicts.every(Boolean)
}

const freePort = async () => {
  const server = createServer().listen(0, "127.0.0.1")
  await once(server, "listening")
  const { port } = server.address()
  await once(server.close(), "close")
  return port
}

/** The suite prints a URL for its user, who signs in at a mock provider. */
const checkAuthorization = async (scratch) => {
  const [provider, port, callbackPort] = [await startService(), await freePort(), await freePort()]
  const root = `http://127.0.0.1:${port}`
  const PROVIDER = JSON.stringify({ ...provider.client, url: provider.url })
  const env = { PROVIDER, PUBLIC_URL: root, SLUICE_MCP_STATE_DIR: scratch }
  const server = start(
    [fromRoot("test/fixtures/login.mjs"), "-t", "http", "--address", `127.0.0.1:${port}`],
    scratch,
    env
  )
  try {
    const resource = await urlOf(server)
    const metadata = {
      redirect_uris: [`http://127.0.0.1:${callbackPort}/callback`],
      token_endpoint_auth_method: "none"
    }
    const registration = await fetch(`${root}/oauth/register`, { method: "POST", body: JSON.stringify(metadata) })
    const results = mkdtempSync(join(scratch, "results-"))
    const flags = {
      url: root,
      "client-id": (await registration.json()).client_id,
      resource,
      port: callbackPort,
      "output-dir": results
    }
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`)
    const run = start([join(suite, "dist/index.js"), "authorization", ...args], scratch)
    let visit
    run.child.stdout.on("data", () => {
      const url = /^(\S+\/oauth\/authorize\?\S+)\n/m.exec(run.output)?.[1]
      if (url !== undefined) visit ??= new User("ada").goThrough(url).catch(() => run.child.kill())
    })
    const [code] = await run.closed
    const scenarios = ["authorization-server-metadata-endpoint", "authorization-code-grant"]
    return report("authorization", scenarios, 2, results, []) && code === 0
  } finally {
    server.child.kill()
    await server.closed
    provider.close()
  }
}

const others = { client: checkClient, authorization: checkAuthorization }

if (Number.parseInt(process.versions.node) < 22) {
  console.error(`The conformance suite needs Node 22 or later, and this is Node ${process.versions.node}.`)
  process.exit(1)
}

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys({ ...servers, ...others })) {
  const scratch = mkdtempSync(join(tmpdir(), "conformance-"))
  if (name in others) {
    if (!(await others[name](scratch))) process.exitCode = 1
    rmSync(scratch, { recursive: true, force: true })
    continue
  }
  const { proxy } = servers[name]
  const programs = [start([everything, ...listen], scratch)]
  try {
    const url = await urlOf(programs[0])
    const proxies =
      proxy === undefined ? [] : [[], ["--replay"]].map((more) => start([...proxy, ...more, "--url", url], scratch))
    programs.unshift(...proxies)
    const urls = proxy === undefined ? [url] : await Promise.all(proxies.map(urlOf))
    const verdicts = []
    for (const run of runs) verdicts.push(await check(name, run, urls, scratch))
    if (verdicts.every(Boolean)) continue
    process.exitCode = 1
    console.log(`The end of the server's log:\n${programs[0].output.slice(-4000)}`)
  } finally {
    for (const { child, closed } of programs) {
      child.kill()
      await closed
    }
    rmSync(scratch, { recursive: true, force: true })
  }
}
