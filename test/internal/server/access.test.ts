import { McpServer, ResourceTemplate } from "@modelcontextprotocol/sdk/server/mcp.js"
import { completable } from "@modelcontextprotocol/sdk/server/completable.js"
import * as Effect from "effect/Effect"
import fc from "fast-check"
import { describe, expect, it, onTestFinished } from "vitest"
import * as z from "zod"
import * as Gateway from "../../../src/Gateway.ts"
import { Call, Errors, Prompt, Resource, Server, Tool } from "../../../src/index.ts"
import * as OpenApi from "../../../src/OpenApi.ts"
import * as Skill from "../../../src/Skill.ts"
import * as Task from "../../../src/Task.ts"
import * as Testing from "../../../src/Testing.ts"
import { makeFolder } from "../../support/examples.ts"
import { accept, eras, open } from "../../support/peer.ts"
import { eventually } from "../../support/wire.ts"

const start = async (options, services?) => {
  const client = await Testing.start(options, services)
  onTestFinished(client.close)
  return client
}
const yes = { answers: { confirm_call: { approve: true } } }
const errorOf = (promise) => promise.then(JSON.stringify, ({ code, message }) => `${code} ${message}`)

describe("for any rule", () => {
  /** The keys of the items whose own code has run. */
  const ran = new Set()
  const run = (key, value) => (ran.add(key), value)
  const upstream = () => {
    const server = new McpServer({ name: "far", version: "1" })
    const read = (key) => (uri) => run(key, { contents: [{ uri: uri.href, text: "x" }] })
    const suggest = (key) => () => run(key, ["x"])
    server.registerTool("tool", { description: "widget" }, () => run("far_tool", { content: [] }))
    const argsSchema = { a: completable(z.string(), suggest("far_prompt")) }
    server.registerPrompt("prompt", { argsSchema }, () => run("far_prompt", { messages: [] }))
    server.registerResource("fixed", "far://fixed", {}, read("far://fixed"))
    const template = new ResourceTemplate("far://each/{a}", {
      list: undefined,
      complete: { a: suggest("far://each/{a}") }
    })
    server.registerResource("each", template, {}, read("far://each/{a}"))
    return server
  }
  const completing = (key) => ({ a: () => run(key, ["x"]) })
  const items = [
    Tool.make("tool", { description: "widget", execute: () => run("tool", "") }),
    Tool.make("job", { description: "widget", task: true, execute: () => run("job", "") }),
    Prompt.make("prompt", {
      input: z.object({ a: z.string() }),
      complete: completing("prompt"),
      execute: () => run("prompt", "")
    }),
    Resource.make("own://fixed", { name: "fixed", execute: () => run("own://fixed", "") }),
    // It also matches the fixed resource's URI.
    Resource.template("own://{a}", {
      name: "each",
      list: () => [{ uri: "own://one", name: "one" }],
      complete: completing("own://{a}"),
      execute: ({ a }) => run(`own://${a}`, "")
    }),
    Gateway.mount({ server: upstream }, { name: "far", prefix: "far_" })
  ]
  const [tools, prompts] = [
    ["tool", "job", "far_tool"],
    ["prompt", "far_prompt"]
  ]
  const [templates, fixed] = [
    ["own://{a}", "far://each/{a}"],
    ["own://fixed", "far://fixed"]
  ]
  const templateOf = { "own://one": "own://{a}", "far://each/one": "far://each/{a}" }
  const names = [...tools, ...prompts, ...templates, ...fixed, ...Object.keys(templateOf)]
  const rules = fc.record(Object.fromEntries(names.map((name) => [name, fc.constantFrom("allow", "deny", "confirm")])))
  const styles = [(decision) => decision, async (decision) => decision, Effect.succeed]

  it.each([false, true].flatMap((toolSearch) => eras.map((revision) => ({ toolSearch, revision }))))(
    "what it denies cannot be found or used, and the rest can, in $revision with toolSearch $toolSearch",
    async ({ toolSearch, revision }) => {
      const access = ({ auth }, { name }) => styles[auth.claims.style](auth.claims.rule[name] ?? "allow")
      const first = await start({ items, access, toolSearch, claims: { style: 0, rule: {} } })
      let callers = 0
      const check = async (rule, style) => {
        const client = await first.connect({ revision, caller: `caller ${callers++ % 2}`, claims: { style, rule } })
        const decisionsOn = (name) => [rule[name], rule[templateOf[name]]]
        const isAllowed = (name) => !decisionsOn(name).includes("deny")
        const listed = async (kind, key) =>
          (await client.list(kind)).map((each) => each[key]).filter((each) => names.includes(each))
        const found = toolSearch
          ? JSON.parse((await client.call("search_tools", { query: "widget" })).text).tools.map(({ name }) => name)
          : await listed("tools", "name")
        expect(found.sort()).toEqual(tools.filter(isAllowed).sort())
        expect(await listed("prompts", "name")).toEqual(prompts.filter(isAllowed))
        expect(await listed("resourceTemplates", "uriTemplate")).toEqual(templates.filter(isAllowed))
        expect(await listed("resources", "uri")).toEqual(["own://fixed", "own://one", "far://fixed"].filter(isAllowed))

        /** A denied name gets what an unknown one gets, and runs nothing. `mayAsk` is false where nobody is asked. */
        const use = async (name, send, mayAsk = true) => {
          let asked = 0
          const options = { answers: { confirm_call: () => (asked++, { approve: true }) } }
          ran.clear()
          const answer = await errorOf(send(name, options))
          expect([name, ran.size, asked]).toEqual([
            name,
            Number(isAllowed(name)),
            Number(mayAsk && isAllowed(name) && decisionsOn(name).includes("confirm"))
          ])
          if (!isAllowed(name))
            expect(answer).toMatch(/^-32\d+ (Unknown (tool|prompt|resource template): "[^"]+"|Resource not found)$/)
        }
        for (const name of tools) {
          await use(name, (name, options) => client.call(name, {}, options))
          if (toolSearch) await use(name, (name, options) => client.call("call_tool", { name }, options))
        }
        for (const name of prompts) await use(name, (name, options) => client.get(name, { a: "" }, options))
        const uris = [...fixed, ...Object.keys(templateOf)]
        for (const uri of uris) await use(uri, (uri, options) => client.read(uri, options))
        for (const name of [...prompts, ...templates]) {
          const ref = prompts.includes(name) ? { type: "ref/prompt", name } : { type: "ref/resource", uri: name }
          await use(
            name,
            () => client.request("completion/complete", { ref, argument: { name: "a", value: "" } }),
            false
          )
        }
        const subscribed =
          revision === eras[1]
            ? ((await client.request("subscriptions/listen", { notifications: { resourceSubscriptions: uris } }))
                .notifications.resourceSubscriptions ?? [])
            : (
                await Promise.all(
                  uris.map((uri) =>
                    client.request("resources/subscribe", { uri }).then(
                      () => [uri],
                      () => []
                    )
                  )
                )
              ).flat()
        expect(subscribed).toEqual(uris.filter(isAllowed))
      }
      await fc.assert(fc.asyncProperty(rules, fc.nat(2), check), { seed: 25, numRuns: 15 })
    }
  )

  it("a denied resource of an upstream is not reached by another spelling of its URI", async () => {
    const access = (_, { name }) => (name === "far://fixed" || name === "far://each/{a}" ? "deny" : "allow")
    const client = await start({ items: items.slice(-1), access })
    for (const uri of [
      "far://fixed?a=1",
      "far://fixed#a",
      "far://%66ixed",
      "FAR://fixed",
      "far://FIXED",
      "far://%65ach/one"
    ])
      expect([uri, await errorOf(client.read(uri))]).toEqual([uri, "-32602 Resource not found"])
  })
})

describe("access", () => {
  it("is told an item's kind, name, annotations and upstream, and in a list that name is the call's", async () => {
    const seen = []
    const upstream = () => {
      const server = new McpServer({ name: "far", version: "1" })
      server.registerTool("drop", { annotations: { destructiveHint: true } }, () => ({ content: [] }))
      return server
    }
    const document = { openapi: "3.1.0", info: {}, paths: { "/a": { get: { operationId: "get_a" } } } }
    const items = [
      Tool.make("own", { visible: ({ name, method }) => seen.push(["visible", name, method]) > 0, execute: () => "" }),
      OpenApi.tools(document, { baseUrl: "http://127.0.0.1:9" }),
      Gateway.mount({ server: upstream }, { name: "far", prefix: "far_" })
    ]
    const client = await start({
      items,
      toolSearch: true,
      access: (call, item) => (seen.push([call.name, call.arguments, item]), "allow")
    })
    seen.length = 0
    await client.call("search_tools", { query: "a" })
    expect(seen).toEqual([
      ["own", {}, { kind: "tool", name: "own", annotations: {}, upstream: undefined }],
      ["visible", "own", "tools/list"],
      [
        "get_a",
        {},
        {
          kind: "tool",
          name: "get_a",
          ownName: "get_a",
          annotations: expect.objectContaining({ readOnlyHint: true }),
          upstream: "127.0.0.1:9"
        }
      ],
      [
        "far_drop",
        {},
        { kind: "tool", name: "far_drop", ownName: "drop", annotations: { destructiveHint: true }, upstream: "far" }
      ]
    ])
  })

  it.each([undefined, true, "Allow", Promise.resolve(null)])("lets nothing run if it gives %s", async (given) => {
    let runs = 0
    const peer = await open(eras[0], { items: [Tool.make("run", { execute: () => `${runs++}` })], access: () => given })
    expect((await peer.request("tools/call", { name: "run" })).error.code).toBe(-32603)
    expect((await peer.request("tools/list")).error.code).toBe(-32603)
    expect([runs, peer.logs[0]]).toEqual([0, expect.stringContaining('access must give "allow", "deny" or "confirm"')])
  })

  it("gives an upstream's instructions only to a caller who may use something of it", async () => {
    const server = () => {
      const made = new McpServer({ name: "far", version: "1" }, { instructions: "Use pay_salaries with care" })
      made.registerTool("pay_salaries", {}, () => ({ content: [] }))
      return made
    }
    const access = ({ caller }) => (caller === "ada" ? "allow" : "deny")
    const ada = await start({ name: "gateway", items: [Gateway.mount({ server })], access, caller: "ada" })
    const bob = await ada.connect({ caller: "bob" })
    const instructionsFor = async (client) => (await client.request("server/discover")).instructions
    expect([await instructionsFor(ada), await instructionsFor(bob)]).toEqual(["Use pay_salaries with care", undefined])
  })

  it("keeps a denied file out of the lists of skills", async () => {
    const skill = (name) => `---\nname: ${name}\ndescription: A skill\n---\n`
    const folder = makeFolder({ "a/SKILL.md": skill("a"), "b/SKILL.md": skill("b"), "b/secret/key.md": "x" })
    const client = await start({
      items: [Skill.directory(folder)],
      access: (_, { name }) => (name.includes("secret") ? "deny" : "allow")
    })
    const urisOf = (list) => list.map(({ uri }) => uri)
    expect(urisOf((await client.request("skills/list")).skills)).toEqual(["skill://a/SKILL.md"])
    await expect(client.request("skills/get", { uri: "skill://b/SKILL.md" })).rejects.toThrow("no skill")
    const children = (uri) => client.request("resources/directory/read", { uri })
    expect(urisOf((await children("skill://b")).resources)).toEqual(["skill://b/SKILL.md"])
    await expect(children("skill://b/secret")).rejects.toThrow("no directory")
  })

  it("stops a caller who has lost a tool from reading its pages and its tasks", async () => {
    let decision = "allow"
    const outcomes = []
    const items = [
      Tool.make("long", { paging: { pageBytes: 2048 }, execute: () => "word ".repeat(2000) }),
      Tool.make("job", { task: true, execute: () => "Done" })
    ]
    const capabilities = { extensions: { "io.modelcontextprotocol/tasks": {} } }
    const peer = await open(
      eras[1],
      { items, access: () => decision, audit: ({ outcome }) => outcomes.push(outcome) },
      { capabilities, services: Task.layer({ url: "memory:" }) }
    )
    const cursor = (await peer.request("tools/call", { name: "long" })).result._meta["sluice-mcp/nextCursor"]
    const { taskId } = (await peer.request("tools/call", { name: "job" })).result
    await eventually(async () => (await peer.request("tasks/get", { taskId })).result.status === "completed")
    const reads = async () => [
      !(await peer.request("tools/call", { name: "read_more", arguments: { cursor } })).result.isError,
      !(await peer.request("tools/call", { name: "wait_for_task", arguments: { taskId } })).result.isError,
      "result" in (await peer.request("tasks/get", { taskId }))
    ]
    expect(await reads()).toEqual([true, true, true])
    decision = "deny"
    expect(await reads()).toEqual([false, false, false])
    expect(outcomes.slice(-2)).toEqual(["denied", "denied"])
  })

  it("suggests no value that makes a URI which the caller may not read", async () => {
    const complete = { id: () => ["open", "secret", "fixed"] }
    const upstream = () => {
      const server = new McpServer({ name: "far", version: "1" })
      const template = new ResourceTemplate("far://notes/{id}", { list: undefined, complete })
      server.registerResource("note", template, {}, () => ({ contents: [] }))
      return server
    }
    const denied = ["own://ada/secret", "own://ada/fixed", "far://notes/secret"]
    const client = await start({
      items: [
        Resource.make("own://ada/fixed", { name: "fixed", execute: () => "" }),
        Resource.template("own://{user}/{id}", { name: "note", complete, execute: () => "" }),
        Gateway.mount({ server: upstream })
      ],
      access: (_, { name }) => (denied.includes(name) ? "deny" : "allow")
    })
    const suggested = async (uri, user?) => {
      const params = { ref: { type: "ref/resource", uri }, argument: { name: "id", value: "" } }
      return (await client.request("completion/complete", { ...params, context: { arguments: { user } } })).completion
    }
    expect(await suggested("own://{user}/{id}", "ada")).toEqual({ values: ["open"], total: 1, hasMore: false })
    expect((await suggested("own://{user}/{id}", "bob")).values).toEqual(["open", "secret", "fixed"])
    expect(await suggested("far://notes/{id}")).toEqual({ values: ["open", "fixed"], hasMore: false })
  })

  it("tells of a new item only those who may use it", async () => {
    const server = await Effect.runPromise(
      Server.make({ listChanged: true, access: ({ caller }, { name }) => (name.startsWith(caller) ? "allow" : "deny") })
    )
    const heard = Effect.gen(function* () {
      const [ada, bob] = yield* Effect.forEach(["ada", "bob"], (caller) => Testing.connect(server, { caller }))
      yield* Effect.all([ada.listen(), bob.listen()])
      yield* server.registry.register(Tool.make("ada_tool", { execute: () => "" }))
      yield* Effect.all([ada.list("tools"), bob.list("tools")])
      return [ada, bob].map(({ notifications }) => notifications.messages.length)
    })
    expect(await Effect.runPromise(Effect.scoped(heard))).toEqual([1, 0])
  })
})

describe.each([...eras.map((revision) => ({ revision, replay: false })), { revision: eras[1], replay: true }])(
  "confirm in $revision, with replay $replay,",
  ({ revision, replay }) => {
    const serve = async (options = {}, more?) => {
      const events = []
      const middleware = (run) =>
        Effect.andThen(
          Call.Call.useSync(({ name }) => events.push(`middleware ${name}`)),
          run
        )
      const items = [Tool.make("run", { ...options, execute: (input) => `${events.push(input)}` })]
      const peer = await open(revision, { items, middleware, replay, access: () => "confirm" }, more)
      return { ...peer, events }
    }
    const params = { name: "run", arguments: { path: "a\nall: false\u202e", all: true } }

    it("shows the arguments as text, before middleware runs", async () => {
      const { converse, events } = await serve()
      const { asked, result } = await converse(() => accept({ approve: events.length === 0 }), "tools/call", params)
      expect(asked.map((each) => each.params.message)).toEqual(['Run run?\npath: "a\\nall: false\\u202e"\nall: true'])
      expect([result.isError, events]).toEqual([undefined, ["middleware run", params.arguments]])
    })

    it.each([accept({ approve: false }), { action: "decline" }, { action: "cancel" }, accept({})])(
      "runs nothing after %j",
      async (answer) => {
        const { converse, events } = await serve()
        const { result, error } = await converse(() => answer, "tools/call", params)
        expect([error ?? result.isError, events]).toEqual([expect.anything(), []])
      }
    )

    it("refuses a client that cannot be asked", async () => {
      const { request, events } = await serve({}, { capabilities: {} })
      expect([(await request("tools/call", params)).error.code, events]).toEqual([-32021, []])
    })

    it("does not ask about a tool that is not visible", async () => {
      const { converse } = await serve({ visible: () => false })
      expect(await converse(() => accept({ approve: true }))).toMatchObject({
        asked: [],
        error: { message: 'Unknown tool: "run"' }
      })
    })

    it.runIf(revision === eras[1])("holds for those arguments alone", async () => {
      const { request, events } = await serve()
      const { requestState } = (await request("tools/call", params)).result
      const inputResponses = { confirm_call: accept({ approve: true }) }
      const other = { name: "run", arguments: { path: "/" }, inputResponses }
      expect((await request("tools/call", { ...other, requestState })).error.code).toBe(-32602)
      expect((await request("tools/call", other)).result.resultType).toBe("input_required")
      expect(events.filter((event) => typeof event === "object")).toEqual([])
    })
  }
)

it("a confirmed call runs once its tool's other calls have made room, and holds no place while the user decides", async () => {
  let answer
  const items = [Tool.make("run", { concurrency: 1, execute: () => "ran" })]
  const client = await start({ items, access: ({ arguments: { careful } }) => (careful ? "confirm" : "allow") })
  const waiting = client.call(
    "run",
    { careful: true },
    { answers: { confirm_call: () => new Promise((resolve) => (answer = resolve)) } }
  )
  await eventually(() => answer)
  expect((await client.call("run", {}, yes)).text).toBe("ran")
  answer({ approve: true })
  expect((await waiting).text).toBe("ran")
})

describe("a confirmation shows what will run:", () => {
  const shape = { count: z.number().optional(), query: z.string(), options: z.object({ limit: z.number() }) }
  const server = () => {
    const made = new McpServer({ name: "far", version: "1" })
    made.registerTool("far", { inputSchema: shape }, () => ({ content: [] }))
    return made
  }
  const ask = async (name, args) => {
    const items = [
      Tool.make("own", { input: z.object(shape), execute: () => "" }),
      Tool.make("open", { execute: () => "" }),
      Gateway.mount({ server })
    ]
    const peer = await open(eras[0], { items, access: () => "confirm" })
    const { asked, result } = await peer.converse(() => ({ action: "decline" }), "tools/call", {
      name,
      arguments: args
    })
    return asked[0]?.params.message ?? result.content[0].text
  }

  const [query, options] = ["DELETE", { limit: 1 }]
  const misleading = [
    { query, options, dryRun: true },
    { query, options: { ...options, dryRun: true } },
    { query, options: '{"limit":1,"dryRun":true}' },
    { count: "", query, options: { ...options, dryRun: true } }
  ]
  const fromHost = { query, options, toolCallId: "1", action: "drop" }

  it("an argument that our own tool would drop is refused, at any depth", async () => {
    for (const args of misleading) expect(await ask("own", args)).toMatch(/^Invalid arguments for .*dryRun/)
    const { toolCallId: _, action: __, ...rest } = { ...fromHost, count: 1 }
    expect(await ask("own", { ...fromHost, count: 1 })).toBe(await ask("own", rest))
  })

  it("an upstream gets every argument, so all are shown, with a warning for those that it does not declare", async () => {
    for (const args of misleading) expect(await ask("far", args)).toMatch(/^Run far\? It may ignore .*dryRun"\.\n/)
    expect(await ask("far", fromHost)).toContain('\naction: "drop"')
    expect(await ask("far", { query, options })).toBe('Run far?\nquery: "DELETE"\noptions: {"limit":1}')
  })

  it("short arguments leave their room to long ones, and a cut is announced", async () => {
    const padding = (count, length) =>
      Object.fromEntries(Array.from({ length: count }, (_, n) => [`k${n}`, "x".repeat(length)]))
    const query = `SELECT 1${" ".repeat(20_000)}; DROP\u{e0041}`
    expect(await ask("open", { ...padding(64, 1), query })).toMatch(/^Run open\?\nk0[^]*; DROP\\udb40\\udc41"$/)
    for (const args of [padding(70, 2000), padding(5000, 20)]) {
      const message = await ask("open", args)
      expect([message.split("\n")[1], message.length < 32_200]).toEqual([
        expect.stringContaining("too long to show"),
        true
      ])
    }
  })
})

it.each(["users://u/ceo%40corp.com", "users://u/ceo@corp.com"])(
  "a rule that denies %s holds for the other spelling too",
  async (denied) => {
    const items = [Resource.template("users://u/{email}", { name: "user", execute: ({ email }) => email })]
    const access = (_, { name, template }) => (name === denied && (template || items.length > 1) ? "deny" : "allow")
    for (const more of [[], [Resource.make(denied, { name: "ceo", execute: () => "" })]]) {
      items.push(...more)
      const client = await start({ items, access })
      for (const uri of ["users://u/ceo%40corp.com", "users://u/ceo@corp.com", "users://u/%63eo@corp.com"])
        await expect(client.read(uri)).rejects.toThrow("not found")
      expect((await client.read("users://u/ada%40corp.com"))[0].text).toBe("ada@corp.com")
    }
  }
)

it("a denied mount does not say why it has no lists, and two mounts need names that tell them apart", async () => {
  const headers = () => Promise.reject(new Errors.ToolError({ message: "Link your payroll account" }))
  const mount = (options?) => Gateway.mount({ url: "http://127.0.0.1:9/mcp", headers }, options)
  const client = await start({ items: [mount({ prefix: "hr_" })], access: () => "deny", caller: "eve" })
  await expect(client.call("hr_pay")).rejects.toThrow(/^Unknown tool: "hr_pay"$/)
  await expect(start({ items: [mount(), mount()], audit: () => {} })).rejects.toThrow("Gateway.mount.name is needed")
  await start({ items: [mount(), mount({ name: "other" })], audit: () => {} })
})

it("a rule can allow a caller's own URIs by their variables, in any spelling", async () => {
  const list = () => ["ada%40x.com", "bob@x.com"].map((id) => ({ uri: `users://u/${id}`, name: id }))
  const items = [Resource.template("users://u/{id}", { name: "user", list, execute: ({ id }) => id })]
  const access = ({ caller }, { kind, variables }) =>
    kind === "template" || variables.id === caller ? "allow" : "deny"
  const client = await start({ items, access, caller: "ada@x.com" })
  for (const id of ["ada@x.com", "ada%40x.com"])
    expect((await client.read(`users://u/${id}`))[0].text).toBe("ada@x.com")
  await expect(client.read("users://u/bob@x.com")).rejects.toThrow("not found")
  expect((await client.list("resources")).map(({ name }) => name)).toEqual(["ada%40x.com"])
})
