/** Compares what each client was told with the steps that the nodes ran. */
import type { StepRun } from "../../tasks/steps.ts"
import type { Story } from "./run.ts"

/** What is wrong with a task, if anything is. */
export const faultOf = ({ work, cancels, end }: Story, noted: ReadonlyArray<StepRun>) => {
  // A node that is paused just as a step begins notes that step when it wakes, after a later run. It must go no further.
  const late = noted.filter((run, at) => noted.slice(0, at).some(({ taskRun }) => taskRun > run.taskRun))
  if (new Set(late.map(({ taskRun }) => taskRun)).size < late.length) return "a run went on after a later one had begun"
  const runs = noted.filter((run) => !late.includes(run))
  if (end instanceof Error) return end.message
  if (end.status !== (cancels ? "cancelled" : "completed")) return `it ended as ${JSON.stringify(end)}`

  // A step begins only when the one before it is stored, so a run of an earlier step repeats finished work.
  const order = runs.map(({ step }) => step)
  const isOrderly = order.every((step, at) => [0, 1].includes(step - (order[at - 1] ?? 0)))
  if (!isOrderly) return `its steps ran in the order ${order.join(", ")}`
  if (cancels) return order.includes(work.steps) ? "it went past a question that nobody answered" : undefined

  // If an earlier run's value was kept, that run had finished, and the later one should not have begun.
  const lastRuns = Array.from({ length: work.steps }, (_, at) => runs.findLast(({ step }) => step === at + 1)?.run)
  const expected = [work.key, ...lastRuns].join(" ")
  const text = end.result?.content[0]?.text
  return text === expected ? undefined : `its result is "${text}", and its steps' last runs gave "${expected}"`
}

/** How many runs repeated a step that was cut short. */
export const repeatsIn = (runs: ReadonlyArray<StepRun>) => runs.length - new Set(runs.map(({ step }) => step)).size
