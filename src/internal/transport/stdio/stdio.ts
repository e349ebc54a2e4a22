/** The standard streams of the process. */
import { finished } from "node:stream"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Pull from "effect/Pull"
import * as Sink from "effect/Sink"
import * as Stream from "effect/Stream"
import { MiB } from "../../base/bounds.ts"

export type Write = (chunk: string | Uint8Array, ...rest: ReadonlyArray<unknown>) => boolean

const ignore = (): void => {}

/** Ends a write that did not go to the stream. `rest` is what followed its chunk. */
export const callBack = (rest: ReadonlyArray<unknown>, error?: unknown): true => {
  const callback = rest.at(-1)
  if (typeof callback === "function") process.nextTick(callback, error)
  return true
}

/** Swaps a stream's `write`, and returns the original and the undoing. A failed write must not end the process. */
const intercept = (stream: NodeJS.WriteStream, replace: (write: Write) => Write): [Write, () => void] => {
  const previous = Object.getOwnPropertyDescriptor(stream, "write")
  const write = stream.write.bind(stream) as Write
  Object.assign(stream, { write: replace(write) }).on("error", ignore)
  const restore = (): void => {
    if (previous === undefined) Reflect.deleteProperty(stream, "write")
    else Object.defineProperty(stream, "write", previous)
    stream.off("error", ignore)
  }
  return [write, restore]
}

interface Claim {
  write: Write
  readonly restore: ReadonlyArray<() => void>
  holders: number
}

let bound: Claim | undefined

const bind = (): Claim => {
  let dropped = 0
  const [write, restore] = intercept(process.stderr, () => (chunk, ...rest) => {
    if (process.stderr.writableLength < MiB) return held.write(chunk, ...rest)
    if (dropped++ === 0) {
      process.stderr.once("drain", () => {
        held.write(`sluice-mcp: ${dropped} writes were dropped while stderr was not being read\n`)
        dropped = 0
      })
    }
    return callBack(rest)
  })
  const held: Claim = { write, restore: [restore], holders: 0 }
  return held
}

/** Node queues whatever a pipe will not take, and some hosts never read stderr. Past 1 MiB, lines are only counted. */
export const boundStderr = (): (() => void) => {
  const held = (bound ??= bind())
  held.holders++
  return () => {
    if (--held.holders > 0) return
    for (const restore of held.restore) restore()
    bound = undefined
  }
}

/** Bounds stderr for good, and gives `write` whatever is not dropped. Returns the stream's own, which has no bound. */
export const divertStderr = (write: Write): Write => {
  boundStderr()
  const own = bound!.write
  bound!.write = write
  return own
}

let claim: Claim | undefined

/** Keeps stdout for the protocol, and sends whatever else is written there to stderr, until `release` is called. */
export const claimStdout = (): { readonly output: Sink.Sink<void, Uint8Array, never, Error>; release(): void } => {
  if (claim === undefined) {
    const restoreStderr = boundStderr()
    const [write, restoreStdout] = intercept(process.stdout, () => (chunk, ...rest) => {
      ;(process.stderr.write as Write)(chunk, ...rest)
      // A writer that was told to wait would wait for stdout's drain, which is not coming.
      return true
    })
    claim = { write, restore: [restoreStdout, restoreStderr], holders: 0 }
  }
  const held = claim
  held.holders++
  return {
    // A chunk is done when the operating system has it, so that nothing piles up in the stream's own buffer.
    output: Sink.forEach((chunk: Uint8Array) =>
      Effect.callback<void, Error>((resume) => {
        held.write(chunk, (error?: Error | null) => resume(error ? Effect.fail(error) : Effect.void))
      })
    ),
    release: () => {
      if (--held.holders > 0) return
      for (const restore of held.restore) restore()
      claim = undefined
    }
  }
}

type Chunks = Pull.Pull<readonly [Uint8Array], Error>

/** A chunk goes straight to the fiber that waits for it, a tick sooner than through `NodeStream`. If none waits, input pauses. */
const chunksOf = (input: NodeJS.ReadStream): Chunks => {
  const unread: Array<Chunks> = []
  let reader: ((chunks: Chunks) => void) | undefined
  const give = (chunks: Chunks): void => {
    const resume = reader
    reader = undefined
    if (resume !== undefined) return resume(chunks)
    unread.push(chunks)
    input.pause()
  }
  input.on("data", (chunk: Uint8Array) => give(Effect.succeed([chunk])))
  // Other code may pause stdin, as closing a `readline` interface does.
  input.on("pause", () => process.nextTick(() => reader !== undefined && input.resume()))
  finished(input, { writable: false }, (error) => give(error ? Effect.fail(error) : Cause.done()))
  return Effect.callback((resume) => {
    const next = unread.shift()
    if (next !== undefined) return resume(next)
    reader = resume
    if (input.isPaused()) input.resume()
  })
}

export const stdin: Stream.Stream<Uint8Array, Error> = Stream.fromPull(
  Effect.acquireRelease(
    Effect.sync(() => chunksOf(process.stdin)),
    () => Effect.sync(() => process.stdin.destroy())
  )
).pipe(Stream.scoped)

/** Whether the host has closed its end of a pipe, which is a normal way for it to leave. */
export const isHangUp = (error: unknown): boolean =>
  ["EPIPE", "ECONNRESET", "EOF", "ERR_STREAM_DESTROYED"].includes((error as NodeJS.ErrnoException).code ?? "")

/** Ends the process once stderr has been written, or has had a second to be. */
export const exit = (code: number): void => {
  setTimeout(() => process.exit(code), 1000)
  process.stderr.write("", () => process.exit(code))
}
