import { mkdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs"
import { join } from "node:path"
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import fc from "fast-check"
import { describe, expect, it, onTestFinished } from "vitest"
import * as z from "zod"
import * as Gateway from "../../../src/Gateway.ts"
import { Errors, Prompt, Resource, Tool } from "../../../src/index.ts"
import { argumentsFor } from "../../../src/internal/server/audit/record.ts"
import { patienceMillis, retryMillis, sendMillis } from "../../../src/internal/server/audit/writer.ts"
import * as Task from "../../../src/Task.ts"
import * as Testing from "../../../src/Testing.ts"
import { clock } from "../../support/clock.ts"
import { makeFolder } from "../../support/examples.ts"
import { listen, openSession, post, postStateless } from "../../support/http.ts"
import { captureLogs } from "../../support/memory.ts"
import { eras, everyAsk, open } from "../../support/peer.ts"
import { call, cancel, eventually } from "../../support/wire.ts"

const inMemory = Task.layer({ url: "memory:" })
const withTasks = { ...everyAsk, extensions: { "io.modelcontextprotocol/tasks": {} } }
const sure = { message: "Sure?", schema: z.object({}) }
const aborted = (signal) => new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)))
const outcomesOf = (records) => records.map(({ outcome }) => outcome)

/** Does what its arguments say. */
const act = async ({ does }, call) => {
  if (does === "ask") await call.ask.form("sure", sure)
  if (does === "hang") await aborted(call.signal)
  if (does === "refuse") throw new Errors.ToolError({ message: "No" })
  if (does === "crash") throw new Error("private")
  if (does === "declare") throw Object.assign(new Error(), { code: "gone" })
  return does === "long" ? "word ".repeat(100_000) : "Done"
}
const upstream = () => {
  const server = new McpServer({ name: "far", version: "1" })
  server.registerTool("far", { inputSchema: { does: z.string(), n: z.number() } }, ({ does }) => ({
    content: [],
    isError: does === "refuse"
  }))
  return server
}
const failure = z.object({ code: z.literal("gone") })
const items = [
  Tool.make("run", { failure, execute: act }),
  Tool.make("job", { task: true, failure, execute: act }),
  ...["denied", "confirmed"].map((name) => Tool.make(name, { execute: act })),
  Tool.make("hidden", { visible: () => false, execute: act }),
  Tool.make("typed", { input: z.object({ does: z.number() }), execute: act }),
  Tool.make("brief", { timeout: 1, execute: act }),
  Tool.make("paged", {
    paging: { pageBytes: 2048 },
    output: z.object({ text: z.string() }),
    execute: () => ({ text: "word ".repeat(2000) })
  }),
  Prompt.make("prompt", { execute: act }),
  Resource.template("notes://{does}/{n}", { name: "note", execute: act }),
  Gateway.mount({ server: upstream }, { name: "far" })
]
const access = (_, { name }) => ({ denied: "deny", confirmed: "confirm" })[name] ?? "allow"

/** The item, what it is told to do, what the client does, and the outcomes that are recorded. */
const endings = [
  ...[["run"], ["job", "accepted"], ["prompt"], ["notes"]].flatMap(([name, ...first]) => [
    [name, "work", "waits", [...first, "ok"]],
    [name, "refuse", "waits", [...first, "tool_error"]],
    [name, "crash", "waits", [...first, "failed"]],
    [name, "long", "waits", [...first, "failed"]],
    [name, "ask", "accepts", [...first, "ok"]],
    [name, "ask", "declines", [...first, "declined"]],
    [name, "hang", "cancels", [...first, "cancelled"]]
  ]),
  ["run", "declare", "waits", ["tool_error"]],
  ["job", "declare", "waits", ["accepted", "tool_error"]],
  ["denied", "work", "waits", ["denied"]],
  ["hidden", "work", "waits", ["denied"]],
  ["confirmed", "work", "accepts", ["ok"]],
  ["confirmed", "work", "declines", ["declined"]],
  ["typed", "work", "waits", ["tool_error"]],
  ["brief", "hang", "waits", ["failed"]],
  ["paged", "work", "waits", ["ok"]],
  ["unknown", "work", "waits", ["failed"]],
  ["far", "work", "waits", ["ok"]],
  ["far", "refuse", "waits", ["tool_error"]]
]

