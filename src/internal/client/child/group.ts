/** Starts a program in a process group of its own, and sees to it that the whole group ends. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { existsSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { oneLine } from "../../base/json.ts"
import { Disconnected } from "../errors.ts"
import type { CommandTarget } from "../target.ts"

const isWindows = process.platform === "win32"

/** What a program needs in order to find its tools, its home and its language. None of them holds a secret. */
const forSystem = isWindows
  ? "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATH PATHEXT PROCESSOR_ARCHITECTURE PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE"
  : "HOME LANG LC_ALL LOGNAME PATH SHELL TERM TMPDIR TZ USER"

/** Without these, nothing behind a company's proxy reaches the network, `npx` included. */
const proxies = "ALL_PROXY HTTP_PROXY HTTPS_PROXY NO_PROXY"
const forNetwork = `${proxies} NODE_USE_ENV_PROXY NODE_EXTRA_CA_CERTS SSL_CERT_DIR SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE`

const inherited = [forSystem, forNetwork, ...(isWindows ? [] : [proxies.toLowerCase()])].join(" ").split(" ")

/** Together these are under the two seconds that a host gives us, after it has closed our own stdin. */
const afterStdinMillis = 500
const afterTermMillis = 1000
const pollMillis = 10

const environment = (own: CommandTarget["env"] = {}): NodeJS.ProcessEnv => {
  // Windows has one variable for `Path` and `PATH`, and anywhere our `https_proxy` would win over a given `HTTPS_PROXY`.
  const folded = (name: string): string => (isWindows || /_proxy$/i.test(name) ? name.toUpperCase() : name)
  const given = Object.keys(own).map(folded)
  const kept = inherited.filter((name) => !given.includes(folded(name)))
  return { ...Object.fromEntries(kept.map((name) => [name, process.env[name]])), ...own }
}

const cannotStart = ({ command, cwd }: CommandTarget, cause: unknown): Disconnected => {
  const { code } = cause as NodeJS.ErrnoException
  // Node's own message is left out, since it may quote an argument or a variable.
  const why =
    cwd !== undefined && !existsSync(cwd)
      ? `its folder ${cwd} does not exist`
      : code === "ENOENT"
        ? `it was not found${/\s/.test(command) ? ". Give its arguments apart from the command" : ". Install it, or give its full path"}`
        : code === "EACCES"
          ? "it is not executable"
          : (code ?? "the system refused")
  return new Disconnected({ reason: oneLine(`Cannot start "${command}": ${why}`), cause })
}

const hasExited = (child: ChildProcess): boolean => child.exitCode !== null || child.signalCode !== null

/** Whether any of the group was there to be signalled. Windows has no groups or signals, so it ends the tree. */
const signal = (child: ChildProcess, name: "SIGTERM" | "SIGKILL" | 0): boolean => {
  if (isWindows) {
    if (hasExited(child)) return false
    if (name !== 0) spawnSync("taskkill", ["/pid", String(child.pid), "/t", "/f"], { windowsHide: true })
    return true
  }
  try {
    return process.kill(-child.pid!, name)
  } catch {
    return false
  }
}

/** These are real timers, so that a program ends even when a test holds Effect's clock still. */
const endsWithin = async (millis: number, hasEnded: () => boolean): Promise<boolean> => {
  const deadline = performance.now() + millis
  while (!hasEnded() && performance.now() < deadline) await sleep(pollMillis)
  return hasEnded()
}

/** Groups with no watchdog, which are killed as this process exits. */
const unwatched = new Set<ChildProcess>()
const killUnwatched = (): void => unwatched.forEach((child) => signal(child, "SIGKILL"))

const watchdogScript = 'read _; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"'

/**
 * Ends the group if this process dies first, until the returned function is called. No handler of ours runs after
 * SIGKILL or an abort, so a shell waits for the end of a pipe that only we hold, which the system closes however we die.
 */
const watch = (child: ChildProcess): (() => void) => {
  const watchdog =
    isWindows || !existsSync("/bin/sh")
      ? undefined
      : spawn("/bin/sh", ["-c", watchdogScript, "sluice-mcp-watchdog", String(child.pid)], {
          detached: true,
          env: environment(),
          stdio: ["pipe", "ignore", "ignore"]
        }).on("error", () => {})
  if (watchdog?.pid !== undefined) return () => void watchdog.kill("SIGKILL")
  if (unwatched.add(child).size === 1) process.on("exit", killUnwatched)
  return () => {
    if (unwatched.delete(child) && unwatched.size === 0) process.off("exit", killUnwatched)
  }
}

/** Closes stdin, then sends SIGTERM, then SIGKILL, for as long as any of the group is left. */
const stop = async (child: ChildProcessWithoutNullStreams): Promise<void> => {
  child.stdin.end()
  await endsWithin(afterStdinMillis, () => hasExited(child))
  if (signal(child, "SIGTERM") && !(await endsWithin(afterTermMillis, () => !signal(child, 0)))) {
    signal(child, "SIGKILL")
    await endsWithin(afterTermMillis, () => hasExited(child))
  }
}

interface Group {
  readonly child: ChildProcessWithoutNullStreams
  readonly end: () => Promise<void>
}

const start = async ({ command, args = [], env, cwd }: CommandTarget): Promise<Group> => {
  // On Windows, `npx` and its like are batch files, which need a shell and its rules for quoting.
  const run = isWindows ? (await import("cross-spawn")).default : spawn
  const child = run(command, args, { cwd, env: environment(env), detached: !isWindows, windowsHide: true })
  if (child.pid === undefined) await once(child, "spawn")
  for (const stream of [child.stdin, child.stdout, child.stderr]) stream.on("error", () => {})
  const unwatch = watch(child)
  let ending: Promise<void> | undefined
  const end = (): Promise<void> => (ending ??= stop(child).finally(unwatch))
  // This cannot wait for the scope: once the group is empty, its id may be given to another.
  child.once("exit", () => void end())
  return { child, end }
}

/** The group ends with the scope, or when the program itself exits. */
export const startGroup = (
  target: CommandTarget
): Effect.Effect<ChildProcessWithoutNullStreams, Disconnected, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.tryPromise({ try: () => start(target), catch: (cause) => cannotStart(target, cause) }),
    ({ child, end }) =>
      Effect.promise(async () => {
        await end()
        for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy()
      })
  ).pipe(Effect.map(({ child }) => child))
