/** Fixture programs, and programs that run to their end. */
import { once } from "node:events"
import { fromRoot, start } from "./process.ts"
import { toText } from "./wire.ts"

export const fixture = (name: string) => fromRoot(`test/fixtures/${name}.mjs`)

/** The exit code, once all that the program wrote has been read. Call it before the program can end. */
export const closed = async ({ child, exited }) => {
  await once(child, "close")
  return exited
}

/** Pipes the messages in, closes stdin at once, and waits for the end. */
export const runToEnd = async (args: Array<string>, messages = [], options = {}) => {
  const program = start(args, options)
  let stdout = ""
  program.child.stdout.setEncoding("utf8").on("data", (text) => (stdout += text))
  program.child.stdin.end(messages.map((message) => `${toText(message)}\n`).join(""))
  const code = await closed(program)
  return { code, stdout, stderr: program.stderr }
}

export const messagesIn = (stdout: string) =>
  stdout
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line))
