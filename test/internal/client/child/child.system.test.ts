import * as Effect from "effect/Effect"
import { realpathSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Writable } from "node:stream"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { upstreamLimits } from "../../../../src/internal/client/limits.ts"
import { maxStderrLineBytes, maxUnsentBytes, writeLines } from "../../../../src/internal/client/child/streams.ts"
import { Pool } from "../../../../src/internal/limits/pool.ts"
import { fromRoot, workbench } from "../../../support/process.ts"
import { rogue, temporaryFolder } from "../../../support/rogue.ts"
import { clock } from "../../../support/clock.ts"
import { eventually } from "../../../support/wire.ts"
import { connected } from "../connected.ts"

/** After a child has closed its stdout, the client waits only a quarter of a second for its exit code. */
const waitForExitCodes = clock.stop

describe("finding the revision", () => {
  it.each(["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"])("speaks %s", async (revision) => {
    const client = await connected(rogue("--revision", revision).target)
    expect(client.session.revision).toBe(revision)
    expect(client.server).toMatchObject({ info: { name: "rogue" }, capabilities: { logging: {} } })
    expect(await client.call("echo", { message: "é\u2028" })).toBe("é\u2028")
  })

  it.each([
    ["ignore", 1, ["server/discover"]],
    ["empty", 1, ["server/discover"]],
    ["exit", 2, []],
    ["sulk", 2, []]
  ])("shakes hands with a server whose answer to the probe is %s", async (probe, starts, before) => {
    const server = rogue("--probe", probe)
    const { received } = JSON.parse(await (await connected(server.target)).call("environment"))
    expect(received).toEqual([...before, "initialize", "notifications/initialized", "tools/call"])
    expect([server.started().length, server.running().length]).toEqual([starts, 1])
  })

  it("takes the late answer of a stateless server that was slow to start", async () => {
    const { session } = await connected(rogue("--revision", "2026-07-28", "--start", "dawdle").target)
    expect(session.revision).toBe("2026-07-28")
  })

  it("uses a revision that the server names, and gives up if it knows none", async () => {
    expect((await connected(rogue("--probe", "older").target)).session.revision).toBe("2025-06-18")
    const server = rogue("--probe", "future")
    await expect(connected(server.target)).rejects.toThrow('no revision that this client knows: "2031-01-01"')
    expect([server.started().length, server.running()]).toEqual([1, []])
  })

  it("reaches the official everything server through npx, and our own", async () => {
    const official = await connected({
      command: "npx",
      args: ["--no", "--offline", "mcp-server-everything"],
      cwd: fromRoot("")
    })
    expect(await official.call("echo", { message: "hi" })).toBe("Echo: hi")
    const ours = await connected({ command: process.execPath, args: [workbench] })
    expect((await ours.list()).map(({ name }) => name)).toContain("echo")
  })
})

describe("starting", () => {
  it("passes on the safe variables and the target's own, and no other", async () => {
    vi.stubEnv("OUR_SECRET", "1")
    onTestFinished(() => void vi.unstubAllEnvs())
    const folder = realpathSync(temporaryFolder())
    const client = await connected({ ...rogue().target, env: { OWN: "a", HOME: "b" }, cwd: folder })
    const { env, cwd } = JSON.parse(await client.call("environment"))
    expect(env).toMatchObject({ OWN: "a", HOME: "b", PATH: process.env.PATH })
    expect([env.OUR_SECRET, env.VITEST, cwd]).toEqual([undefined, undefined, folder])
  })

  it("passes on the settings for a proxy and for certificates, unless the target has its own", async () => {
    const ours = {
      HTTP_PROXY: "http://127.0.0.1:1",
      no_proxy: "a",
      https_proxy: "http://127.0.0.1:2",
      SSL_CERT_FILE: "b.pem",
      NODE_EXTRA_CA_CERTS: "c.pem"
    }
    for (const [name, value] of Object.entries(ours)) vi.stubEnv(name, value)
    onTestFinished(() => void vi.unstubAllEnvs())
    const environmentWith = async (env) =>
      JSON.parse(await (await connected({ ...rogue().target, env })).call("environment")).env
    expect(await environmentWith({})).toMatchObject(ours)
    expect((await environmentWith({ HTTPS_PROXY: "http://127.0.0.1:3" })).https_proxy).toBeUndefined()
  })

  it("says why a command does not start", async () => {
    const folder = temporaryFolder()
    writeFileSync(join(folder, "plain"), "")
    await expect(connected({ command: "no-such-mcp" })).rejects.toThrow('Cannot start "no-such-mcp": it was not found')
    await expect(connected({ command: "node a.js" })).rejects.toThrow("Give its arguments apart")
    await expect(connected({ command: join(folder, "plain") })).rejects.toThrow("not executable")
    await expect(connected({ command: "node", cwd: join(folder, "gone") })).rejects.toThrow("gone does not exist")
    await expect(connected({ command: "node", env: { KEY: "secret\0" } })).rejects.toThrow(/: ERR_INVALID_ARG_VALUE$/)
    waitForExitCodes()
    await expect(connected(rogue("--start", "crash").target)).rejects.toThrow("exited with code 3")
  })
})

