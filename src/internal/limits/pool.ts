/**
 * The one rule for all that callers share, be it bytes, sessions, streams or connections. A pool gives leases. When it is
 * full, it cuts the least valuable lease of the caller who holds most, and if no lease can be cut, it refuses.
 */

/** The holder of what no caller has claimed yet, such as an idle connection. */
export const unidentified: unique symbol = Symbol("unidentified")
/** The holder of pipelined requests, which wait unidentified too. A flood of them gives way before any newcomer does. */
export const pipelined: unique symbol = Symbol("pipelined")

/** A known caller. All anonymous peers are one holder, `undefined`, since nothing tells one of them from another. */
export type Holder = string | undefined | typeof unidentified | typeof pipelined

/**
 * Why a lease may be cut, from the least valuable to the most. What is `stalled` is kept for a client that is not taking
 * it. What is `idle` costs its client a reconnection, and what is `waiting` costs it a request.
 */
export type Worth = "stalled" | "idle" | "waiting"

/** The part of a pool that is kept for callers who hold next to nothing, where leases cannot be cut. */
export const reserveShare = 1 / 8

/** What a lease pays for. */
export interface Tenant {
  /** Gives it up. Its lease has been released by then. */
  cut(): void
  /** Whether it must be spared for now, whatever its lease is marked as. */
  inUse?(): boolean
}

export interface PoolOptions {
  /** How much of the capacity is kept for those who hold no more than `little`. The default is none. */
  readonly reserve?: number
  /** The default is 1, or a thirty-second of the reserve if that is more. */
  readonly little?: number
  /** A holder's own idle leases make room for its new ones only while they add up to more than this. The default is 0. */
  readonly keptIdle?: number
  /** The pool that each lease draws on as well, and how much of that one each unit of this one takes. */
  readonly within?: readonly [pool: Pool, each: number]
}

/** What one holder has. */
class Account {
  held = 0
  idle = 0
  /** Higher is more recent. Of holders who have the same, the one who has been still longest gives way. */
  bookedAt = 0
  /** In the order in which they were marked. */
  marked: Record<Worth, Chain> | undefined
}

/** Leases that are linked to each other. Each request moves several, which is several times slower in a `Set`. */
class Chain {
  oldest: Lease | undefined
  newest: Lease | undefined

  add(lease: Lease): void {
    lease.older = this.newest
    if (this.newest === undefined) this.oldest = lease
    else this.newest.newer = lease
    this.newest = lease
  }

  delete(lease: Lease): void {
    const { older, newer } = lease
    if (older === undefined) this.oldest = newer
    else older.newer = newer
    if (newer === undefined) this.newest = older
    else newer.older = older
    lease.older = lease.newer = undefined
  }
}

const othersOrder: ReadonlyArray<Worth> = ["stalled", "idle", "waiting"]
/** A flood of an anonymous peer must not end the sessions of the others while its own queue could be shortened. */
const ownOrder: ReadonlyArray<Worth> = ["stalled", "waiting", "idle"]
const nothing: ReadonlyArray<Lease> = []

export class Pool {
  readonly capacity: number
  readonly within: PoolOptions["within"]
  /** Up to this total, any holder finds room. */
  ample: number
  total = 0
  /** How much of the total is stalled or idle. */
  spare = 0
  protected readonly reserve: number
  readonly #little: number
  readonly #keptIdle: number
  readonly #accounts = new Map<Holder, Account>()
  /** The one holder whose account is kept while it is empty, since it is likely to be back. */
  #emptied: Holder
  #bookings = 0
  readonly #onRoom = new Set<() => void>()

  constructor(capacity: number, { reserve = 0, little, keptIdle = 0, within }: PoolOptions = {}) {
    this.capacity = capacity
    this.within = within
    this.reserve = reserve
    this.ample = capacity - reserve
    this.#little = little ?? Math.max(1, reserve / 32)
    this.#keptIdle = keptIdle
  }

  /** An empty lease. Without a tenant it can never be cut. */
  lease(holder: Holder, tenant?: Tenant): Lease {
    return new Lease(this, holder, tenant)
  }

  /** A lease of `amount`, if there is room or some can be made. */
  take(holder: Holder, amount: number, tenant?: Tenant): Lease | undefined {
    const lease = this.lease(holder, tenant)
    return lease.resize(amount) ? lease : undefined
  }

