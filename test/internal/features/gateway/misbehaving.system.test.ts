/** `sluice-mcp proxy` in front of two upstreams, of which one misbehaves. The benchmark measures the memory. */
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { bin, startStdio } from "../../../support/process.ts"
import { rogue, temporaryFolder } from "../../../support/rogue.ts"
import { eventually } from "../../../support/wire.ts"

const MiB = 1024 * 1024

/** The heap is capped, so a gateway that kept what it is sent would die. */
const gateway = async (flags: Array<string> = [], nodeFlags: Array<string> = []) => {
  const [good, bad] = [rogue(), rogue(...flags)]
  const config = join(temporaryFolder(), "config.json")
  writeFileSync(config, JSON.stringify({ mcpServers: { good: good.target, bad: bad.target } }))
  const program = startStdio(["--max-old-space-size=96", ...nodeFlags, bin, "proxy", "--config", config])
  let id = 0
  const ask = (method: string, params = {}) => program.ask({ jsonrpc: "2.0", id: ++id, method, params })
  const call = async (name: string, args = {}) => {
    const { result, error } = await ask("tools/call", { name, arguments: args })
    return error === undefined && !result.isError ? result.content[0].text : { failed: error ?? result }
  }
  const greeting = await ask("initialize", {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "t", version: "1" }
  })
  expect(greeting).toHaveProperty("result")
  program.send({ jsonrpc: "2.0", method: "notifications/initialized" })

  const answers = async (name: string) => expect(await call(`${name}_echo`, { message: name })).toBe(name)
  /** Calls the good upstream for as long as `work` runs. */
  const beside = async (work: Promise<unknown>) => {
    let isOver = false
    const outcome = work.finally(() => (isOver = true))
    do await answers("good")
    while (!isOver)
    return outcome
  }
  const noneLeft = () => eventually(() => good.running().length + bad.running().length === 0)
  const leave = async () => {
    program.child.stdin.end()
    expect(await program.exited).toBe(0)
    await noneLeft()
  }
  await answers("good")
  return { program, good, bad, ask, call, answers, beside, noneLeft, leave }
}

describe("a misbehaving upstream costs only its own calls", () => {
  it.each([
    ["junk on stdout", "junk", 200_000],
    ["broken JSON on stdout", "broken", 20_000],
    ["a flood of log messages", "logs", 200_000],
    ["a flood of progress", "progress", 200_000],
    ["a flood of list changes", "changes", 200_000],
    ["a flood of requests", "requests", 20_000],
    ["replies to an unknown id", "replies", 200_000]
  ])("%s", async (_, kind, count) => {
    const { program, bad, call, answers, beside, leave } = await gateway()
    expect(await beside(call("bad_flood", { kind, count }))).toBe("flooded")
    await answers("bad")
    await leave()
    expect(bad.started()).toHaveLength(1)
    expect(program.inbox.lines.filter((line) => /stray|Listening|"info"|"none"/.test(line))).toEqual([])
    expect(program.stderr.split("\n").length).toBeLessThan(count / 10)
  })

  it("a line of 300 MiB, on stdout and on stderr", async () => {
    const { program, bad, call, answers, beside, leave } = await gateway()
    expect(await beside(call("bad_long", { bytes: 300 * MiB }))).toHaveProperty("failed")
    expect(await beside(call("bad_stderr", { piece: "x", count: 300 * MiB }))).toBe("written")
    await answers("bad")
    await leave()
    expect(bad.started()).toHaveLength(1)
    expect(program.stderr.length).toBeLessThan(10_000)
  })

  it("a reply of 14.9 MiB of tiny arrays, which is never parsed", async () => {
    const { bad, call, answers, beside, leave } = await gateway()
    const { failed } = await beside(call("bad_pairs", { count: 2_600_000 }))
    expect(JSON.stringify(failed)).toContain("The tool did run, but its result found no room in limits.memory")
    await answers("bad")
    await leave()
    expect(bad.started()).toHaveLength(1)
  })

  it("a hang at start", async () => {
    const { bad, ask, beside, leave } = await gateway(["--start", "hang"])
    const { result } = await beside(ask("tools/list"))
    expect(new Set(result.tools.map(({ name }) => name.split("_")[0]))).not.toContain("bad")
    expect(result.tools.map(({ name }) => name)).toContain("good_echo")
    expect(bad.running()).toHaveLength(1)
    await leave()
  })

  it("calls that hang, of which there are more than a client has slots", async () => {
    const { program, call, answers, noneLeft } = await gateway()
    await answers("bad")
    for (let count = 0; count < 70; count++) call("bad_hang").catch(() => {})
    await answers("good")
    await program.stop("SIGTERM")
    await noneLeft()
  })

  it("a crash loop, which is named in the log and slows down", async () => {
    const { program, beside, leave } = await gateway(["--start", "crash"])
    const pauses = () =>
      [...program.stderr.matchAll(/"bad" did not start: .*code 3.* in ([\d.]+) s/g)].map(([, s]) => s)
    await beside(eventually(() => pauses().length >= 3))
    expect(pauses().slice(0, 3)).toEqual(["0.25", "0.5", "1"])
    await leave()
  })

  it("a crash, which fails the running calls and repeats none", async () => {
    const { bad, call, answers, beside, leave } = await gateway()
    await answers("bad")
    for (const outcome of await beside(Promise.all([call("bad_hang"), call("bad_crash")]))) {
      expect(outcome).toHaveProperty("failed")
      expect(JSON.stringify(outcome)).not.toContain(process.execPath)
    }
    await answers("bad")
    expect(bad.started()).toHaveLength(2)
    await leave()
  })
})

describe("no process is left of an upstream that ignores SIGTERM, and of its child", () => {
  const stubborn = async (nodeFlags?: Array<string>) => {
    const started = await gateway(["--stubborn"], nodeFlags)
    await started.answers("bad")
    expect(started.bad.running()).toHaveLength(2)
    return started
  }

  it("when the host closes stdin", async () => (await stubborn()).leave())

  it.each(["SIGTERM", "SIGINT", "SIGHUP", "SIGKILL"] as const)("when the gateway gets %s", async (signal) => {
    const { program, noneLeft } = await stubborn()
    await program.stop(signal)
    await noneLeft()
  })

  it("when the gateway crashes", async () => {
    const fault = 'data:text/javascript,process.on("SIGUSR2", () => { throw new Error("A fault") })'
    const { program, noneLeft } = await stubborn(["--import", fault])
    expect(await program.stop("SIGUSR2")).not.toBe(0)
    await noneLeft()
  })
})
