/** Gives records to the application's function, and stops calls from running while it cannot take theirs. */
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Predicate from "effect/Predicate"
import { Overloaded } from "../../../Errors.ts"
import { KiB } from "../../base/bounds.ts"
import { oneLine, stringify } from "../../base/json.ts"
import { cancelLater, inBackground, later } from "../../base/platform.ts"
import { logCause, reject } from "../../dispatch/failure.ts"
import type { Lease, Pool } from "../../limits/pool.ts"
import { type AuditRecord, bytesOf, storable } from "./record.ts"

/** The part of the memory for the unwritten records of calls that ran, and as much again for those of refused ones. */
const share = 1 / 16
/** What a record takes besides its arguments, with the promises that wait for it. */
const recordBytes = 3 * KiB
/** How long a call waits for the function to catch up, or to try a failed record again. */
export const patienceMillis = 10_000
export const retryMillis = 1000
/** After this, a promise of the function counts as failed. One on a dead connection may never settle. */
export const sendMillis = 30_000
/** A column may be too narrow for a peer's long name. That of a tool is never longer than this. */
const maxBareNameLength = 128

const holder = "the audit log"

const dropped = Metric.counter("mcp.server.audit.dropped", {
  description: "Refused calls that have no audit record",
  incremental: true
})

interface Unwritten {
  readonly record: AuditRecord
  readonly bytes: number
  /** The one that those bytes are part of. */
  readonly lease: Lease
}

const inTime = (sending: Promise<unknown> | undefined): Promise<unknown> =>
  new Promise((resolve, reject) => {
    const timer = inBackground(later(() => reject(new Error(`It gave no answer in ${sendMillis} ms`)), sendMillis))
    Promise.resolve(sending).then(
      () => resolve(cancelLater(timer)),
      (error: unknown) => (cancelLater(timer), reject(error))
    )
  })

export interface WriterOptions {
  readonly sink: (record: AuditRecord) => unknown
  /**
   * Whether the sink is a file or stderr. A slow one still writes what it was given, so it is waited for without a limit. And it
   * has nothing against any one record, though a disk that is nearly full takes a short one and not a long one.
   */
  readonly isFile: boolean
  readonly memory: Pool
  readonly services: Context.Context<never>
  /** Logs a warning, and folds those that are alike. */
  readonly warn: (line: string) => void
}

export class Writer {
  readonly #options: WriterOptions
  readonly #maxBytes: number
  readonly #ofCalls: Lease
  readonly #ofRefusals: Lease
  /** The latest promise of the function, and the records that it has been given for. A file's serves many. */
  #batch: { readonly sending: Promise<unknown>; readonly records: Array<Unwritten> } | undefined
  /** The records that have failed twice, without their arguments. While there are any, calls are refused. */
  readonly #failed: Array<Unwritten> = []
  /** Each is called whenever a record has been written, or has failed. */
  readonly #watchers = new Set<() => void>()
  /** Whether the function has taken a record since it last failed one. */
  #hasRecovered = false
  #retrying: Promise<void> | undefined
  /** Set while the record of a refused call is being tried. */
  #trial: Promise<unknown> | undefined
  #timer: ReturnType<typeof later> | undefined

  constructor(options: WriterOptions) {
    const { memory } = options
    this.#options = options
    this.#maxBytes = memory.capacity * share
    this.#ofCalls = memory.lease(holder)
    this.#ofRefusals = memory.lease(holder)
  }

  /** Undefined if a call may run at once. */
  admit(): Effect.Effect<void, Overloaded> | undefined {
    return this.#failed.length === 0 && this.#ofCalls.amount < this.#maxBytes ? undefined : this.#awaitRecovery()
  }

  #awaitRecovery(): Effect.Effect<void, Overloaded> {
    const hasRoom = this.#until(() => this.#failed.length > 0 || this.#ofCalls.amount < this.#maxBytes)
    const ready = Effect.andThen(
      Effect.promise(() => this.#retry()),
      hasRoom
    )
    return Effect.flatMap(Effect.timeoutOption(ready, patienceMillis), ({ _tag }) =>
      _tag === "Some" && this.#failed.length === 0
        ? Effect.void
        : reject(new Overloaded({ reason: "the audit log cannot be written" }))
    )
  }

  /** The record of a call that has been admitted is always kept. */
  write(record: AuditRecord): void {
    this.#write(record, this.#ofCalls, false)
  }

  /**
   * A peer can be refused without end, so such a record is only counted if there is no room. While records fail, one such at a time
   * shows whether others can be written.
   */
  writeRefusal(make: () => AuditRecord): void {
    const isTrial = this.#failed.length > 0
    if (this.#ofRefusals.amount >= this.#maxBytes || (isTrial && this.#trial)) this.#count()
    else this.#write(make(), this.#ofRefusals, isTrial)
  }

  #write(record: AuditRecord, lease: Lease, isTrial: boolean): void {
    const isDown = this.#failed.length > 0
    const sending = this.#send(record)
    if (sending === undefined) return this.#written([], isDown)
    const bytes = recordBytes + bytesOf(record.arguments)
    lease.set(lease.amount + bytes)
    if (sending === this.#batch?.sending && !isDown) this.#batch.records.push({ record, bytes, lease })
    else this.#follow(sending, [{ record, bytes, lease }], isDown, isTrial)
  }

  #follow(sending: Promise<unknown>, records: Array<Unwritten>, wasDown: boolean, isTrial: boolean): void {
    const batch = { sending, records }
    const close = (): void => {
      if (this.#batch === batch) this.#batch = undefined
    }
    const retry = ({ record, ...rest }: Unwritten, error: unknown): Promise<void> =>
      this.#sendBare(
        { ...rest, record: { ...record, name: storable(record.name, maxBareNameLength), arguments: undefined } },
        error
      )
    this.#batch = isTrial ? undefined : batch
    const sent = this.#inTime(sending).then(
      () => (close(), this.#written(records, wasDown)),
      (error: unknown) => (close(), Promise.all(records.map((each) => retry(each, error))))
    )
    if (isTrial) this.#trial = sent.finally(() => (this.#trial = undefined))
  }

