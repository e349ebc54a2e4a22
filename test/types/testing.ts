import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Testing from "sluice-mcp/Testing"
import * as Tool from "sluice-mcp/Tool"
import { z } from "zod"
import { Db, is } from "./support.ts"

declare const client: Testing.Client
type Called<A> = Effect.Effect<Testing.ToolResult<A>, Testing.RpcError>

const when = Tool.make("when", {
  input: Schema.Struct({ days: Schema.FiniteFromString }),
  output: Schema.Struct({ at: Schema.Date }),
  handler: () => Effect.as(Db, { at: new Date() })
})
const sized = Tool.make("sized", {
  input: z.object({ size: z.number().default(1) }),
  output: z.object({ ok: z.boolean() }),
  handler: () => Effect.succeed({ ok: true })
})
const bare = Tool.make("bare", { handler: () => Effect.succeed("") })

is<Called<{ readonly at: Date }>>()(client.call(when, { days: "1" }))
is<Called<{ ok: boolean }>>()(client.call(sized))
is<Called<unknown>>()(client.call(bare))
is<Called<unknown>>()(client.call("when", { days: null }))
// @ts-expect-error: no arguments
void client.call(when)
// @ts-expect-error: the decoded form
void client.call(when, { days: 1 })
// @ts-expect-error: the wrong type
void client.call(sized, { size: "1" })

void client.call(
  bare,
  {},
  { answers: { a: "decline", b: { ok: true }, c: [{ uri: "" }], d: ({ message }) => ({ message }) } }
)
// @ts-expect-error: no ask takes a boolean
void client.call(bare, {}, { answers: { a: true } })
