/** The option `audit`. The rest of this folder is loaded when a server has it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { InvalidConfig } from "../../../Errors.ts"
import { messageOf } from "../../base/mistake.ts"
import { appendToFile } from "../../base/platform.ts"
import type { Extension } from "../core.ts"
import type { WriterOptions } from "./writer.ts"

const sinkFor = (given: WriterOptions["sink"] | string): Effect.Effect<WriterOptions["sink"], InvalidConfig> =>
  typeof given === "function"
    ? Effect.succeed(given)
    : Effect.tryPromise({
        try: async () => {
          if (appendToFile === undefined) throw new Error("this runtime has no files; give a function")
          const append = appendToFile.bind(undefined, given)
          await append(new Uint8Array())
          return (await import("./file.ts")).fileSink(append)
        },
        catch: (error) => new InvalidConfig({ field: "audit", problem: `cannot be written: ${messageOf(error)}` })
      })

/** It is opened before all others, so it closes after them, and takes the records of the tasks that end with the server. */
export const audit: Extension = {
  id: "sluice-mcp/audit",
  revisions: "all",
  open: Effect.fnUntraced(function* (core) {
    const [{ Trail }, { Writer }] = yield* Effect.promise(() =>
      Promise.all([import("./trail.ts"), import("./writer.ts")])
    )
    const writer = new Writer({
      sink: yield* sinkFor(core.options.audit!),
      memory: core.memory,
      services: Context.add(core.services, References.LogToStderr, true),
      warn: (line) => core.monitor.log.warn(line)
    })
    core.audit = new Trail(core.catalog, writer)
    yield* Effect.addFinalizer(() => writer.close(core.limits.drainTimeout))
    return {}
  })
}
