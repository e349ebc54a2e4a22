/** A closed loop: each reply is checked, and replaced by a new request. */
import { quantile } from "../stats.ts"
import { makeChecker, wrong } from "./answers.ts"
import { writeDigits } from "./digits.ts"
import { type Link, within } from "./link.ts"
import type { Call } from "./messages.ts"

type Request = (id: number) => string

/** A link, and how to speak on it. */
export interface Lane<Reply> {
  readonly link: Link<Reply>
  /** Several take turns. */
  readonly request: Request | ReadonlyArray<Request>
  readonly messageOf: (reply: Reply) => Buffer
}

export interface Sample {
  readonly calls: number
  readonly callsPerSecond: number
  readonly p50Ms: number
  readonly p99Ms: number
  /** The share of one core that the driver used. Near 1, the driver is the limit, not the server. */
  readonly driverLoad: number
}

// Never reset, since a session may not use an id twice. Always nine digits, so that a request keeps its length.
let nextId = 100_000_000

/** Encodes a request once, and gives a function that copies it for `count` ids in a row, ready for one write. */
const makeBatcher = (request: Request) => {
  const template = Buffer.from(request(nextId))
  const idEnd = template.lastIndexOf(String(nextId)) + String(nextId).length
  return (firstId: number, count: number) => {
    const batch = Buffer.allocUnsafe(count * template.length)
    for (let index = 0; index < count; index++) {
      batch.set(template, index * template.length)
      writeDigits(batch, index * template.length + idEnd, firstId + index)
    }
    return batch
  }
}

/** Keeps `inFlight` calls going on each lane for `seconds`, then waits for the last replies. */
export const drive = async <Reply>(
  lanes: ReadonlyArray<Lane<Reply>>,
  { call, inFlight, seconds }: { readonly call: Call; readonly inFlight: number; readonly seconds: number }
): Promise<Sample> => {
  const check = makeChecker(call)
  const latencies: Array<number> = []
  const cpuBefore = process.cpuUsage()
  const started = performance.now()
  const deadline = started + seconds * 1000

  const run = ({ link, request, messageOf }: Lane<Reply>) =>
    new Promise<void>((resolve, reject) => {
      const sentAt = new Map<number, number>()
      const batchers = [request].flat().map(makeBatcher)
      let turn = 0
      const refill = () => {
        const requests = batchers[turn++ % batchers.length]!(nextId, inFlight - sentAt.size)
        const now = performance.now()
        while (sentAt.size < inFlight) sentAt.set(nextId++, now)
        link.send(requests)
      }
      link.listen((replies) => {
        const now = performance.now()
        for (const reply of replies) {
          const message = messageOf(reply)
          const id = check(message)
          const sent = sentAt.get(id)
          if (sent === undefined) throw wrong(message)
          sentAt.delete(id)
          latencies.push(now - sent)
        }
        if (now < deadline) refill()
        else if (sentAt.size === 0) resolve()
      }, reject)
      refill()
    })

  await within(seconds + 20, "end of the replies", Promise.all(lanes.map(run)))
  const elapsedMs = performance.now() - started
  const { user, system } = process.cpuUsage(cpuBefore)
  const sorted = new Float64Array(latencies).sort()
  return {
    calls: latencies.length,
    callsPerSecond: (latencies.length / elapsedMs) * 1000,
    p50Ms: quantile(sorted, 0.5),
    p99Ms: quantile(sorted, 0.99),
    driverLoad: (user + system) / 1000 / elapsedMs
  }
}
