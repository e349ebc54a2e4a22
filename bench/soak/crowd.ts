/** A greedy caller floods in each way in turn. A quiet caller must be served every time, and keep its sessions. */
import { MODERN } from "../driver/messages.ts"
import { floods } from "../neighbour/floods.ts"
import { endure } from "../neighbour/quiet.ts"
import type { Ledger } from "./ledger.ts"

/** Few, so that the pool fills long before the quiet caller's idle session would expire. */
export const maxSessions = 1000

/** The soak judges answers and not their speed, so this only keeps it from hanging. */
const patienceSeconds = 15

/** Gives the number of quiet calls that were served. A longer soak has longer floods. */
export const crowd = async (root: string, ledger: Ledger, requests: number) => {
  const seconds = Math.min(3, Math.max(0.5, requests / 100_000))
  const scene = { port: Number(new URL(root).port), revision: MODERN, maxSessions, seconds } as const
  let served = 0
  for (const flood of floods) {
    const { calls, session } = await endure(flood, scene, patienceSeconds)
    const failures = calls.filter((call) => call instanceof Error)
    const fault = (problem: string) => ledger.fault(`beside the flood "${flood.id}", the quiet caller ${problem}`)
    if (failures[0]) fault(`lost ${failures.length} of ${calls.length} calls: ${failures[0].message}`)
    if (session !== "kept") fault(session === "lost" ? "lost its idle session" : "was not served in its idle session")
    served += calls.length - failures.length
  }
  return served
}
