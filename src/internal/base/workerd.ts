/** The primitives on workerd, which runs Cloudflare Workers. It drops the timers of a request that is over. */
import { waitUntil } from "cloudflare:workers"
import type { AsyncContext, Hold, Primitives } from "./primitives.ts"
import { primitives as web } from "./web.ts"

/** workerd ends a request that waits for no I/O of its own, as one that has hung. A timer counts as I/O. */
const pulseMillis = 60_000

/** It rests on one rule of workerd: a promise settles in the request that made it, whichever one resolves it. */
const holdRequest = (): Hold => {
  let released = false
  let knock: () => void
  const pending: Array<() => void> = []
  const pulse = setInterval(() => {}, pulseMillis)
  const stay = async (): Promise<void> => {
    while (!released) {
      await new Promise<void>((resolve) => (knock = resolve))
      for (let work = pending.shift(); work !== undefined; work = pending.shift()) work()
    }
    clearInterval(pulse)
  }
  waitUntil(stay())
  return {
    enter: (work) => {
      pending.push(work)
      knock()
    },
    release: () => {
      released = true
      knock()
    }
  }
}

/** For each timer that has neither fired nor been cancelled, the function that lets its request end. */
const releases = new Map<ReturnType<typeof setTimeout> | undefined, () => void>()

const cancelLater: Primitives["cancelLater"] = (timer) => {
  releases.get(timer)?.()
  releases.delete(timer)
  clearTimeout(timer)
}

const later: Primitives["later"] = (callback, millis) => {
  const timer = setTimeout(() => {
    // `clearTimeout` does nothing to the timer of another request.
    if (!releases.has(timer)) return
    cancelLater(timer)
    callback()
  }, millis)
  waitUntil(new Promise<void>((resolve) => releases.set(timer, resolve)))
  return timer
}

const atLoad = web.captureContext()

/** workerd refuses to enter the async context of another request. The work then gets an empty one, and not a stranger's. */
const captureContext = (): AsyncContext => {
  const captured = web.captureContext()
  const isAllowed = (): boolean => {
    try {
      return captured.runInAsyncScope(() => true)
    } catch {
      return false
    }
  }
  let hold: Hold | undefined
  return {
    runInAsyncScope: (work) => (isAllowed() ? captured : atLoad).runInAsyncScope(work),
    keep: () => void (hold ??= holdRequest()),
    release: () => {
      hold?.release()
      hold = undefined
    },
    resume: (work) => (hold === undefined ? work() : hold.enter(work))
  }
}

export const primitives: Primitives = {
  ...web,
  cancelLater,
  captureContext,
  holdRequest,
  later,
  nextTurn: (callback) => void later(callback, 0)
}
