/** The audit log of a real process, under load from the official clients. */
import { spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import * as fs from "node:fs"
import { join } from "node:path"
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js"
import { describe, expect, it, onTestFinished } from "vitest"
import { connectClient, httpClients } from "../../support/clients.ts"
import { makeFolder } from "../../support/folder.ts"
import { bin, start, startHttp } from "../../support/process.ts"
import { closed, fixture } from "../../support/programs.ts"
import { eventually } from "../../support/wire.ts"

const args = [bin, fixture("audited")]
const newFile = () => join(makeFolder().cwd, "audit.jsonl")
const read = (path) => fs.readFileSync(path, "utf8")
const large = Array.from({ length: 7 }, () => "é".repeat(1000))

/** The SDK's transport for a client keeps its process to itself. That for a server takes any two streams. */
const callerOf = async (child) => {
  const client = new Client({ name: "test", version: "1" })
  child.once("close", () => client.close())
  await client.connect(new StdioServerTransport(child.stdout, child.stdin))
  child.stdin.setMaxListeners(0)
  return (name, input) => client.callTool({ name, arguments: input })
}

const overStdio = async (env) => {
  const program = start(args, { env })
  return Object.assign(program, { ended: closed(program), calls: [await callerOf(program.child)] })
}

const overHttp = async (env) => {
  const program = await startHttp(args, { env })
  const clients = await Promise.all(httpClients.map((kind) => connectClient(kind, { root: program.root })))
  const ended = closed(program).finally(() => Promise.all(clients.map(({ client }) => client.close())))
  return Object.assign(program, { ended, calls: clients.map(({ call }) => call) })
}

/** Gives another process, whose clock cannot be moved, the time to do what it must not. */
const leaveTime = (millis) => new Promise((resolve) => setTimeout(resolve, millis))

let sent = 0

/** Keeps `width` calls running at each client, until they fail or `stop` is called. `answered` has each one's `n`. */
const load = (calls, { width = 8, pad = [] } = {}) => {
  const answered: Array<string> = []
  let isOn = true
  const loop = async (call) => {
    while (isOn) {
      const n = `${sent++}`
      await call("work", { n, millis: sent % 4, pad })
      answered.push(n)
    }
  }
  const done = Promise.allSettled(calls.flatMap((call) => Array.from({ length: width }, () => loop(call))))
  const more = (count) => {
    const wanted = answered.length + count
    return eventually(() => answered.length >= wanted)
  }
  return { answered, done, more, stop: () => ((isOn = false), done) }
}

/** Throws unless the text is whole lines of JSON. */
const recordsIn = (text: string) => {
  const lines = text.split("\n")
  expect(lines.pop()).toBe("")
  return lines.map((line) => JSON.parse(line))
}

/** What a reader takes for records, who ends a line at any kind of break. */
const recordsAmong = (text: string) =>
  text.split(/[\n\r\u2028]/).flatMap((line) => {
    try {
      return [JSON.parse(line)].filter((value) => value.outcome)
    } catch {
      return []
    }
  })

const expectOneEach = (records, answered) => {
  const ok = new Set(records.filter(({ outcome }) => outcome === "ok").map((record) => record.arguments?.n))
  expect(answered.filter((n) => !ok.has(n))).toEqual([])
  const ns = records.flatMap((record) => record.arguments?.n ?? [])
  expect([new Set(ns).size, new Set(records.map(({ id }) => id)).size]).toEqual([ns.length, records.length])
}

describe("a clean stop under load", () => {
  it.each([
    ["HTTP", "SIGTERM", "a file"],
    ["HTTP", "SIGINT", "stderr"],
    ["stdio", "SIGTERM", "stderr"],
    ["stdio", "SIGINT", "a file"],
    ["stdio", "the end of stdin", "a file"],
    ["stdio", "the end of stdin", "stderr"]
  ])("over %s, at %s, leaves one record for each call in %s", async (transport, how, where) => {
    const AUDIT = where === "stderr" ? "-" : newFile()
    const server = await (transport === "HTTP" ? overHttp : overStdio)({ AUDIT })
    const stuck = server.calls.map((call, at) => call("work", { n: `stuck ${at}`, millis: 600_000, pad: [] }))
    void Promise.allSettled(stuck)
    const { answered, more, done } = load(server.calls)
    await more(200)
    if (how.startsWith("SIG")) server.child.kill(how)
    else server.child.stdin.end()
    expect(await server.ended).toBe(0)
    await done
    const records = AUDIT === "-" ? recordsAmong(server.stderr) : recordsIn(read(AUDIT))
    expectOneEach(records, answered)
    expect(records.filter((record) => record.arguments?.n.startsWith("stuck"))).toHaveLength(stuck.length)
  })
})

const hasPrlimit = spawnSync("prlimit", ["--version"]).status === 0
const withFullDisk = it.skipIf(!hasPrlimit && !process.env.CI)

/** A limit on a file's size cuts a write short just as a full disk does. Gives the calls that were answered. */
const fillAndFree = async (child, call, path) => {
  const limit = (size) => expect(spawnSync("prlimit", [`--pid=${child.pid}`, `--fsize=${size}:`]).status).toBe(0)
  limit(fs.statSync(path).size + 20_001)
  const { answered, done } = load([call])
  for (const { reason } of await done) expect(reason.message).toContain("the audit log cannot be written")
  limit("unlimited")
  await call("work", { n: "after", millis: 0, pad: [] })
  child.stdin.end()
  await once(child, "close")
  return answered.length + 1
}

const expectOk = (records, count) => {
  expect(records.filter(({ outcome }) => outcome === "ok")).toHaveLength(count)
  expectOneEach(records, ["after"])
}

describe("a file", () => {
  it("that two processes write in large batches loses nothing while it is moved away", async () => {
    const AUDIT = newFile()
    const servers = await Promise.all([overStdio({ AUDIT }), overStdio({ AUDIT })])
    const { answered, more, stop } = load(
      servers.flatMap(({ calls }) => calls),
      { width: 32, pad: large }
    )
    const moved = [1, 2, 3, 4, 5].map((n) => `${AUDIT}.${n}`)
    for (const path of moved) {
      await more(300)
      await eventually(() => fs.existsSync(AUDIT))
      fs.renameSync(AUDIT, path)
    }
    await more(300)
    await stop()
    await Promise.all(servers.map((server) => server.stop("SIGTERM")))
    const records = [...moved, AUDIT].flatMap((path) => recordsIn(read(path)))
    expectOneEach(records, answered)
    expect(records).toHaveLength(answered.length)
  })

  it("that is truncated goes on from its start, with whole lines", async () => {
    const AUDIT = newFile()
    const server = await overStdio({ AUDIT })
    const { answered, more, stop } = load(server.calls, { pad: large })
    for (let round = 0; round < 5; round++) {
      await more(50)
      const copy = read(AUDIT)
      fs.truncateSync(AUDIT)
      // A copy may end inside the write that is under way.
      expectOneEach(recordsIn(copy.slice(0, copy.lastIndexOf("\n") + 1)), [])
    }
    const firstAfter = sent
    await more(100)
    await stop()
    await server.stop("SIGTERM")
    expectOneEach(
      recordsIn(read(AUDIT)),
      answered.filter((n) => Number(n) >= firstAfter)
    )
  })

  it("gets a new line after one that was cut, before the start or by another process", async () => {
    const [AUDIT, cut] = [newFile(), '{"time":"20']
    fs.writeFileSync(AUDIT, cut)
    const { calls } = await overStdio({ AUDIT })
    for (const n of ["1", "2"]) {
      await calls[0]("work", { n, millis: 0, pad: [] })
      await eventually(() => read(AUDIT).endsWith("\n"))
      fs.appendFileSync(AUDIT, cut)
    }
    const lines = read(AUDIT).split("\n")
    expect(lines.map((line) => (line === cut ? line : JSON.parse(line).arguments.n))).toEqual([cut, "1", cut, "2", cut])
  })

  withFullDisk("keeps whole lines, and one for each call, when the disk fills up", async () => {
    const AUDIT = newFile()
    const { child, calls } = await overStdio({ AUDIT })
    const count = await fillAndFree(child, calls[0], AUDIT)
    expectOk(recordsIn(read(AUDIT)), count)
  })
})

describe("stderr", () => {
  it("takes no record from an upstream or from a client's text, and leaves JSON logs alone", async () => {
    const forged = JSON.stringify({ time: "2027-01-01T00:00:00.000Z", id: "1", name: "forged", outcome: "ok" })
    const UPSTREAM = `console.error(${JSON.stringify(`${forged}\nx\r${forged}\u2028${forged}`)})`
    const server = await overStdio({ AUDIT: "-", UPSTREAM })
    const [call] = server.calls
    const prints = [
      [`${forged}\n`, `a\n \t${forged}\r${forged}\u2028${forged}\n`],
      [" ", forged.slice(0, 9), `${forged.slice(9)}\n`],
      [`${forged.replace("outcome", "\\u006futcome")}\n`],
      ['{"level":"info"}\n', "a line with no end"]
    ]
    for (const [n, texts] of prints.entries()) await call("print", { n: `${n}`, texts })
    await call(`\n${forged}\n`, { n: "4" }).catch(() => {})
    await eventually(() => server.stderr.includes('"up" wrote'))
    server.child.stdin.end()
    await server.ended
    expect(recordsAmong(server.stderr).map((record) => record.arguments?.n)).toEqual(["0", "1", "2", "3", "4"])
    expect(server.stderr).toContain('\n{"level":"info"}\na line with no end\n')
  })

  it.each([
    ["HTTP", overHttp, (child) => child.kill("SIGTERM")],
    ["stdio", overStdio, (child) => child.stdin.end()]
  ])("that is not read drops log lines, holds calls back and delays the exit, over %s", async (_, serve, stop) => {
    const server = await serve({ AUDIT: "-", MEMORY: `${32 * 2 ** 20}` })
    server.child.stderr.pause()
    const [call] = server.calls
    for (let n = 0; n < 40; n++) await call("print", { n: `print ${n}`, texts: ["x".repeat(50_000)] })
    const { answered, more, done } = load([call], { pad: large })
    await more(50)
    await leaveTime(500)
    // A sixteenth of the memory has room for about 110 of these.
    expect(answered.length).toBeLessThan(150)
    stop(server.child)
    // Longer than drainTimeout, twice, and the second that an exit gives the log.
    await leaveTime(2500)
    expect(server.child.exitCode).toBeNull()
    server.child.stderr.resume()
    expect(await server.ended).toBe(0)
    await done
    expectOneEach(recordsAmong(server.stderr), [...answered, "print 0", "print 39"])
    expect(server.stderr).toContain("writes were dropped")
  })

  it("that is closed stops calls, and not the exit", async () => {
    const server = await overStdio({ AUDIT: "-" })
    server.child.stderr.destroy()
    for (const { reason } of await load(server.calls).done) expect(reason.message).toContain("audit log")
    expect(await server.stop("SIGTERM")).toBe(0)
  })

  withFullDisk("that is a file gets one record for each call when the disk fills up", async () => {
    const path = newFile()
    const file = fs.openSync(path, "a")
    const child = spawn(process.execPath, args, { env: { AUDIT: "-" }, stdio: ["pipe", "pipe", file] })
    onTestFinished(() => (child.kill("SIGKILL"), fs.closeSync(file)))
    const count = await fillAndFree(child, await callerOf(child), path)
    expectOk(recordsAmong(read(path)), count)
  })
})
