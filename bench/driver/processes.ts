/** What Linux tells of other processes. Elsewhere these give `undefined`. */
import { readFileSync } from "node:fs"

/** The fields of `/proc/PID/stat` that follow the command's name, which may hold spaces. */
const statOf = (pid: number | undefined) => {
  try {
    return readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)?.split(" ")
  } catch {
    return undefined
  }
}

/** User and system time of all its threads, without its children. The kernel counts it in steps of 10 ms. */
export const cpuMs = (pid: number | undefined) => {
  const stat = statOf(pid)
  return stat && (Number(stat[11]) + Number(stat[12])) * 10
}

/** A zombie has ended, and only waits to be reaped. */
export const countRunning = (pids: ReadonlyArray<number>) =>
  process.platform === "linux" ? pids.filter((pid) => (statOf(pid)?.[0] ?? "Z") !== "Z").length : undefined
