/** What a test of the real workerd cannot see: whether a request is still kept open. */
import { afterEach, beforeEach, expect, it, vi } from "vitest"
import { primitives } from "../../../src/internal/base/workerd.ts"
import { Delays } from "../../../src/internal/features/gateway/delays.ts"

vi.mock("#primitives", () => import("../../../src/internal/base/workerd.ts"))

const open = vi.hoisted(() => new Set())
vi.mock("cloudflare:workers", () => ({
  waitUntil: (promise) => {
    open.add(promise)
    void promise.then(() => open.delete(promise))
  }
}))

beforeEach(() => void vi.useFakeTimers())
afterEach(() => {
  vi.restoreAllMocks()
  vi.useRealTimers()
})

it("keeps a request open until its timer fires", async () => {
  const callback = vi.fn()
  primitives.later(callback, 1000)
  await vi.advanceTimersByTimeAsync(999)
  expect([open.size, callback.mock.calls.length]).toEqual([1, 0])
  await vi.advanceTimersByTimeAsync(1)
  expect([open.size, callback.mock.calls.length]).toEqual([0, 1])
})

it("lets a request end when its timer is cancelled, even by another request", async () => {
  const callback = vi.fn()
  const timer = primitives.later(callback, 1000)
  // This is what `clearTimeout` does in another request.
  vi.spyOn(globalThis, "clearTimeout").mockImplementation(() => {})
  primitives.cancelLater(timer)
  await vi.advanceTimersByTimeAsync(0)
  expect(open.size).toBe(0)
  await vi.advanceTimersByTimeAsync(1000)
  expect(callback).not.toHaveBeenCalled()
})

it("lets a request end when a delay of the gateway ends early", async () => {
  const endDelay = new Delays().begin(1000, () => true)
  expect(open.size).toBe(1)
  endDelay()
  await vi.advanceTimersByTimeAsync(0)
  expect(open.size).toBe(0)
})
