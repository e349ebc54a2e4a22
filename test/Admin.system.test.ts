import { expect, it } from "vitest"
import { fromRoot, startStdio } from "./support/process.ts"
import { call, eventually, stateless } from "./support/wire.ts"

const program = `
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Admin from "sluice-mcp/Admin"
import * as Server from "sluice-mcp/Server"
Effect.runFork(Server.launch(Layer.provide(Admin.layer({ port: 0 }), Server.runStdio({ name: "notes" }))))`

it("serves beside a server on stdio, logs to stderr, and ends with it", async () => {
  const server = startStdio(["--input-type=module", "-e", program], { cwd: fromRoot("") })
  const url = await eventually(() => /status page is at (\S+)/.exec(server.stderr)?.[1])
  await server.ask(stateless(call(1, "unknown")))
  const { name, refusals } = await (await fetch(`${url}status.json`)).json()
  expect([name, refusals]).toMatchObject(["notes", [{ error: "InvalidParams", request: "tools/call" }]])
  server.child.stdin.end()
  expect(await server.exited).toBe(0)
})
