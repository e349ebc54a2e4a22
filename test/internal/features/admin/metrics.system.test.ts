import { spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import { administered, crashing } from "../../../support/admin.ts"
import { makeFolder } from "../../../support/folder.ts"
import { byHeader, older } from "../../../support/gateway.ts"
import { openSession } from "../../../support/http.ts"
import { freePort } from "../../../support/process.ts"
import { call, eventually, request } from "../../../support/wire.ts"

const seriesIn = (text: string) => text.split("\n").flatMap((line) => /^[^#].*(?= )/.exec(line) ?? [])
const labelsIn = (text: string, name: string) =>
  new Set(Array.from(text.matchAll(new RegExp(`[{,]${name}="([^"]*)"`, "g")), ([, value]) => value))

describe("labels", () => {
  it("do not grow with the methods, names and callers of clients, or the codes of an upstream", async () => {
    const { root, metrics } = await administered({
      items: [Gateway.mount(older(), { name: "files", isolation: "shared" })],
      caller: byHeader
    })
    const misbehave = async (number: number) => {
      const { ask } = await openSession(root, { headers: { "x-caller": `user ${number}` } })
      await ask(request(1, `method/${number}`))
      await ask(call(2, `tool_${number}`))
      await ask(request(3, "prompts/get", { name: `prompt_${number}` }))
      await ask(request(4, "resources/read", { uri: `file:///${number}` }))
      expect((await ask(call(5, "give", { error: { code: number, message: "No" } }))).error.code).toBe(number)
    }
    await misbehave(0)
    const first = seriesIn(await metrics())
    for (let number = 1; number < 30; number++) await misbehave(number)
    const text = await metrics()
    expect(seriesIn(text)).toEqual(first)
    expect(text).toMatch(/_count\{.*gen_ai_tool_name="give".*error_type="_OTHER"\} 30\n/)
  })

  it("name 1,024 tools and 1,024 of their failures at most", async () => {
    const { server, metrics } = await administered({})
    for (const failure of [undefined, "tool_error", "cancelled", -32603])
      for (let tool = 0; tool < 1100; tool++)
        server.core.monitor.finished({ method: "tools/call", target: `${tool}`.padEnd(500, "x") }, 1, failure)
    const text = await metrics()
    const names = labelsIn(text, "gen_ai_tool_name")
    expect([names.size, Math.max(...[...names].map(({ length }) => length))]).toEqual([1024 + 1, 128])
    expect(text.match(/^mcp_server_operation_duration_seconds_count/gm)).toHaveLength(2 * 1024 + 4)
  })

  it("of an upstream go when it is removed", async () => {
    const { server, metrics, becomes } = await administered({ listChanged: true })
    const before = seriesIn(await metrics())
    const mount = Gateway.mount(older(), { name: "files" })
    await Effect.runPromise(server.registry.register(mount))
    await becomes("files", "up")
    expect(labelsIn(await metrics(), "upstream")).toEqual(new Set(["files"]))
    await Effect.runPromise(server.registry.remove(mount))
    expect(seriesIn(await metrics())).toEqual(before)
  })
})

const isInstalled = ["prometheus", "promtool"].every((program) => spawnSync(program, ["--version"]).status === 0)

it.skipIf(!isInstalled && !process.env.REQUIRE_PROMETHEUS)(
  "is scraped by Prometheus, and passes its lint",
  async () => {
    const [key, odd] = ["an-admin-key-for-tests", 'a "b" \\ }\n\ud800']
    const items = [
      Gateway.mount(older(), { name: "files" }),
      Gateway.mount(crashing('"No"'), { name: odd }),
      Gateway.mount(crashing('"No"'), { name: odd.replace("\ud800", "\ud801") })
    ]
    const admin = await administered({ items }, { key })
    await Promise.all([admin.call("seen"), admin.call("give", { error: { code: 7, message: "No" } }), admin.call("no")])
    const lint = spawnSync("promtool", ["check", "metrics"], { input: await admin.metrics(), encoding: "utf8" })
    expect([lint.status, lint.stdout + lint.stderr]).toEqual([0, ""])

    const job = {
      job_name: "mcp",
      scrape_interval: "1s",
      authorization: { credentials: key },
      static_configs: [{ targets: [new URL(admin.url).host] }]
    }
    const file = makeFolder().save("prometheus.yml", JSON.stringify({ scrape_configs: [job] }))
    const address = `127.0.0.1:${await freePort()}`
    const prometheus = spawn(
      "prometheus",
      [`--config.file=${file}`, `--web.listen-address=${address}`, "--storage.tsdb.path=data"],
      {
        cwd: dirname(file),
        stdio: "ignore"
      }
    )
    const exited = once(prometheus, "exit")
    onTestFinished(async () => {
      prometheus.kill("SIGKILL")
      await exited
    })
    const query = async (text: string) => {
      const response = await fetch(`http://${address}/api/v1/query?query=${encodeURIComponent(text)}`).catch(() => {})
      return response?.ok
        ? (await response.json()).data.result.map(({ metric, value }) => [metric.upstream, value[1]])
        : []
    }
    await eventually(async () => (await query('mcp_upstream_state{state="down"} == 1')).length === 2)
    expect(await query("mcp_upstream_call_duration_seconds_count > 0")).toEqual([["files", "2"]])
    expect(await query("mcp_upstream_call_failures_total > 0")).toEqual([["files", "1"]])
    expect(await query("sum(mcp_server_refusals_total)")).toEqual([[undefined, "2"]])
    expect(await query("mcp_server_memory_used_bytes < mcp_server_memory_limit_bytes")).toHaveLength(1)
  }
)
