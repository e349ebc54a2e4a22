import { describe, expect, it } from "vitest"
import { startStdio } from "../../../support/process.ts"
import { closed, fixture, messagesIn, runToEnd } from "../../../support/programs.ts"
import { call, eventually, textOf } from "../../../support/wire.ts"

const layers = fixture("layers")

describe("runStdio among other layers", () => {
  it.each([
    ["Server", "merged"],
    ["Server", "merged-with-slow"],
    ["Server", "merged-with-endless"],
    ["Server", "below-slow"],
    ["Layer", "above"],
    ["Layer", "below"]
  ])("replies, runs their finalizers and exits with 0 under %s.launch, %s", async (...args) => {
    const { code, stdout, stderr } = await runToEnd([layers, ...args], [call(1, "nap")])
    expect(messagesIn(stdout).map(textOf)).toEqual(["slept"])
    expect(stderr).toContain("released")
    expect(code).toBe(0)
  })

  it.each(["Server", "Layer"])('outlives stdin with onEnd: "continue" under %s.launch', async (launcher) => {
    const server = startStdio([layers, launcher, "below", "continue"])
    server.child.stdin.end()
    await eventually(() => server.stderr.includes("done"))
    await new Promise((resolve) => setTimeout(resolve, 200))
    expect(server.stderr).not.toContain("released")
    server.child.kill("SIGTERM")
    expect(await closed(server)).toBe(130)
    expect(server.stderr).toContain("released")
  })

  it.each(["Server", "Layer"])("exits with 1 at a violation that closes, under %s.launch", async (launcher) => {
    const { code, stdout, stderr } = await runToEnd([layers, launcher, "above"], ["[]"])
    expect(messagesIn(stdout)).toMatchObject([{ error: { code: -32600 } }])
    expect(stderr).toContain("BatchUnsupported")
    expect(code).toBe(1)
  })

  it.each(["Server", "Layer"])("reports bad options on stderr, not to the host, under %s.launch", async (launcher) => {
    const outcome = await runToEnd([layers, launcher, "above", "duplicate"])
    expect(outcome).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining("DuplicateTool") })
  })

  it("reports on stderr too that a layer failed before the server was built, under Server.launch", async () => {
    const outcome = await runToEnd([layers, "Server", "above-broken"])
    expect(outcome).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining("no database") })
  })
})
