/** How long something may hold up another caller, in a pool that is full, before it has to give way. */
import { inBackground, later } from "../../../base/platform.ts"
export const giveWayMillis = 250
/** After this long with no progress, nothing is expected to move by itself. */
export const stuckMillis = 5000

/** Returns a function that has `check` run after `giveWayMillis`, and again for as long as it returns true. */
export const recheck = (check: () => boolean, { keepsAlive }: { readonly keepsAlive: boolean }): (() => void) => {
  let timer: ReturnType<typeof setTimeout> | undefined
  const schedule = (): void => {
    if (timer !== undefined) return
    timer = later(() => {
      timer = undefined
      if (check()) schedule()
    }, giveWayMillis)
    if (!keepsAlive) inBackground(timer)
  }
  return schedule
}
