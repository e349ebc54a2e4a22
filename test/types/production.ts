import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Server, Tool } from "sluice-mcp"
import * as Cli from "sluice-mcp/Cli"
import * as Http from "sluice-mcp/Http"
import * as Testing from "sluice-mcp/Testing"
import * as z from "zod"
import { Db, is, needs, User } from "./support.ts"

// A wrapper that is generic over its schemas.
const tenantTool = <I extends Tool.AnySchema, O extends Tool.AnySchema>(
  name: string,
  { input, output }: { input: I; output: O },
  run: (input: Tool.Decoded<I>, tenant: string) => Promise<Tool.Encodable<O>>
) => Tool.make(name, { input, output, execute: (given, call) => run(given, call.caller ?? "") })

const effectTool = <I extends Tool.AnySchema, O extends Tool.AnySchema, R>(
  input: I,
  output: O,
  run: (input: Tool.Decoded<I>) => Effect.Effect<Tool.Encodable<O>, unknown, R>
) => Tool.make("effect", { input, output, handler: run })

const withTimeout = <I extends Tool.AnySchema, O extends Tool.AnySchema, R>(options: Tool.Options<I, O, R>) =>
  Tool.make("timed", { ...options, timeout: "5 seconds" })

const schemas = { input: z.object({ id: z.string() }), output: z.object({ size: z.number() }) }
const size = tenantTool("size", schemas, async ({ id }) => ({ size: id.length }))
needs<never>()(size)
// @ts-expect-error The wrapper still holds its result to the schema.
tenantTool("wrong", schemas, async ({ id }) => ({ size: id }))
const Names = Schema.Struct({ names: Schema.Array(Schema.String) })
const names = effectTool(Names, Names, () => Db.use((db) => Effect.map(db.names, (names) => ({ names }))))
needs<Db>()(names)
withTimeout({ ...schemas, handler: ({ id }) => Effect.succeed({ size: id.length }) })

Tool.make("raw", { execute: () => Tool.result({ content: [{ type: "text", text: "Hi" }, "there"] }) })
Tool.make("declared", { failure: z.object({ code: z.literal("gone") }), execute: () => "" })

declare const servicesOf: <R>(effect: Effect.Effect<unknown, unknown, R>) => R
is<never>()(
  servicesOf(
    Server.make({
      access: async (call, { annotations }) => (annotations.readOnlyHint ? "allow" : call.caller ? "confirm" : "deny"),
      around: async (next) => is<boolean>()((await next()).isError),
      audit: (record) => [record].length
    })
  )
)
is<User>()(servicesOf(Server.make({ access: () => User.useSync(({ id }) => (id === "ada" ? "allow" : "deny")) })))
// @ts-expect-error A rule must decide.
Server.make({ access: (call) => call.caller === "ada" })
// @ts-expect-error It cannot change a result.
Server.make({ around: async (next) => ({ content: (await next()).content }) })

is<Promise<void>>()(Http.toNodeHandler({}).ready)
is<Promise<void>>()(Http.toWebHandler({}).ready)

const client = await Testing.start({ items: [size], claims: { tenant: "north" } })
is<{ size: number } | undefined>()((await client.call(size, { id: "a" })).output)
// @ts-expect-error The arguments must fit.
await client.call(size, { id: 1 })
// @ts-expect-error The service is missing.
await Testing.start({ items: [names] })

const { values } = Cli.parse({
  db: { type: "string" },
  dry: { type: "boolean" },
  tag: { type: "string", multiple: true }
})
is<string | undefined>()(values.db)
is<boolean | undefined>()(values.dry)
is<ReadonlyArray<string> | undefined>()(values.tag)
