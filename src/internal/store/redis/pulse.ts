/**
 * The pings of one connection. They keep Redis's `timeout` from closing it, and find out when it has died in silence. The
 * client's own `pingInterval` does only the first, since it waits for a reply for ever.
 */

/** Time is counted in ticks, so that a stall of this process is not blamed on Redis. */
export const tickMillis = 250
/** Under a second, which is the shortest `timeout` that Redis can have. */
const pingTicks = 3
/** Longer than a command may wait: nobody is held up, and a needless break tells every listener of a change. */
const silentTicks = 12

export class Pulse {
  readonly #ping: () => Promise<unknown>
  #waiting = false
  #ticks = 0

  constructor(ping: () => Promise<unknown>) {
    this.#ping = ping
  }

  /** Something else has arrived, and the reply to a ping may be queued behind more of it. */
  heard(): void {
    if (this.#waiting) this.#ticks = 0
  }

  /** Pings if it is time to. Gives whether the connection counts as dead. */
  tick(): boolean {
    this.#ticks++
    if (this.#waiting) return this.#ticks > silentTicks
    if (this.#ticks < pingTicks) return false
    this.#waiting = true
    this.#ticks = 0
    // A refusal, as by an ACL, is an answer too. The client reports a broken socket by itself.
    const answered = (): void => void (this.#waiting = false)
    this.#ping().then(answered, answered)
    return false
  }
}
