/** The features that load more code or work between requests, on each real runtime. */
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { connectClient, httpClients } from "./support/clients.ts"
import { startHttp } from "./support/process.ts"
import { runtimes, startRuntime } from "./support/runtimes.ts"
import { connectTasks } from "./support/taskClient.ts"

const textOf = async (result) => (await result).content[0].text
const stateless = httpClients.find((kind) => kind.stateless)
const soon = { timeout: 30_000 }

for (const runtime of runtimes) {
  describe.skipIf(runtime.missing)(runtime.name, () => {
    let server
    beforeAll(async () => void (server = await startRuntime(runtime)))
    afterAll(() => server?.stop())

    const connect = (name, upstream?) =>
      connectClient(stateless, { root: `${server.root}/${name}`, headers: { "x-upstream": upstream?.root ?? "" } })

    it.each(["openapi", "swagger"])("serves an API from %s", async (name) => {
      const upstream = await startHttp()
      const { call } = await connect(name, upstream)
      const health = await fetch(`${upstream.root}/health`)
      expect(await textOf(call("health"))).toBe(await health.text())
    })

    it.skipIf(runtime.hasNodeModules)("logs why it cannot start", async () => {
      await expect(connect("unreadable", server)).rejects.toThrow("500")
      await expect.poll(() => server.output, soon).toContain("is not one of 2.0, 3.0, 3.1 and 3.2")
    })

    it("finds a tool, and pages its result", async () => {
      const { call } = await connect("paging")
      expect(JSON.parse(await textOf(call("search_tools", { query: "build" }))).tools).toMatchObject([{ name: "log" }])
      const first = await call("call_tool", { name: "log", arguments: {} })
      const rest = await textOf(call("read_more", { cursor: first._meta["sluice-mcp/nextCursor"] }))
      expect((await textOf(first)) + rest).toBe("x".repeat(3000))
    })

    it.runIf(runtime.outlivesRequests)("finishes a task after its request is over", async () => {
      const { begin, once } = await connectTasks({ root: `${server.root}/tasks` })
      const { result } = await once(await begin("job"), ({ status }) => status === "completed")
      expect(await textOf(result)).toBe("finished")
    })

    it.skipIf(runtime.outlivesRequests)("does not start with a task, and logs why", async () => {
      await expect(connect("tasks")).rejects.toThrow("500")
      await expect.poll(() => server.output, soon).toContain("Make the server in a Durable Object")
    })

    it.runIf(runtime.outlivesRequests)("relays to an upstream, before and after that restarts", async () => {
      const upstream = await startHttp()
      const { call } = await connect("gateway", upstream)
      const echo = () => textOf(call("echo", { text: "hello" }))
      expect(await echo()).toBe("hello")
      await upstream.stop()
      await startHttp(undefined, { port: Number(new URL(upstream.root).port) })
      await expect.poll(echo, soon).toBe("hello")
    })
  })
}
