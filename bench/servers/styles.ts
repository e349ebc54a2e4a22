/** sluice-mcp with one tool, written in the style that `BENCH_STYLE` names, and with the option that `BENCH_OPTION` does. */
import { writeFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Cli from "sluice-mcp/Cli"
import type * as Server from "sluice-mcp/Server"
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

/** It lies in the build folder, and each run empties it. */
const emptyFile = (): string => {
  const path = fileURLToPath(new URL("audit.jsonl", import.meta.url))
  writeFileSync(path, "")
  return path
}

const options: Record<string, () => Server.Options> = {
  audit: () => ({ audit: emptyFile() }),
  access: () => ({ access: (_, { name }) => (name === "echo" ? "allow" : "deny") }),
  around: () => ({ around: (next) => next() })
}

Cli.run({
  name: "styles",
  items: [styles[process.env.BENCH_STYLE as keyof typeof styles]],
  ...options[process.env.BENCH_OPTION ?? ""]?.()
})
