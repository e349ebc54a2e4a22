/** Tools that keep all of their arguments for as long as they run, which is the most that a client can make us hold. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Ask from "sluice-mcp/Ask"
import * as Cli from "sluice-mcp/Cli"
import * as Tool from "sluice-mcp/Tool"

const hoarding = <R>(name: string, work: Effect.Effect<unknown, unknown, R>) =>
  Tool.make(name, {
    input: Schema.Struct({ pad: Schema.Array(Schema.Unknown) }),
    handler: ({ pad }) => Effect.map(work, () => String(pad.length).padEnd(262_000))
  })

Cli.run({
  name: "hoarder",
  items: [
    Tool.make("echo", { input: Schema.Struct({ text: Schema.String }), handler: ({ text }) => Effect.succeed(text) }),
    hoarding("wait", Effect.sleep("3 seconds")),
    hoarding("ask", Ask.roots("roots"))
  ]
})