  /** Waits for the records that are on their way. Those that still fail go to the log. */
  close(millis: number): Effect.Effect<void> {
    const pending = (): number =>
      this.#ofCalls.amount + this.#ofRefusals.amount - this.#failed.reduce((sum, { bytes }) => sum + bytes, 0)
    const flushing = Effect.andThen(
      this.#until(() => pending() === 0),
      Effect.promise(() => this.#retry())
    )
    const limit = this.#options.isFile ? Infinity : millis
    return Effect.map(Effect.timeoutOption(Effect.interruptible(flushing), limit), () => {
      cancelLater(this.#timer)
      if (pending() > 0) this.#log(Effect.logError("The server is stopping before audit has taken every record"))
      for (const unwritten of this.#failed.splice(0)) this.#giveUp(unwritten)
    })
  }

  #inTime(sending: Promise<unknown> | undefined): Promise<unknown> {
    return this.#options.isFile ? Promise.resolve(sending) : inTime(sending)
  }

  /** Undefined if the function has taken the record at once. */
  #send(record: AuditRecord): Promise<unknown> | undefined {
    try {
      const returned = this.#options.sink(record)
      if (returned instanceof Promise) return returned
      if (Effect.isEffect(returned))
        return Effect.runPromiseWith(this.#options.services)(returned as Effect.Effect<unknown>)
      return Predicate.isPromiseLike(returned) ? Promise.resolve(returned) : undefined
    } catch (error) {
      return Promise.reject(error)
    }
  }

  async #sendBare(unwritten: Unwritten, error: unknown): Promise<void> {
    const isDown = this.#failed.length > 0
    try {
      await this.#inTime(this.#send(unwritten.record))
      this.#options.warn("audit has failed for a record, and has taken it without its arguments")
      this.#written([unwritten], isDown)
    } catch {
      // A peer that is refused must not be able to keep others out.
      if (unwritten.lease === this.#ofRefusals) {
        this.#release([unwritten])
        return this.#count()
      }
      if (this.#failed.length === 0)
        this.#log(logCause("audit has failed, and calls are refused until it takes a record", Cause.fail(error)))
      this.#hasRecovered = false
      this.#failed.push(unwritten)
      this.#retryLater()
      this.#progressed()
    }
  }

  #written(records: ReadonlyArray<Unwritten>, wasDown: boolean): void {
    this.#release(records)
    if (!wasDown) return
    this.#hasRecovered = true
    void this.#retry()
  }

  #retryLater(): void {
    cancelLater(this.#timer)
    this.#timer = inBackground(later(() => void this.#retry(), retryMillis))
  }

  #retry(): Promise<void> {
    return (this.#retrying ??= this.#retryInTurn().finally(() => (this.#retrying = undefined)))
  }

  /** A record that fails although another has just been written is at fault itself, and must not keep calls out for good. */
  async #retryInTurn(): Promise<void> {
    for (let next = this.#failed[0]; next !== undefined; next = this.#failed[0]) {
      const isAtFault = this.#hasRecovered && !this.#options.isFile
      this.#hasRecovered = false
      const isWritten = await this.#inTime(this.#send(next.record)).then(
        () => true,
        () => false
      )
      // Another may have been written meanwhile, and this one is then tried once more.
      if (!isWritten && !isAtFault && this.#hasRecovered) continue
      if (!isWritten && !isAtFault) return this.#retryLater()
      this.#hasRecovered = isWritten
      if (this.#failed.shift() !== next) return
      if (isWritten) this.#release([next])
      else this.#giveUp(next)
    }
  }

  #giveUp(unwritten: Unwritten): void {
    this.#release([unwritten])
    this.#log(Effect.logError(oneLine(`audit has not taken this record: ${stringify(unwritten.record)}`)))
  }

  #count(): void {
    dropped.updateUnsafe(1, this.#options.services)
    this.#options.warn("A refused call has no audit record, since audit is failing or slow")
  }

  #release(records: ReadonlyArray<Unwritten>): void {
    for (const { lease, bytes } of records) lease.set(lease.amount - bytes)
    this.#progressed()
  }

  #progressed(): void {
    // Not at once: a call that goes on may write a record of its own.
    if (this.#watchers.size > 0) for (const watcher of this.#watchers) queueMicrotask(watcher)
  }

  #until(isSo: () => boolean): Effect.Effect<void> {
    return Effect.callback((resume) => {
      const watcher = (): void => {
        if (isSo() && this.#watchers.delete(watcher)) resume(Effect.void)
      }
      this.#watchers.add(watcher)
      watcher()
      return Effect.sync(() => this.#watchers.delete(watcher))
    })
  }

  #log(entry: Effect.Effect<void>): void {
    Effect.runForkWith(this.#options.services)(entry)
  }
}
