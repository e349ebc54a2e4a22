import { spawn } from "node:child_process"
import { once } from "node:events"
import { describe, expect, it, onTestFinished } from "vitest"
import { connectClient, stdioClients } from "../../../support/clients.ts"
import { range } from "../../../support/dispatch.ts"
import { bin, startStdio, workbench } from "../../../support/process.ts"
import { closed, fixture, messagesIn, repliesIn, runToEnd, runUntilAnswered } from "../../../support/programs.ts"
import { fill } from "../../../support/stages.ts"
import { call, eventually, request, textOf } from "../../../support/wire.ts"

const unruly = [bin, fixture("unruly")]
const hasty = { env: { DRAIN: "100 millis" } }

const proxy = [bin, "proxy", "--", process.execPath, fixture("plain-sdk")]

/** What holds for a server of ours holds for any other behind the gateway. `log` is what a quiet run writes to stderr. */
const subjects = [
  {
    subject: "a stdio process",
    workbench: [workbench],
    unruly,
    slots: 8,
    log: "noise from loading\nnoise from building\nreleased\n"
  },
  {
    subject: "a plain SDK server behind the gateway",
    workbench: proxy,
    unruly: proxy,
    slots: 64,
    log: expect.stringMatching(/^.*released\n$/)
  }
]

describe.each(subjects)("$subject", ({ workbench, unruly, slots, log }) => {
  it("answers all that was piped in before it exits, though it holds a timer", async () => {
    const { code, stdout, stderr } = await runToEnd(
      unruly,
      range(3000).map((id) => call(id, "motto"))
    )
    expect(
      repliesIn(stdout)
        .map(({ id }) => id)
        .sort((a, b) => a - b)
    ).toEqual(range(3000))
    expect(stderr).toEqual(log)
    expect(code).toBe(0)
  })

  it("exits with 0 when it holds a timer and stdin is the null device", async () => {
    const child = spawn(process.execPath, unruly, { stdio: "ignore" })
    onTestFinished(() => void child.kill("SIGKILL"))
    expect(await once(child, "exit")).toEqual([0, null])
  })

  it("finishes the calls that run or wait at the end of input", async () => {
    const { code, stdout } = await runToEnd(
      workbench,
      range(20).map((id) => call(id, "sleep", { ms: 50 }))
    )
    expect(repliesIn(stdout).map(textOf)).toEqual(Array(20).fill("slept"))
    expect(code).toBe(0)
  })

  it("answers for a stuck handler, runs the finalizers and exits", async () => {
    const { code, stdout, stderr } = await runToEnd(unruly, [call(1, "stuck")], hasty)
    expect(repliesIn(stdout)).toMatchObject([{ id: 1, error: { code: -31002 } }])
    expect(stderr).toContain("released")
    expect(code).toBe(0)
  })

  it.each(["SIGTERM", "SIGINT"] as const)("does not let a stuck handler outlast %s", async (signal) => {
    const server = startStdio(unruly)
    server.send(call(1, "stuck"))
    await eventually(() => server.stderr.includes("stuck"))
    server.child.kill(signal)
    expect(await closed(server)).toBe(0)
    expect(server.stderr).toContain("released")
  })

  it("ends quietly when stdout is closed, though stdin stays open and a call runs", async () => {
    const server = startStdio(workbench)
    server.send(call(1, "sleep", { ms: 600_000 }))
    await server.ask(call(2, "gauge"))
    server.child.stdout.destroy()
    server.send(request(3, "ping"))
    expect(await closed(server)).toBe(0)
    expect(server.stderr.replace(/.*released\n/, "")).toBe("")
  })

  it("stops taking input while its reader stalls, and loses nothing", async () => {
    const server = startStdio(workbench)
    await server.ask(call("up", "gauge"))
    server.child.stdout.pause()
    const text = fill(200_000)
    // It must be more than the slots, the waiting room and the outbox can take together.
    const count = slots + 52
    for (const id of range(count)) server.send(call(id, "echo", { text }))
    server.child.stdin.end()
    await new Promise((resolve) => setTimeout(resolve, 500))
    expect(server.child.stdin.writableFinished).toBe(false)

    server.child.stdout.resume()
    expect(await closed(server)).toBe(0)
    expect(server.inbox.messages.filter(({ id }) => id >= 0).map((reply) => textOf(reply).length)).toEqual(
      Array(count).fill(200_000)
    )
  })

  it("answers a line of 20 MiB under its id, and goes on", async () => {
    const long = { params: { text: fill(20 * 1024 * 1024) }, method: "tools/call", jsonrpc: "2.0", id: "long" }
    const { stdout } = await runUntilAnswered(workbench, [long, request(2, "ping")])
    expect(repliesIn(stdout)).toMatchObject([
      { id: "long", error: { code: -32600 } },
      { id: 2, result: {} }
    ])
  })

  it("answers each malformed frame, and goes on", async () => {
    const frames = [
      "{",
      "[]",
      "7",
      '{"jsonrpc":"2.0","id":1}',
      call(2, "echo", JSON.parse(`${'{"a":'.repeat(200)}1${"}".repeat(200)}`))
    ]
    const { code, stdout } = await runUntilAnswered(workbench, [...frames, call(3, "echo", { text: "on" })])
    const replies = repliesIn(stdout)
    expect(textOf(replies.pop())).toBe("on")
    expect(replies.map(({ error }) => error.code)).toEqual([-32700, -32600, -32600, -32600, -32600])
    expect(code).toBe(0)
  })

  it("runs no more calls of a flood at once than it has slots", async () => {
    const server = startStdio(workbench)
    server.send(...range(200).map((id) => call(id, "sleep", { ms: 10 })))
    for (const id of range(200)) await server.inbox.reply(id)
    expect(JSON.parse(textOf(await server.ask(call("gauge", "gauge"))))).toEqual({
      running: 0,
      peak: slots,
      interrupted: 0
    })
  })
})

