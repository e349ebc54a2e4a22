import * as Effect from "effect/Effect"
import * as AiTool from "effect/ai/Tool"
import * as AiToolkit from "effect/ai/Toolkit"
import { Prompt, Resource, Server, Tool } from "sluice-mcp"
import * as Cli from "sluice-mcp/Cli"
import * as Http from "sluice-mcp/Http"
import * as Toolkit from "sluice-mcp/Toolkit"
import * as z from "zod"
import { Db, Flags, is, needs, User } from "./support.ts"

const erase = Tool.make("erase", {
  input: z.object({ id: z.string() }),
  output: z.object({ state: z.enum(["erased", "kept"]) }),
  visible: async (call) => call.auth?.scopes.includes("write"),
  execute: async (input, call) => {
    is<{ id: string }>()(input)
    is<AbortSignal>()(call.signal)
    const answer = await call.ask.form("confirm", { message: "Erase?", schema: z.object({ ok: z.boolean() }) })
    is<{ ok: boolean }>()(answer)
    return { state: answer.ok ? "erased" : "kept" }
  }
})
needs<never>()(erase)

Tool.make("nothing", { execute: async () => {} })
Tool.make("sdk", { execute: () => ({ content: [{ type: "text", text: "Hi" }], isError: false }) })
// @ts-expect-error An effect would not run.
Tool.make("effect", { execute: () => Effect.succeed("Hi") })
// @ts-expect-error Data needs an output schema.
Tool.make("data", { execute: async () => ({ count: 1 }) })
// @ts-expect-error The result must fit the schema.
Tool.make("wrong", { output: z.object({ count: z.number() }), execute: async () => ({ count: "1" }) })
// @ts-expect-error It takes only one of the two.
Tool.make("both", { execute: () => "a", handler: () => Effect.succeed("b") })
// @ts-expect-error It needs one of the two.
Tool.make("neither", {})

needs<never>()(Resource.make("notes://all", { name: "all", execute: async (call) => call.caller ?? "" }))
needs<never>()(
  Resource.template("notes://{id}", {
    name: "note",
    list: async (call) => [{ uri: `notes://${call.caller}`, name: "mine" }],
    complete: { id: async (value, _, call) => [value, call.method] },
    execute: ({ id }) => id.toUpperCase()
  })
)
needs<never>()(
  Prompt.make("greet", {
    input: z.object({ name: z.string() }),
    complete: { name: (value) => [value.trim()] },
    execute: async ({ name }) => [{ role: "assistant", content: name.trim() }]
  })
)

// What middleware provides is there for handlers, and not for `visible`, which runs for lists too.
const middleware = Server.providing<User>()((run) =>
  Effect.provideServiceEffect(
    run,
    User,
    Db.useSync(() => ({ id: "ada" }))
  )
)
const mine = Tool.make("mine", { handler: () => User.useSync(({ id }) => id) })
const hidden = Tool.make("hidden", { visible: User.useSync(() => true), execute: () => "" })
declare const servicesOf: <R>(effect: Effect.Effect<unknown, unknown, R>) => R
is<Db>()(servicesOf(Server.make({ items: [mine], middleware })))
is<Db | User>()(servicesOf(Server.make({ items: [mine, hidden], middleware })))
is<User>()(servicesOf(Server.make({ items: [mine], middleware: Server.providing<User>()((run) => run) })))
const fixed = Server.providing<User>()(Effect.provideService(User, { id: "ada" }))
Cli.run({ items: [mine], middleware: fixed })
Http.toWebHandler({ items: [mine], middleware: fixed })

const kit = AiToolkit.make(AiTool.make("refund"))
needs<AiTool.Handler<"refund"> | Flags>()(
  Toolkit.tools(kit, { refund: { visible: Flags.useSync(({ on }) => on) } })[0]!
)
needs<AiTool.Handler<"refund">>()(Toolkit.tools(kit, { refund: { visible: (call) => call.caller === "ada" } })[0]!)
// @ts-expect-error There is no such tool.
Toolkit.tools(kit, { refund: {}, refunds: { scopes: ["pay"] } })

const State = z.object({ state: z.enum(["on", "off"]) })
Tool.make("plain", { output: z.object({ state: z.enum(["on", "off"]) }), execute: () => ({ state: "on" }) })
Tool.make("named", { output: State, execute: async (_, call) => ({ state: call.round ? "on" : "off" }) })
Tool.make("list", {
  output: z.array(z.object({ state: z.literal("on") })),
  execute: async (_, call) => (call.round ? [] : [{ state: "on" }])
})
Tool.make("full", {
  output: State,
  execute: async (_, { _meta }) => Tool.result({ _meta, structuredContent: { state: "on" } })
})

const inline = Server.providing<User>()((run) => Effect.provideService(run, User, { id: "ada" }))
Cli.run({ items: [Tool.make("inline", { handler: () => User.useSync(({ id }) => id) })], middleware: inline })
Cli.run({
  items: [mine],
  middleware: Server.providing<User>()((run) => Effect.provideService(run, User, { id: "ada" }))
})
Cli.run({ items: [Tool.make("inline", { execute: () => "" })] })

// @ts-expect-error A spread copies no getter.
Tool.make("spread", { execute: (_, call) => ({ ...call }).caller }) // oxlint-disable-line typescript/no-misused-spread
