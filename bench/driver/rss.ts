/** Resident memory of another process, in MiB: from `/proc` on Linux, from `ps` elsewhere. */
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import type { Child } from "./child.ts"

const fromProc = ({ process: { pid } }: Child, field: "VmRSS" | "VmHWM") => {
  if (process.platform !== "linux") return undefined
  const kiB = new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]
  return kiB === undefined ? undefined : Number(kiB) / 1024
}

export const residentMiB = (child: Child) =>
  fromProc(child, "VmRSS") ??
  Number(execFileSync("ps", ["-o", "rss=", "-p", String(child.process.pid)], { encoding: "utf8" })) / 1024

/** Runs `work`, and gives the memory before it and the most at any time. Without a kernel's own peak, it samples. */
export const watch = async <A>(child: Child, work: () => Promise<A>) => {
  const beforeMiB = residentMiB(child)
  let sampledMiB = beforeMiB
  const sample = () => {
    try {
      sampledMiB = Math.max(sampledMiB, residentMiB(child))
    } catch {
      // The server has ended, and `work` is about to fail with the reason.
    }
  }
  const timer = fromProc(child, "VmHWM") === undefined ? setInterval(sample, 20) : undefined
  const result = await work().finally(() => clearInterval(timer))
  sample()
  return { beforeMiB, peakMiB: fromProc(child, "VmHWM") ?? sampledMiB, result }
}