describe("the stderr of a stdio process", () => {
  it("sends a handler's console.log, its log and its private failure to stderr", async () => {
    const { stdout, stderr } = await runToEnd([workbench], [call(1, "noisy"), call(2, "crash"), call(3, "reject")])
    expect(messagesIn(stdout)).toHaveLength(3)
    expect(stdout).not.toMatch(/noise|hunter2/)
    expect(stderr).toMatch(/noise from console\.log.*noise from Effect\.log.*hunter2/s)
  })

  it("drops and counts what an unread stderr cannot take, and keeps serving", async () => {
    const server = startStdio(unruly)
    server.child.stderr.pause()
    expect(textOf(await server.ask(call(1, "shout", { lines: 10_000 })))).toBe("done")
    server.child.stderr.resume()
    const [, dropped] = await eventually(() => /(\d+) writes were dropped/.exec(server.stderr))
    expect(Number(dropped)).toBeGreaterThan(5000)
    expect(server.stderr.match(/^!+$/gm)).toHaveLength(10_000 - Number(dropped))
  })

  it.each(["pause", "destroy"])("serves and exits with 0 after the host's stderr.%s()", async (leave) => {
    const server = startStdio(unruly)
    server.child.stderr[leave]()
    for (const id of [1, 2]) expect(textOf(await server.ask(call(id, "shout", { lines: 700 })))).toBe("done")
    server.child.stdin.end()
    expect(await server.exited).toBe(0)
  })
})

describe.each(stdioClients)("$name", (kind) => {
  /** Neither client shows its child process, and a test of the pipes needs it. */
  const connect = async (args: Array<string>, options = {}) => {
    const connection = await connectClient(kind, { args, ...options })
    const errors = []
    connection.client.onerror = (error) => errors.push(error)
    const child = connection.transport._process
    return { ...connection, errors, child, exited: once(child, "exit").then(([code, signal]) => code ?? signal) }
  }

  it.each(subjects)(
    "gets through noise, an oversized call, a cancel, a stall and the end with $subject",
    async (subject) => {
      const { call, errors, child, exited } = await connect(subject.workbench)
      const gauge = async () => JSON.parse((await call("gauge")).content[0].text)
      expect((await call("noisy")).content[0].text).toBe("done")
      await expect(call("echo", { text: fill(1_000_000) })).rejects.toMatchObject({ code: -32600 })

      const abort = new AbortController()
      const cancelled = call("sleep", { ms: 600_000 }, { signal: abort.signal })
      await eventually(async () => (await gauge()).running === 1)
      abort.abort("enough")
      await expect(cancelled).rejects.toThrow("enough")
      await eventually(async () => (await gauge()).interrupted === 1)

      child.stdout.pause()
      const blobs = Promise.all(range(20).map(() => call("blob", { bytes: 200_000 })))
      setTimeout(() => child.stdout.resume(), 200)
      expect((await blobs).map(({ content }) => content[0].text.length)).toEqual(Array(20).fill(200_000))

      const last = call("sleep", { ms: 300 })
      await gauge()
      child.stdin.end()
      expect((await last).content[0].text).toBe("slept")
      expect(await exited).toBe(0)
      expect(errors).toEqual([])
    }
  )

  it.each(subjects)("is answered for a stuck handler at the end of its input by $subject", async ({ unruly }) => {
    const { call, child, exited } = await connect(unruly, hasty)
    const stuck = call("stuck")
    await call("motto")
    child.stdin.end()
    await expect(stuck).rejects.toMatchObject({ code: -31002 })
    expect(await exited).toBe(0)
  })

  it("leaves no process behind by closing stdout, when the server is one layer among others", async () => {
    const { call, child, exited } = await connect([fixture("layers"), "Server", "merged"])
    expect((await call("nap")).content[0].text).toBe("slept")
    child.stdout.destroy()
    await expect(call("nap")).rejects.toThrow(/closed/i)
    expect(await exited).toBe(0)
  })
})

it("reads on when other code pauses stdin", async () => {
  const server = startStdio(unruly)
  expect(textOf(await server.ask(call(1, "pause")))).toBe("paused")
  expect(textOf(await server.ask(call(2, "motto")))).toBe("go with the flow")
})