  heldBy(holder: Holder): number {
    return this.#accounts.get(holder)?.held ?? 0
  }

  /** Whether a new lease of `amount` would be granted with nothing cut. */
  hasFree(holder: Holder, amount: number): boolean {
    return this.total + amount <= this.limitFor(holder, amount, amount)
  }

  /** Calls back once, soon after something is next given back. */
  onRoom(callback: () => void): void {
    this.#onRoom.add(callback)
  }

  /** How full the pool may be once `holder` has taken `more`, for a lease that is then of `size`. */
  limitFor(holder: Holder, more: number, _size: number): number {
    return this.reserve === 0 || this.holdsLittle(holder, more) ? this.capacity : this.capacity - this.reserve
  }

  protected holdsLittle(holder: Holder, more: number): boolean {
    return this.heldBy(holder) + more <= this.#little
  }

  /** The leases to cut so that `lease` can grow by `more`, or undefined if no cuts would do. */
  victimsFor(
    lease: Lease,
    more: number,
    limit = this.limitFor(lease.holder, more, lease.amount + more)
  ): ReadonlyArray<Lease> | undefined {
    let excess = this.total + more - limit
    if (excess <= 0) return nothing
    const own = this.heldBy(lease.holder)
    // Two callers who hold about the same would only swap places. One who holds little may take from any who holds more.
    const isNewcomer = lease.holder === unidentified && own + more <= this.#newcomersShare
    const least = isNewcomer ? 0 : this.holdsLittle(lease.holder, more) ? own : own + more
    const sources: Array<{ holder: Holder; at: number; left: number; readonly leases: Iterator<Lease, undefined> }> = []
    for (const [holder, account] of this.#accounts) {
      const isOwn = holder === lease.holder
      if (account.marked === undefined || !(isOwn || this.#weightOf(holder, account.held) > least)) continue
      const spareIdle = isOwn && holder !== unidentified ? account.idle - this.#keptIdle : Infinity
      const leases = cuttable(account.marked, isOwn, spareIdle)
      sources.push({ holder, at: account.bookedAt, left: account.held, leases })
    }
    const weightOf = ({ holder, left }: (typeof sources)[number]): number =>
      holder === lease.holder && holder !== pipelined ? least : this.#weightOf(holder, left)
    const victims: Array<Lease> = []
    while (excess > 0 && sources.length > 0) {
      const source = sources.reduce((most, each) =>
        (weightOf(each) - weightOf(most) || most.at - each.at) > 0 ? each : most
      )
      const victim = source.leases.next().value
      if (victim === lease) continue
      if (victim !== undefined) {
        victims.push(victim)
        excess -= victim.amount
        source.left -= victim.amount
      }
      const isSpent = victim === undefined || (source.holder !== lease.holder && weightOf(source) <= least)
      if (isSpent) sources.splice(sources.indexOf(source), 1)
    }
    return excess > 0 ? undefined : victims
  }

  /** The little that newcomers need in order to say who they are. */
  get #newcomersShare(): number {
    return this.capacity / 32
  }

  /** What belongs to no caller goes first, once it is more than the newcomers' share. */
  #weightOf(holder: Holder, held: number): number {
    if (typeof holder !== "symbol" || held <= this.#newcomersShare) return held
    return holder === pipelined ? Infinity : Number.MAX_VALUE
  }

  /** Gives a lease a new amount and worth. It becomes the newest of its kind. */
  book(lease: Lease, amount: number, worth: Worth | undefined): void {
    const { holder, amount: before, worth: was } = lease
    lease.amount = amount
    lease.worth = worth
    if (amount === 0 && before === 0) return
    let account = this.#accounts.get(holder)
    if (account === undefined) this.#accounts.set(holder, (account = new Account()))
    this.total += amount - before
    account.held += amount - before
    account.bookedAt = ++this.#bookings
    if (was !== undefined && before > 0) this.#count(account, was, -before).delete(lease)
    if (worth !== undefined && amount > 0) this.#count(account, worth, amount).add(lease)
    if (account.held > 0 || holder === this.#emptied) return
    if (this.heldBy(this.#emptied) === 0) this.#accounts.delete(this.#emptied)
    this.#emptied = holder
  }

  /** Changes the sums of one worth, and gives the account's leases that have it. */
  #count(account: Account, worth: Worth, change: number): Chain {
    if (worth !== "waiting") this.spare += change
    if (worth === "idle") account.idle += change
    return (account.marked ??= { stalled: new Chain(), idle: new Chain(), waiting: new Chain() })[worth]
  }

  /** Not at once, since the room may have been made for a claim that is being granted. */
  freed(): void {
    if (this.#onRoom.size === 0) return
    for (const callback of this.#onRoom) queueMicrotask(callback)
    this.#onRoom.clear()
  }
}

/** A pool of leases that cannot be cut, in which a lone caller may have `amount`. Its reserve comes on top. */
export const reserving = (amount: number, options?: PoolOptions): Pool => {
  const reserve = Math.ceil(amount * reserveShare)
  return new Pool(amount + reserve, { reserve, ...options })
}

/** One holder's leases in the order in which they are cut: the oldest first, but of those that wait, the newest. */
function* cuttable(marked: Record<Worth, Chain>, isOwn: boolean, spareIdle: number): Generator<Lease, undefined> {
  for (const worth of isOwn ? ownOrder : othersOrder) {
    const [first, next] = worth === "waiting" ? (["newest", "older"] as const) : (["oldest", "newer"] as const)
    for (let lease = marked[worth][first]; lease !== undefined; lease = lease[next]) {
      if (worth === "idle" && spareIdle <= 0) break
      if (lease.inUse()) continue
      if (worth === "idle") spareIdle -= lease.amount
      yield lease
    }
  }
}

/** A holder's part of a pool. Amounts are whole numbers. After `release` it is empty, and can be used again. */
export class Lease {
  readonly holder: Holder
  amount = 0
  worth: Worth | undefined
  older: Lease | undefined
  newer: Lease | undefined
  readonly #pool: Pool
  readonly #tenant: Tenant | undefined
  readonly #outer: Lease | undefined

  constructor(pool: Pool, holder: Holder, tenant: Tenant | undefined) {
    this.holder = holder
    this.#pool = pool
    this.#tenant = tenant
    this.#outer = pool.within?.[0].lease(holder, tenant && this)
  }

  /** With `cut`, this makes it the tenant of its part of the outer pool. */
  inUse(): boolean {
    return this.#tenant?.inUse?.() === true
  }

  /**
   * Makes it `amount`, and cuts other leases if it must. False, with the lease as it was, if there is no room. `outer` is what
   * it takes of the pool that its own is `within`.
   */
  resize(amount: number, outer: number = amount * (this.#pool.within?.[1] ?? 0)): boolean {
    if (!this.makeRoom(amount, outer)) return false
    this.set(amount, outer)
    return true
  }

  /** Whether it could grow by `more` with nothing cut. */
  hasFree(more: number): boolean {
    const pool = this.#pool
    const total = pool.total + more
    const isFree = total <= pool.ample || total <= pool.limitFor(this.holder, more, this.amount + more)
    return isFree && (this.#outer?.hasFree(more * pool.within![1]) ?? true)
  }

  /** Does the cutting that `resize` would, and leaves the lease as it is. */
  makeRoom(amount: number, outer: number = amount * (this.#pool.within?.[1] ?? 0), limit?: number): boolean {
    const pool = this.#pool
    const more = amount - this.amount
    const victims = more <= 0 ? nothing : pool.victimsFor(this, more, limit)
    if (victims === undefined) return false
    for (const victim of victims) if (victim.worth !== undefined) victim.cut()
    // A tenant may take a while to let go, and hold its part again until it has.
    if (victims.length > 0 && pool.total + amount - this.amount > pool.capacity) return false
    return this.#outer?.makeRoom(outer) ?? true
  }

  /** Makes it `amount` without asking. It is for less than before, or for what exists already and cannot be refused. */
  set(amount: number, outer: number = amount * (this.#pool.within?.[1] ?? 0)): void {
    this.#outer?.set(outer)
    if (amount === this.amount) return
    if (amount < this.amount) this.#pool.freed()
    this.#pool.book(this, amount, this.worth)
  }

  /** Says why it may be cut, or with nothing, that it may not. It becomes the newest of its kind. */
  mark(worth: Worth | undefined): void {
    if (this.#tenant === undefined || (worth === undefined && this.worth === undefined)) return
    this.#outer?.mark(worth)
    this.#pool.book(this, this.amount, worth)
  }

  release(): void {
    this.set(0)
    this.mark(undefined)
  }

  cut(): void {
    this.release()
    this.#tenant?.cut()
  }
}