describe("each call has exactly one final record", () => {
  const settings = [
    { revision: "2025-06-18" },
    { revision: eras[0], toolSearch: true },
    { revision: eras[1] },
    { revision: eras[1], replay: true, toolSearch: true }
  ]
  it.each(settings)("however calls that run together end, with %j", async (options) => {
    const records = []
    let count = 0
    const client = await Testing.start(
      { ...options, items, access, caller: "ada", audit: async (record) => records.push(record) },
      captureLogs([])
    )
    onTestFinished(client.close)
    const recordsOf = (n) =>
      records.filter((record) => `${record.arguments.n ?? record.name.split("/").at(-1)}` === `${n}`)
    const play = async ([name, does, reaction, expected]) => {
      const n = ++count
      const controller = new AbortController()
      const answer = () => (reaction === "accepts" ? { approve: true } : "decline")
      const more = { answers: { sure: answer, confirm_call: answer }, signal: controller.signal }
      const sending =
        name === "notes"
          ? client.read(`notes://${does}/${n}`, more)
          : name === "prompt"
            ? client.get(name, { does, n: `${n}` }, more)
            : options.toolSearch
              ? client.call("call_tool", { name, arguments: { does, n } }, more)
              : client.call(name, { does, n }, more)
      const ending = sending.catch(() => {})
      if (reaction === "cancels") {
        await (name === "job" ? eventually(() => recordsOf(n).length > 0) : client.request("server/discover"))
        controller.abort()
      }
      await ending
      await eventually(() => recordsOf(n).length >= expected.length)
      return () => {
        const own = recordsOf(n)
        expect([name, does, outcomesOf(own)]).toEqual([name, does, expected])
        expect(new Set(own.map(({ id }) => id)).size).toBe(1)
        const { caller, name: recorded, upstream } = own.at(-1)
        expect([caller, recorded, upstream]).toEqual([
          "ada",
          name === "notes" ? `notes://${does}/${n}` : name,
          name === "far" ? "far" : undefined
        ])
        return own.length
      }
    }
    const checks = []
    const together = async (some) => void checks.push(...(await Promise.all(some.map(play))))
    await fc.assert(
      fc.asyncProperty(fc.array(fc.constantFrom(...endings), { minLength: 8, maxLength: 16 }), together),
      { seed: 25, numRuns: 6, examples: [[endings]] }
    )
    await client.close()
    expect(checks.reduce((sum, check) => sum + check(), 0)).toBe(records.length)
  })

  const serve = async (options = {}, more = {}, revision = eras[1]) => {
    const records = []
    const peer = await open(
      revision,
      { items: items.slice(0, 2), audit: (record) => records.push(record), ...options },
      { services: inMemory, ...more }
    )
    return { ...peer, records }
  }

  it("when it is refused before it starts", async () => {
    const limits = {
      maxConcurrentRequests: 1,
      maxInputBytes: 1000,
      maxOutputBytes: 1000,
      maxMessageBytes: 8000,
      maxDepth: 8,
      maxBatchSize: 2,
      maxWaitingRequests: 1
    }
    const peer = await serve({ limits }, {}, "2025-03-26")
    peer.send(call("a", "run", { does: "hang" }), call("waits", "run", { n: 1 }))
    const refused = [
      call("a", "run", { twin: true }),
      call(1, "run", { text: "x".repeat(2000) }),
      call(2, "run", { text: "x".repeat(20_000) }),
      call(3, "run", { deep: [[[[[[[[[]]]]]]]]] })
    ]
    peer.send(cancel("waits"))
    for (const message of refused) expect(await peer.ask(message)).toHaveProperty("error")
    await peer.end()
    expect(peer.records.map(({ name, outcome, arguments: args }) => [name, outcome, args])).toEqual([
      ["run", "cancelled", { n: 1 }],
      ["run", "failed", { twin: true }],
      ...Array(3).fill(["run", "failed", undefined]),
      ["run", "failed", { does: "hang" }]
    ])
  })

  it("when HTTP refuses the batch that it is in", async () => {
    const records = []
    const { root } = await listen({ limits: { maxBatchSize: 3 }, audit: (record) => records.push(record) })
    const batch = [call(1, "first"), cancel(9), call(2, "second")]
    const { headers } = await openSession(root, { revision: "2025-03-26" })
    expect((await post(`${root}/mcp`, batch, { ...headers, "mcp-protocol-version": "1999-01-01" })).status).toBe(400)
    expect(records.map(({ name, outcome }) => `${name} ${outcome}`)).toEqual(["first failed", "second failed"])
  })

  it("when HTTP refuses it, or a scope or a rate limit does", async () => {
    const records = []
    const items = [
      Tool.make("once", { rateLimit: { limit: 1, window: "1 hour" }, execute: act }),
      Tool.make("scoped", { scopes: ["write"], execute: act })
    ]
    const { root } = await listen({ items, caller: Effect.succeed("ada"), audit: (record) => records.push(record) })
    for (const name of ["once", "once", "scoped"]) await postStateless(root, call(1, name))
    expect((await postStateless(root, call(1, "once"), { headers: { "mcp-name": "other" } })).status).toBe(400)
    expect((await post(`${root}/mcp`, call(1, "once"), { "mcp-session-id": "gone" })).status).toBe(404)
    expect(outcomesOf(records)).toEqual(["ok", "denied", "denied", "failed", "failed"])
    expect(new Set(records.map(({ caller }) => caller))).toEqual(new Set(["ada"]))
  })

  it("when its client never answers, or cannot be asked to confirm", async () => {
    const peer = await serve({ items: items.slice(0, 1), limits: { requestTimeout: 7000 } })
    clock.stop()
    await peer.request("tools/call", { name: "run", arguments: { does: "ask" } })
    expect(peer.records).toEqual([])
    await clock.advance(7000)
    expect(await eventually(() => peer.records[0])).toMatchObject({ outcome: "failed", ms: 7000 })
    const mute = await serve({ items: items.slice(0, 1), access: () => "confirm" }, { capabilities: {} })
    await mute.request("tools/call", { name: "run" })
    expect(outcomesOf(mute.records)).toEqual(["denied"])
  })

  it("when a client with the extension declines or cancels its task, or the server stops", async () => {
    const peer = await serve({}, { capabilities: withTasks })
    const begin = async (does) => (await peer.request("tools/call", { name: "job", arguments: { does } })).result.taskId
    const taskId = await begin("ask")
    await eventually(async () => (await peer.request("tasks/get", { taskId })).result.status === "input_required")
    await peer.request("tasks/update", { taskId, inputResponses: { sure: { action: "decline" } } })
    await eventually(() => peer.records.length === 2)
    const cancelled = await begin("hang")
    for (const _ of [1, 2]) await peer.request("tasks/cancel", { taskId: cancelled })
    await begin("hang")
    await peer.runtime.dispose()
    expect(outcomesOf(peer.records)).toEqual(["accepted", "declined", "accepted", "cancelled", "accepted", "cancelled"])
    expect(peer.records[1]).toMatchObject({ id: peer.records[0].id, name: "job", arguments: { does: "ask" } })
  })

  it("when its task outlasts its ttl", async () => {
    const peer = await serve(
      { items: [Tool.make("job", { task: { ttl: 50 }, execute: act })] },
      { capabilities: withTasks }
    )
    await peer.request("tools/call", { name: "job", arguments: { does: "hang" } })
    await eventually(() => peer.records.length === 2)
    await peer.runtime.dispose()
    expect(outcomesOf(peer.records)).toEqual(["accepted", "failed"])
  })
})

