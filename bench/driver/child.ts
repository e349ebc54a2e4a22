/** Server processes. None outlives the benchmark, however it ends. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process"

export interface Program {
  readonly script: string
  /** For Node itself. */
  readonly nodeFlags?: ReadonlyArray<string>
  /** Its arguments for serving HTTP, if they are not those of our own servers. */
  readonly httpArgs?: (host: string, port: number) => ReadonlyArray<string>
  readonly env?: Readonly<Record<string, string>>
}

export interface Child {
  readonly process: ChildProcessWithoutNullStreams
  /** Resolves when the process is gone, with an error that quotes the end of its stderr. */
  readonly ended: Promise<Error>
  readonly stop: () => Promise<void>
}

const running = new Set<ChildProcessWithoutNullStreams>()
process.on("exit", () => running.forEach((child) => child.kill("SIGKILL")))
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(1))

/** Starts a server with no inherited environment, which could point the workbench at a Redis or a key server. */
export const start = ({ script, nodeFlags = [], env = {} }: Program, args: ReadonlyArray<string> = []): Child => {
  const child = spawn(process.execPath, [...nodeFlags, script, ...args], { env })
  running.add(child)
  let stderr = ""
  child.stderr.setEncoding("utf8").on("data", (text: string) => (stderr = (stderr + text).slice(-1000)))
  // A broken pipe means that the server has ended, which `ended` reports with the reason.
  child.stdin.on("error", () => {})
  const ended = new Promise<Error>((resolve) =>
    child.on("close", (code, signal) => {
      running.delete(child)
      resolve(new Error(`the server ended (${signal ?? code})\n${stderr}`))
    })
  )
  const stop = async () => {
    child.kill("SIGKILL")
    child.stdout.destroy()
    await ended
  }
  return { process: child, ended, stop }
}
