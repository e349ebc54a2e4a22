/** The command, driven by curl as the docs drive it. */
import { execFile, spawn } from "node:child_process"
import { promisify } from "node:util"
import { expect, it, onTestFinished } from "vitest"
import { bin, start, startHttp } from "../../../support/process.ts"
import { call, eventually, initialize, request, textOf } from "../../../support/wire.ts"

// Without the rest of the environment, no proxy setting takes curl off loopback.
const env = { PATH: process.env.PATH }
const run = async (command: string, ...args: Array<string>) =>
  (await promisify(execFile)(command, args, { env })).stdout

it("shows each reply of the HTTP+SSE walk-through both as curl's output and on the stream", async () => {
  const server = start([bin, "-t", "sse", "--sse-address", "localhost:0"])
  const port = await eventually(() => /:(\d+)\/sse/.exec(server.stderr)?.[1])
  // Into a pipe, unlike a terminal, curl holds its output back.
  const listener = spawn("curl", ["--no-buffer", `http://localhost:${port}/sse`], { env })
  onTestFinished(() => void listener.kill())
  let stream = ""
  listener.stdout.on("data", (chunk) => (stream += chunk))
  const endpoint = await eventually(
    () => /^event: endpoint\ndata: (\/message\?sessionId=[\da-f-]{36})\n/.exec(stream)?.[1]
  )

  const post = async (message) => {
    const data = JSON.stringify(message, undefined, 2)
    const output = await run("curl", "-X", "POST", "--data", data, `http://localhost:${port}${endpoint}`)
    await eventually(() => stream.includes(`event: message\ndata: ${output}\n\n`))
    return JSON.parse(output)
  }
  expect(await post(initialize("2024-11-05", {}, 1))).toMatchObject({
    id: 1,
    result: { protocolVersion: "2024-11-05" }
  })
  expect((await post(request(1, "tools/list"))).result.tools).toMatchObject([{ name: "hello_world" }])
  expect(textOf(await post(call(1, "hello_world", { name: "curl" })))).toBe("Hello, curl!")
})

it("prints a curl line that works as it stands", async () => {
  const server = await startHttp([bin])
  const line = await eventually(() => /^(curl .*)\n/m.exec(server.stderr)?.[1])
  expect(textOf(JSON.parse(await run("sh", "-c", line)))).toBe("Hello, world!")
})

it("says in one line that its port is in use", async () => {
  const address = new URL((await startHttp([bin])).root).host
  const second = start([bin, "-t", "http", "--address", address])
  expect(await second.exited).toBe(1)
  await eventually(() => second.stderr.endsWith("\n"))
  expect(second.stderr.trimEnd().split("\n")).toEqual([expect.stringContaining(`${address} is already in use`)])
})