describe("a record", () => {
  it("has the call's id and its arguments as they were sent, whatever the handler does to them", async () => {
    const records = []
    const items = [Tool.make("run", { execute: (input, call) => ((input.list.length = 0), call.id) })]
    const peer = await open(eras[0], { items, audit: (record) => Effect.sync(() => records.push(record)) })
    const { result } = await peer.request("tools/call", { name: "run", arguments: { list: [1] } })
    await peer.request("tools/list")
    peer.send(
      '{"jsonrpc":"2.0","id":"big","method":"tools/call","params":{"name":"run","arguments":{"id":12345678901234567891}}}'
    )
    await peer.inbox.reply("big")
    expect(records).toEqual([
      {
        time: expect.stringMatching(/^\d{4}-.*Z$/),
        id: result.content[0].text,
        caller: undefined,
        client: { name: "test", version: "1" },
        method: "tools/call",
        name: "run",
        upstream: undefined,
        arguments: { list: [1] },
        outcome: "ok",
        ms: expect.any(Number)
      },
      expect.objectContaining({ arguments: { id: "12345678901234567891" } })
    ])
  })

  it("has the declared arguments, however many made-up ones come before them", async () => {
    const records = []
    const tool = Tool.make("run", { input: z.object({ query: z.string() }), execute: () => "" })
    const peer = await open(eras[1], { items: [tool, ...items.slice(-1)], audit: (record) => records.push(record) })
    const padding = Object.fromEntries(Array.from({ length: 1000 }, (_, n) => [`k${n}`, "x".repeat(100)]))
    const long = "x".repeat(1000)
    await peer.request("tools/call", { name: "run", arguments: { ...padding, query: long } })
    await peer.request("tools/call", { name: "far", arguments: { ...padding, does: long, n: 1 } })
    await peer.request("tools/call", { name: "run", requestState: "v2.forged" })
    expect(records).toMatchObject([
      { outcome: "ok", arguments: { query: long } },
      { outcome: "ok", arguments: { does: long, n: 1 } },
      { outcome: "failed" }
    ])
  })

  const masked = "<redacted>"
  it.each([
    [
      { password: "a", apiKey: "a", "X-Api-Key": 1, client_secret: ["a"], pin: 1234 },
      { password: masked, apiKey: masked, "X-Api-Key": masked, client_secret: masked, pin: masked }
    ],
    [{ list: [{ headers: { Authorization: "a" } }] }, { list: [{ headers: { Authorization: masked } }] }],
    [
      {
        env: [
          { name: "GITHUB_TOKEN", value: "a" },
          { name: "HOME", value: "b" }
        ]
      },
      {
        env: [
          { name: "GITHUB_TOKEN", value: masked },
          { name: "HOME", value: "b" }
        ]
      }
    ],
    [{ config: '{"user":"a","password":"b"}' }, { config: { user: "a", password: masked } }],
    ['{"token":"a"}', { token: masked }],
    [
      { a: "https://key@example.com/a", b: "/back?access_token=a&page=2" },
      { a: `https://${masked}@example.com/a`, b: `/back?access_token=${masked}&page=2` }
    ],
    [
      {
        a: [
          ["Authorization", "a"],
          ["Accept", "b"]
        ],
        b: { Name: "DB_PASSWORD", Value: "a" }
      },
      {
        a: [
          ["Authorization", masked],
          ["Accept", "b"]
        ],
        b: { Name: "DB_PASSWORD", Value: masked }
      }
    ],
    [
      { db_pass: "a", "X-Auth": "a", sshKey: "a", text: ' {"secret":"a"}' },
      { db_pass: masked, "X-Auth": masked, sshKey: masked, text: { secret: masked } }
    ],
    [
      { url: "postgres://ada:b@db/x?sslmode=on&access_token=c" },
      { url: `postgres://ada:${masked}@db/x?sslmode=on&access_token=${masked}` }
    ],
    [
      { max_tokens: 5, key: "ABC-1", author: "a", showSecrets: true },
      { max_tokens: 5, key: "ABC-1", author: "a", showSecrets: true }
    ]
  ])("masks what looks like a secret in %j", (sent, expected) => {
    expect(argumentsFor(sent)).toEqual(expected)
  })

  it("has a short copy of any arguments, in which a long one pushes out no other", () => {
    const long = fc.oneof(
      fc.jsonValue(),
      fc.constantFrom(
        "é".repeat(50_000),
        Array(20_000).fill({}),
        Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [n, n]))
      )
    )
    const check = (args) => {
      const copy = argumentsFor({ ...args, last: "kept" })
      expect(JSON.stringify(copy).length).toBeLessThan(12_000)
      expect(copy.last).toBe("kept")
    }
    fc.assert(fc.property(fc.dictionary(fc.string(), long, { maxKeys: 30 }), check), { seed: 25, numRuns: 100 })
  })
})