describe("bounds", () => {
  it("takes a frame at the bound, and one past it costs its call alone", async () => {
    const client = await connected(rogue().target)
    const bytes = upstreamLimits.maxFrameBytes
    expect((await client.call("long", { bytes })).length).toBeGreaterThan(bytes - 100)
    const [long, next] = [client.call("long", { bytes: bytes + 1 }), client.call("echo", { message: "next" })]
    await expect(long).rejects.toMatchObject({ _tag: "BadReply" })
    expect(await next).toBe("next")
  })

  it("takes a batch at the bound, and drops a longer one", async () => {
    const client = await connected(rogue("--revision", "2025-03-26").target)
    expect(await client.call("batch", { size: 1024 })).toBe("batched")
    client.call("batch", { size: 1025 }).catch(() => {})
    await client.call("echo")
    expect([client.notifications.length, client.dropped]).toEqual([1023, ["The batch exceeds 1024 messages"]])
  })

  it("cuts a line of stderr at the bound", async () => {
    const client = await connected(rogue().target)
    const full = "x".repeat(maxStderrLineBytes)
    await client.call("stderr", { piece: `${full}\n${full}y\n${full.repeat(100)}\nlast\r\n`, count: 1 })
    await eventually(() => client.stderr.length === 4)
    expect(client.stderr).toEqual([full, full, full, "last"])
  })

  it.each(["junk", "broken", "replies"])("gives the event loop its turns in a flood of %s", async (kind) => {
    const client = await connected(rogue().target)
    let [seen, most, isOver] = [0, 0, false]
    const turn = () => {
      most = Math.max(most, client.dropped.length - seen)
      seen = client.dropped.length
      if (!isOver) setImmediate(turn)
    }
    turn()
    await client.call("flood", { kind, count: 10_000 }).finally(() => (isOver = true))
    expect(client.dropped).toHaveLength(10_000)
    expect(most).toBeLessThan(200)
  })

  it("holds a message back from the bound on unsent bytes, and never sends one that was interrupted", async () => {
    const written = []
    let release
    const memory = new Pool(Infinity)
    const send = writeLines(
      new Writable({ write: (chunk, _, done) => (written.push(String(chunk)), (release = done)) }),
      memory.lease("child")
    )
    await Effect.runPromise(send({ a: "x".repeat(maxUnsentBytes - '{"a":""}\n{}\n'.length) }))
    await Effect.runPromise(send({}))
    expect(memory.total).toBe(maxUnsentBytes)
    await expect(Effect.runPromise(Effect.timeout(send({ gone: 1 }), 20))).rejects.toThrow()
    const waiting = Effect.runPromise(send({ kept: 1 }))
    await eventually(() => (release(), (release = () => {}), written.join("").endsWith('{}\n{"kept":1}\n')))
    await waiting
    expect(written.join("")).toHaveLength(maxUnsentBytes + '{"kept":1}\n'.length)
  })

  it("tells of the late replies to the latest cancelled calls, up to the bound", async () => {
    const client = await connected(rogue().target, { limits: { maxUnsentMessages: 2 } })
    const late = []
    await client.call("deaf", { millis: 500 })
    const abort = new AbortController()
    const calls = [1, 2, 3].map((at) =>
      client.call("echo", {}, { signal: abort.signal, onLateReply: () => late.push(at) })
    )
    abort.abort()
    await Promise.allSettled(calls)
    await client.call("echo")
    expect([late, client.dropped]).toEqual([[2, 3], ["No request waits for this reply"]])
  })

  it("sends every call once a server reads again", async () => {
    const client = await connected(rogue().target)
    await client.call("deaf", { millis: 200 })
    const messages = Array.from({ length: 20 }, (_, at) => String(at).repeat(200_000))
    expect(await Promise.all(messages.map((message) => client.call("echo", { message })))).toEqual(messages)
  })
})

describe("ending", () => {
  it("reads all that a server wrote before it exited", async () => {
    const client = await connected(rogue().target)
    const calls = [client.call("flood", { kind: "broken", count: 20_000 }), client.call("last")]
    expect(await Promise.all(calls)).toEqual(["flooded", "last"])
    expect((await client.ended()).message).toContain("exited with code 0")
  })

  it("fails the calls of a server that crashes, and ends the rest of its group", async () => {
    const server = rogue("--stubborn")
    const client = await connected(server.target)
    waitForExitCodes()
    await expect(client.call("crash")).rejects.toThrow("exited with code 3")
    clock.start()
    await eventually(() => server.running().length === 0)
  })

  it("gives up on a server that closes its stdout", async () => {
    await expect((await connected(rogue().target)).call("mute")).rejects.toThrow("closed its stdin or stdout")
  })

  it("kills a group that ignores the end of stdin and SIGTERM", async () => {
    const server = rogue("--stubborn")
    const client = await connected(server.target)
    expect(server.running()).toHaveLength(2)
    clock.stop()
    const closed = client.close()
    await clock.advance(500)
    await eventually(() => client.stderr.length > 0)
    expect(server.running()).toHaveLength(2)
    clock.start()
    await closed
    expect(client.stderr).toEqual(["ignored SIGTERM"])
    await eventually(() => server.running().length === 0)
  })
})
