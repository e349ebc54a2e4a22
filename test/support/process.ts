/** Built programs as child processes. They are killed when the test ends, unless `keep` leaves that to the caller. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import * as Net from "node:net"
import { fileURLToPath } from "node:url"
import { onTestFinished } from "vitest"
import { eventually, Inbox, toText } from "./wire.ts"

export const fromRoot = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url))
export const workbench = fromRoot("build/examples/workbench.js")
export const bin = fromRoot("dist/bin.js")

export const bind = async (server: Net.Server): Promise<number> => {
  await once(server.listen(0, "127.0.0.1"), "listening")
  return server.address().port
}

let portsTried = process.pid

/** The system may give a port of its own range to any socket before this one is used, so each worker has 400 below that range. */
export const freePort = async () => {
  const port = 20_000 + 400 * (Number(process.env.VITEST_POOL_ID ?? 0) % 30) + (portsTried++ % 400)
  const server = Net.createServer().listen(port, "127.0.0.1")
  try {
    await once(server, "listening")
  } catch (error) {
    if (error.code === "EADDRINUSE") return freePort()
    throw error
  }
  await once(server.close(), "close")
  return port
}

export const start = (args: Array<string>, { env = {}, cwd = process.cwd(), keep = false } = {}) => {
  const child = spawn(process.execPath, args, { env: { ...process.env, ...env }, cwd })
  const exited = once(child, "exit").then(([code, signal]) => code ?? signal)
  const program = {
    child,
    exited,
    stderr: "",
    stop: (signal: NodeJS.Signals = "SIGKILL") => {
      child.kill(signal)
      return exited
    }
  }
  child.stderr.setEncoding("utf8").on("data", (text) => (program.stderr += text))
  child.stdin.on("error", () => {})
  if (!keep) onTestFinished(() => program.stop())
  return program
}

export const startStdio = (args = [workbench], options = {}) => {
  const program = start(args, options)
  const inbox = new Inbox()
  program.child.stdout.on("data", (chunk) => inbox.feed(chunk))
  const send = (...messages) => void program.child.stdin.write(`${messages.map(toText).join("\n")}\n`)
  const ask = (message) => {
    send(message)
    return inbox.reply(message.id)
  }
  return Object.assign(program, { inbox, send, ask })
}

/** `root` is the server's URL without a path. */
export const startHttp = async (args = [workbench], { port = 0, ...options } = {}) => {
  const program = start([...args, "-t", "http", "--address", `127.0.0.1:${port}`], options)
  const root: string = await eventually(() => {
    if (program.child.exitCode !== null) throw new Error(`The server has exited: ${program.stderr}`)
    return /listening on (http:\/\/[\d.:]+)/.exec(program.stderr)?.[1]
  })
  return Object.assign(program, { root })
}
