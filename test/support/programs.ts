/** Fixture programs, and programs that run to their end. */
import { once } from "node:events"
import { fromRoot, start } from "./process.ts"
import { eventually, toText } from "./wire.ts"

export const fixture = (name: string) => fromRoot(`test/fixtures/${name}.mjs`)

/** The exit code, once all that the program wrote has been read. Call it before the program can end. */
export const closed = async ({ child, exited }) => {
  await once(child, "close")
  return exited
}

/** Pipes the messages in, closes stdin at once, and waits for the end. With `replies`, stdin stays open until that many came. */
export const runToEnd = async (args: Array<string>, messages = [], { replies = 0, ...options } = {}) => {
  const program = start(args, options)
  let stdout = ""
  program.child.stdout.setEncoding("utf8").on("data", (text) => (stdout += text))
  const ending = closed(program)
  const input = messages.map((message) => `${toText(message)}\n`).join("")
  if (replies === 0) program.child.stdin.end(input)
  else {
    program.child.stdin.write(input)
    await eventually(() => program.child.exitCode !== null || repliesIn(stdout).length >= replies)
    program.child.stdin.end()
  }
  return { code: await ending, stdout, stderr: program.stderr }
}

/** For a gateway, whose upstream may take longer to start than `drainTimeout` gives it after the end of input. */
export const runUntilAnswered = (args: Array<string>, requests, options = {}) =>
  runToEnd(args, requests, { ...options, replies: requests.length })

export const messagesIn = (stdout: string) =>
  stdout
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line))

/** Without the notifications, which a gateway may send at any time. */
export const repliesIn = (stdout: string) => messagesIn(stdout).filter(({ method }) => method === undefined)
