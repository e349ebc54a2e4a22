/** Tools that keep as much of their arguments as the bound on memory allows for, which is the most that a client can make us hold. */
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import * as Ask from "sluice-mcp/Ask"
import * as Auth from "sluice-mcp/Auth"
import { Call } from "sluice-mcp/Call"
import * as Cli from "sluice-mcp/Cli"
import * as Limits from "sluice-mcp/Limits"
import * as Tool from "sluice-mcp/Tool"
import { largeItems } from "./large-items.ts"

const released = Latch.makeUnsafe()
process.on("SIGHUP", () => released.openUnsafe())
process.on("SIGUSR2", () => {
  // Buffers are freed a moment after the collection that finds them dead.
  globalThis.gc?.()
  setTimeout(() => {
    globalThis.gc?.()
    const { heapUsed, external } = process.memoryUsage()
    process.stderr.write(`live ${heapUsed + external}\n`)
  }, 100)
})

const hoarding = <R>(name: string, work: Effect.Effect<unknown, unknown, R>, limits: Limits.Options = {}) =>
  Tool.make(name, {
    limits,
    input: Schema.Struct({ pad: Schema.Array(Schema.Unknown) }),
    // `Call.arguments` is a second parsed copy, which a call keeps until it ends or asks.
    handler: ({ pad }) =>
      Call.useSync((call) => Object.keys(call.arguments)).pipe(
        Effect.andThen(work),
        Effect.map(() => String(pad.length).padEnd((limits.maxOutputBytes ?? Limits.defaults.maxOutputBytes) - 144))
      )
  })

const large = Object.entries(largeItems).map(([name, limits]) => hoarding(name, released.await, Limits.raised(limits)))

Cli.run({
  name: "hoarder",
  caller: Effect.flatMap(HttpServerRequest, ({ headers }) =>
    headers["x-caller"] === "slow" ? Effect.never : Effect.succeed(headers["x-caller"] ?? Auth.anonymous)
  ),
  items: [
    Tool.make("echo", { input: Schema.Struct({ text: Schema.String }), handler: ({ text }) => Effect.succeed(text) }),
    Tool.make("queue", { concurrency: 1, handler: () => Effect.as(released.await, "") }),
    hoarding("wait", released.await),
    hoarding("ask", Ask.roots("roots")),
    ...(process.env.LARGE_ITEMS === undefined ? [] : large)
  ]
})
