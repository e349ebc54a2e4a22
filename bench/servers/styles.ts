/** sluice-mcp with one tool, written in the style that `BENCH_STYLE` names. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Cli from "sluice-mcp/Cli"
import * as Tool from "sluice-mcp/Tool"
import { sleep } from "./common.ts"

const input = Schema.Struct({ text: Schema.String })

const styles = {
  succeed: Tool.make("echo", { input, handler: ({ text }) => Effect.succeed(text) }),
  plain: Tool.make("echo", { input, execute: ({ text }) => text }),
  promise: Tool.make("echo", { input, handler: ({ text }) => Effect.promise(async () => text) }),
  async: Tool.make("echo", { input, execute: async ({ text }) => text }),
  sleep: Tool.make("sleep", {
    input: Schema.Struct({ ms: Schema.Int }),
    execute: async ({ ms }) => {
      await sleep(ms)
      return "slept"
    }
  })
}

Cli.run({ name: "styles", items: [styles[process.env.BENCH_STYLE as keyof typeof styles]] })
