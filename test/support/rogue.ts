/** The misbehaving server of `fixtures/rogue.mjs`, and what has become of its processes. */
import { spawnSync } from "node:child_process"
import { mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { onTestFinished } from "vitest"
import { fixture } from "./programs.ts"

/** A process that has ended is a zombie until it is reaped, which in a container may be never. */
const isRunning = (pid: number) =>
  process.platform === "linux"
    ? /^State:\s+[^ZX\s]/m.test(readOrEmpty(`/proc/${pid}/status`))
    : /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout)

const readOrEmpty = (path: string) => {
  try {
    return readFileSync(path, "utf8")
  } catch {
    return ""
  }
}

export const temporaryFolder = () => {
  const folder = mkdtempSync(join(tmpdir(), "sluice-rogue-"))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

export const rogue = (...flags: Array<string>) => {
  const file = join(temporaryFolder(), "pids")
  const started = () => readOrEmpty(file).split("\n").filter(Boolean).map(Number)
  return {
    target: { command: process.execPath, args: [fixture("rogue"), "--pids", file, ...flags] },
    started,
    running: () => started().filter(isRunning)
  }
}
