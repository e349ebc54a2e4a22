/** The option `audit`. The rest of this folder is loaded when a server has it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { InvalidConfig } from "../../../Errors.ts"
import { messageOf } from "../../base/mistake.ts"
import { appenderTo } from "../../base/platform.ts"
import type { Extension } from "../core.ts"
import type { WriterOptions } from "./writer.ts"

/** Takes stderr for records, and gives the function that writes one. Absent on a runtime without it. */
type ClaimStderr = (() => (line: Uint8Array) => Promise<void>) | undefined

const sinkAt = async (path: string, claimStderr: ClaimStderr): Promise<WriterOptions["sink"]> => {
  const { fileSink, streamSink } = await import("./lines.ts")
  if (path === "-") {
    if (claimStderr === undefined) throw new Error("this runtime has no stderr; give a function")
    return streamSink(claimStderr())
  }
  if (appenderTo === undefined) throw new Error("this runtime has no files; give a function")
  const append = appenderTo(path)
  await append(new Uint8Array())
  return fileSink(append)
}

const sinkFor = (
  given: WriterOptions["sink"] | string,
  claimStderr: ClaimStderr
): Effect.Effect<WriterOptions["sink"], InvalidConfig> =>
  typeof given === "function"
    ? Effect.succeed(given)
    : Effect.tryPromise({
        try: () => sinkAt(given, claimStderr),
        catch: (error) => new InvalidConfig({ field: "audit", problem: `cannot be written: ${messageOf(error)}` })
      })

/** It is opened before all others, so it closes after them, and takes the records of the tasks that end with the server. */
export const audit = (claimStderr: ClaimStderr): Extension => ({
  id: "sluice-mcp/audit",
  revisions: "all",
  open: Effect.fnUntraced(function* (core) {
    const [{ Trail }, { Writer }] = yield* Effect.promise(() =>
      Promise.all([import("./trail.ts"), import("./writer.ts")])
    )
    const writer = new Writer({
      sink: yield* sinkFor(core.options.audit!, claimStderr),
      isFile: typeof core.options.audit === "string",
      memory: core.memory,
      services: Context.add(core.services, References.LogToStderr, true),
      warn: (line) => core.monitor.log.warn(line)
    })
    core.audit = new Trail(core.catalog, writer)
    yield* Effect.addFinalizer(() => writer.close(core.limits.drainTimeout))
    return {}
  })
})
