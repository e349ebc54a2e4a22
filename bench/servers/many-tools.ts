/** sluice-mcp with `BENCH_TOOLS` tools. `echo` is the last, where a linear search would cost the most. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Cli from "sluice-mcp/Cli"
import * as Tool from "sluice-mcp/Tool"

const makeEcho = (name: string) =>
  Tool.make(name, { input: Schema.Struct({ text: Schema.String }), handler: ({ text }) => Effect.succeed(text) })

const others = Array.from({ length: Number(process.env.BENCH_TOOLS) - 1 }, (_, index) => makeEcho(`tool_${index}`))

Cli.run({ name: "many-tools", items: [...others, makeEcho("echo")] })
