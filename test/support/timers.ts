/** Ways to keep a slow or busy machine from failing a test that meets one of the server's short timers. */
import { onTestFinished, vi } from "vitest"

/**
 * Keeps this process's timers of exactly `millis` from running out, until the test ends. All others run as usual. It gives a
 * function that makes those which are set run out at once.
 */
export const holdTimers = (millis: number) => {
  const { setTimeout: set, clearTimeout: clear } = globalThis
  const held = new Map()
  const spies = [
    vi.spyOn(globalThis, "setTimeout").mockImplementation((callback, delay, ...args) => {
      if (delay !== millis) return set(callback, delay, ...args)
      const timer = set(() => {}, 2 ** 31 - 1)
      held.set(timer, () => callback(...args))
      return timer
    }),
    vi.spyOn(globalThis, "clearTimeout").mockImplementation((timer) => {
      held.delete(timer)
      clear(timer)
    })
  ]
  const runOut = () => {
    for (const [timer, callback] of Array.from(held)) {
      clear(timer)
      if (held.delete(timer)) callback()
    }
  }
  onTestFinished(() => {
    for (const spy of spies) spy.mockRestore()
    runOut()
  })
  return runOut
}

/**
 * The options of a test whose subject is that something happens in time, by a clock that the test cannot hold. A stall of the
 * machine can fail one try, while a fault fails them all. Every other test waits for its condition instead.
 */
export const againstTheClock = { retry: 3 }