describe("when audit fails", () => {
  const serve = async (fails, options = {}) => {
    const [records, ran, registry] = [[], [], new Map()]
    const audit = async (record) => {
      if (await fails(record)) throw new Error("The disk is full")
      records.push(record)
    }
    const items = [Tool.make("run", { execute: ({ n }) => `${ran.push(n)}` })]
    const peer = await open(
      eras[1],
      { items, audit, ...options },
      { services: Layer.succeed(Metric.MetricRegistry, registry) }
    )
    const run = (n, name = "run") => peer.request("tools/call", { name, arguments: { n } })
    const dropped = () =>
      peer.runtime.runSync(Metric.snapshot).find(({ id }) => id === "mcp.server.audit.dropped")?.state.count
    return { ...peer, records, ran, run, dropped }
  }

  it("the record is tried again without its arguments", async () => {
    const { run, records } = await serve((record) => record.arguments?.n === 1)
    for (const n of [1, 2]) expect(await run(n)).toHaveProperty("result")
    expect(records.map((record) => record.arguments)).toEqual([undefined, { n: 2 }])
  })

  it("calls are refused and only counted, until the record can be written", async () => {
    let isDown = true
    const { run, records, ran, dropped, request, logs } = await serve(() => isDown)
    await run(1)
    for (const n of [2, 3, 4]) expect((await run(n)).error.message).toContain("the audit log cannot be written")
    expect(await request("tools/list")).toHaveProperty("result")
    isDown = false
    expect(await run(5)).toHaveProperty("result")
    expect([ran, dropped(), records.map(({ outcome, arguments: args }) => [outcome, args])]).toEqual([
      [1, 5],
      3,
      [
        ["ok", undefined],
        ["ok", { n: 5 }]
      ]
    ])
    expect(logs.filter((line) => line.includes("The disk is full"))).toHaveLength(1)
  })

  it("the record is written without another call, or logged when the server stops", async () => {
    let isDown = true
    const { run, records, runtime, logs } = await serve(() => isDown)
    clock.stop()
    await run(1)
    isDown = false
    await clock.runOut(retryMillis)
    await eventually(() => records.length === 1)
    isDown = true
    await run(2)
    await runtime.dispose()
    expect(logs.at(-1)).toMatch(/^audit has not taken this record: \{.*"name":"run"/)
  })

  it("a record that can never be written does not keep others out for good", async () => {
    let first
    const { run, ran, logs } = await serve(({ id }) => id === (first ??= id))
    await run(1)
    expect(await run(2)).toHaveProperty("error")
    expect(await run(3)).toHaveProperty("result")
    expect([ran, logs.join()]).toEqual([[1, 3], expect.stringContaining(`"id":"${first}"`)])
  })

  it("for refused calls, or hangs for them, others are served", async () => {
    const { run, ran, dropped } = await serve(
      ({ name }) => (name === "slow" ? new Promise(() => {}) : name !== "run"),
      { limits: { memory: 8 * 2 ** 20 } }
    )
    await run(0, "poison")
    for (let n = 0; n < 200; n++) void run(n, "slow")
    expect(await run(1)).toHaveProperty("result")
    expect([ran, dropped() > 1]).toEqual([[1], true])
  })

  it("and then never answers, the record is tried again all the same", async () => {
    let tries = 0
    const { run, records } = await serve(() => (++tries === 3 ? new Promise(() => {}) : tries < 3))
    clock.stop()
    await run(1)
    await clock.runOut(retryMillis)
    await clock.runOut(sendMillis)
    expect(await run(2)).toHaveProperty("result")
    expect(outcomesOf(records)).toEqual(["ok", "ok"])
  })

  it("to keep up, calls wait for it, are refused if it hangs, and lose no record", async () => {
    let release
    const stuck = new Promise((resolve) => (release = resolve))
    const { start, inbox, ran, records, holds, server } = await serve(() => stuck, { limits: { memory: 8 * 2 ** 20 } })
    clock.stop()
    const ids = Array.from({ length: 400 }, (_, n) => start("tools/call", { name: "run", arguments: { n } }))
    await eventually(async () => (await clock.advance(5), Effect.runSync(server.stats).running === 8))
    const before = ran.length
    expect(before).toBeLessThan(200)
    await clock.advance(patienceMillis)
    expect((await inbox.reply(ids[before])).error.message).toContain("the audit log cannot be written")
    expect(ran).toHaveLength(before)
    release(false)
    await eventually(() => records.length === 400)
    await holds()
    expect(outcomesOf(records).filter((outcome) => outcome === "ok")).toHaveLength(ran.length)
  })
})

describe("a file as audit", () => {
  const linesIn = (path) =>
    readFileSync(path, "utf8")
      .split(/[\n\u2028]/)
      .slice(0, -1)
      .map((line) => JSON.parse(line))

  it("gets a line for each record, the same as a function gets, and is made anew when it is moved away", async () => {
    const path = join(makeFolder({}), "audit.jsonl")
    const play = async (audit, between = async () => {}) => {
      const ada = await Testing.start({ items, access, audit, caller: "ada" })
      const bob = await ada.connect({ caller: 'b"ob\n' })
      await ada.call("run")
      await between()
      for (const [client, name] of [
        [ada, "run"],
        [bob, "run"],
        [bob, "far"],
        [bob, "denied"],
        [bob, 'é\u2028"\n']
      ])
        await client.call(name, { does: "\u2028", n: 1 }).catch(() => {})
      await ada.close()
    }
    const records = []
    await play((record) => records.push(record))
    await play(path, async () => {
      await eventually(() => linesIn(path).length === 1)
      renameSync(path, `${path}.1`)
    })
    const steady = ({ time, id, ms, ...rest }) => ({ ...rest, time: typeof time, id: id.length, ms: typeof ms })
    expect([...linesIn(`${path}.1`), ...linesIn(path)].map(steady)).toEqual(records.map(steady))
    expect([linesIn(path).length, statSync(path).mode & 0o777]).toEqual([5, 0o600])
  })

  it("stops calls while it cannot be written, and the start if it never could", async () => {
    const folder = makeFolder({})
    const client = await Testing.start(
      { items: items.slice(0, 1), audit: join(folder, "audit.jsonl") },
      captureLogs([])
    )
    onTestFinished(client.close)
    rmSync(folder, { recursive: true })
    let served = 0
    await eventually(() =>
      client.call("run").then(
        () => !++served,
        ({ message }) => message.includes("audit log")
      )
    )
    mkdirSync(folder)
    await client.call("run")
    await client.close()
    expect(outcomesOf(linesIn(join(folder, "audit.jsonl"))).filter((outcome) => outcome === "ok")).toHaveLength(
      served + 1
    )
    await expect(Testing.start({ audit: join(folder, "absent/audit.jsonl") })).rejects.toThrow(
      "audit cannot be written: ENOENT"
    )
    await expect(Testing.start({ audit: "" })).rejects.toThrow("audit must not be empty")
  })
})
