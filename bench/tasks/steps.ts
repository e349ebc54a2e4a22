/** The log in which all nodes note each step as it begins. Appends are atomic, so its order is the true one. */
import { existsSync, readFileSync } from "node:fs"

export interface StepRun {
  readonly key: string
  readonly step: number
  readonly run: string
  /** Which run of the task it was part of. */
  readonly taskRun: number
  readonly pid: number
  readonly at: number
}

/** The runs of each task's steps, by the task's key. */
export const readSteps = (path: string) => {
  const byKey = new Map<string, Array<StepRun>>()
  for (const line of existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : []) {
    const run = JSON.parse(line) as StepRun
    byKey.set(run.key, [...(byKey.get(run.key) ?? []), run])
  }
  return byKey
}
