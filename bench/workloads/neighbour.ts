/** A quiet caller beside a greedy one, on each server. */
import { fileURLToPath } from "node:url"
import { type Contender, ours } from "../contenders.ts"
import * as Http from "../driver/http.ts"
import { LEGACY, MODERN } from "../driver/messages.ts"
import type { Flood } from "../neighbour/floods.ts"
import { endure, type Experience } from "../neighbour/quiet.ts"
import { attempt, type Outcome } from "../rounds.ts"

export const patienceSeconds = 2

/** Our default. The peers keep every session, and are sent as many. */
const maxSessions = 10_000

const programOf = (contender: Contender) =>
  contender === ours
    ? { script: fileURLToPath(new URL("../servers/shared.js", import.meta.url)) }
    : { script: contender.script, env: { BENCH_SHARED: "1" } }

const measure = async (flood: Flood, contender: Contender, seconds: number) => {
  const { port, stop } = await Http.serve(programOf(contender))
  const revision = contender.modern ? MODERN : LEGACY
  return endure(flood, { port, revision, maxSessions, seconds }, patienceSeconds).finally(stop)
}

/** Each server is started afresh, since a flood leaves work and sessions behind. The bare loop has nothing to share. */
export const compareNeighbours = async (flood: Flood, contenders: ReadonlyArray<Contender>, seconds: number) => {
  const experiences = new Map<Contender, Outcome<Experience>>()
  for (const contender of contenders) {
    if (contender.role === "ceiling" || (flood.sse && contender !== ours)) continue
    experiences.set(contender, await attempt(contender.label, () => measure(flood, contender, seconds)))
  }
  return experiences
}
