/** What the floods need of our servers: a header that names the caller, and their tools. */
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Schema from "effect/Schema"
import * as Auth from "sluice-mcp/Auth"
import * as Tool from "sluice-mcp/Tool"
import { burn, narrowSlots } from "./common.ts"

export const caller = HttpServerRequest.useSync(({ headers }) => headers["x-caller"] ?? Auth.anonymous)

const input = Schema.Struct({ ms: Schema.Int })
const sleep = ({ ms }: typeof input.Type) => Effect.as(Effect.sleep(ms), "slept")

export const sharedTools = [
  Tool.make("echo", { input: Schema.Struct({ text: Schema.String }), handler: ({ text }) => Effect.succeed(text) }),
  Tool.make("blob", {
    input: Schema.Struct({ bytes: Schema.Int }),
    handler: ({ bytes }) => Effect.succeed("x".repeat(bytes))
  }),
  Tool.make("sleep", { input, handler: sleep }),
  Tool.make("burn", { input, handler: ({ ms }) => Effect.sync(() => burn(ms)) }),
  Tool.make("narrow", { input, concurrency: narrowSlots, handler: sleep })
]
