/**
 * The time of the code under test. It runs as real time does until a test stops or moves it, and again once that test ends.
 *
 * It rules `performance.now`, `Date`, `process.hrtime.bigint`, and the timers and `AbortSignal.timeout` of `src/` and of Effect.
 * The timers of tests, of `fetch` and of other libraries stay real, which vitest's fake timers would not leave them. So I/O goes
 * on, and a client does not give up when the server's time leaps. Other processes keep their own time.
 */
import { AsyncResource } from "node:async_hooks"
import { realpathSync } from "node:fs"
import { setImmediate as nextTurn } from "node:timers/promises"
import { eventually } from "./wire.ts"

const real = {
  setTimeout,
  setInterval,
  clearTimeout,
  Date,
  date: Date.now,
  now: performance.now.bind(performance),
  nanos: process.hrtime.bigint.bind(process.hrtime),
  timeout: AbortSignal.timeout.bind(AbortSignal)
}

const timers = new Map<unknown, { due: number; millis: number; repeats: boolean; run: () => void }>()
let ahead = 0
let stopped: { now: number; date: number; nanos: bigint } | undefined

const now = () => (stopped?.now ?? real.now()) + ahead
const date = () => (stopped?.date ?? real.date()) + Math.floor(ahead)
const nanos = () => (stopped?.nanos ?? real.nanos()) + BigInt(Math.round(ahead * 1e6))

const MovedDate = new Proxy(Date, {
  construct: (target, args, newTarget) => Reflect.construct(target, args.length > 0 ? args : [date()], newTarget)
})

const clear = (handle) => {
  timers.delete(handle)
  real.clearTimeout(handle)
}

const fire = (handle) => {
  const timer = timers.get(handle)
  if (timer.repeats) timer.due = now() + timer.millis
  else clear(handle)
  timer.run()
}

/** Real time has reached a timer. The clock may not have, if it has stood still since. */
const ring = (handle) => {
  const timer = timers.get(handle)
  if (timer === undefined || stopped) return
  if (timer.repeats || ahead === 0 || timer.due <= now()) fire(handle)
  else rearm(handle)
}

const rearm = (handle) => {
  const { due, repeats } = timers.get(handle)
  if (!repeats) real.setTimeout(ring, Math.min(Math.max(1, due - now()), 2 ** 31 - 1), handle).unref()
}

const set = (repeats: boolean, callback, delay, ...args) => {
  const handle = (repeats ? real.setInterval : real.setTimeout)(() => ring(handle), delay)
  const millis = delay >= 1 && delay < 2 ** 31 ? delay : 1
  timers.set(handle, { due: now() + millis, millis, repeats, run: AsyncResource.bind(() => callback(...args)) })
  return handle
}

const timeout = (millis: number) => {
  const controller = new AbortController()
  const reason = new DOMException("The operation was aborted due to timeout", "TimeoutError")
  set(false, () => controller.abort(reason), millis).unref()
  return controller.signal
}

const folders = ["src/", "node_modules/effect/"].map(
  (path) => `${realpathSync(new URL(`../../${path}`, import.meta.url))}/`
)

/** A function that is `ruled` for the code under test, and `usual` for any other caller. */
const byCaller = (ruled, usual) => {
  const either = (...args) => {
    // oxlint-disable-next-line typescript/unbound-method
    const { prepareStackTrace, stackTraceLimit } = Error
    const trace = { stack: "" }
    Object.assign(Error, { stackTraceLimit: 1, prepareStackTrace: (_, [site]) => site?.getFileName() ?? "" })
    Error.captureStackTrace(trace, either)
    const file = trace.stack
    Object.assign(Error, { prepareStackTrace, stackTraceLimit })
    return (folders.some((folder) => file.includes(folder)) ? ruled : usual)(...args)
  }
  // `util.promisify` looks for a property of `setTimeout`.
  return Object.setPrototypeOf(either, usual)
}

Object.assign(globalThis, {
  setTimeout: byCaller((...args) => set(false, ...args), real.setTimeout),
  setInterval: byCaller((...args) => set(true, ...args), real.setInterval),
  clearTimeout: clear,
  clearInterval: clear
})
AbortSignal.timeout = byCaller(timeout, real.timeout)
performance.now = now
Date.now = date
process.hrtime.bigint = nanos

/** Lets what has been set going in this process get as far as it can without time or I/O. */
const settle = async () => {
  for (let turn = 0; turn < 4; turn++) await nextTurn()
}

const firstDue = (end: number) => {
  let first
  for (const entry of timers) if (entry[1].due <= end && !(first?.[1].due <= entry[1].due)) first = entry
  return first
}

const moveTo = async (end: number) => {
  globalThis.Date = MovedDate
  for (let next = firstDue(end); next; next = firstDue(end)) {
    ahead += Math.max(0, next[1].due - now())
    fire(next[0])
    await settle()
  }
  ahead += Math.max(0, end - now())
  if (!stopped) for (const handle of timers.keys()) rearm(handle)
}

export const clock = {
  /** No timer runs out from now on, however slow the machine is, unless the test moves the clock. */
  stop: () => {
    globalThis.Date = MovedDate
    if (stopped) return
    // Whole milliseconds add up exactly, so that a test can stop one short of a deadline.
    ahead = Math.ceil(ahead)
    stopped = { now: Math.ceil(real.now()), date: real.date(), nanos: real.nanos() }
  },

  /** Lets time run on from where it stands. */
  start: () => {
    if (!stopped) return
    ahead = now() - real.now()
    stopped = undefined
    for (const handle of timers.keys()) rearm(handle)
  },

  /** Moves time on, and runs the timers on the way in their order, those that they set included. */
  advance: async (millis: number) => {
    await settle()
    await moveTo(now() + millis)
  },

  /** The lengths of the timers that are set. */
  timers: () => Array.from(timers.values(), ({ millis }) => millis),

  /** Waits until a timer of exactly `millis` is set, as it may be only after some I/O, and moves on to the end of the newest. */
  runOut: async (millis: number) => {
    await settle()
    const { due } = await eventually(() => [...timers.values()].findLast((timer) => timer.millis === millis))
    await moveTo(due)
  }
}

/** Goes back to real time. A timer keeps what it has left. */
export const resetClock = () => {
  clock.start()
  for (const timer of timers.values()) timer.due -= ahead
  ahead = 0
  globalThis.Date = real.Date
}
