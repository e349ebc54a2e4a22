/** The stdio transport of a client: a server that runs as our child. */
import * as Effect from "effect/Effect"
import { oneLine } from "../../base/json.ts"
import { Disconnected } from "../errors.ts"
import type { Spawn } from "../target.ts"
import { startGroup } from "./group.ts"
import { readFrames, readLog, writeLines } from "./streams.ts"

/** A program's last replies are read after it has exited, but a process that has left its group may hold its pipes. */
const drainMillis = 3000
/** A program that closes its stdout is most likely exiting, and its exit code says more. */
const exitMillis = 250

export const spawn: Spawn =
  (target, { maxFrameBytes, onStderr }) =>
  ({ receive, lease, end }) =>
    Effect.map(startGroup(target), (child) => {
      let failure: string | undefined
      const finish = (): void => {
        const { exitCode, signalCode } = child
        const ending = exitCode === null ? signalCode && `was ended by ${signalCode}` : `exited with code ${exitCode}`
        end(
          new Disconnected({
            reason: oneLine(`"${target.command}" ${failure ?? ending ?? "closed its stdin or stdout"}`)
          })
        )
      }
      const finishIn = (millis: number): void => void setTimeout(finish, millis).unref()

      const frames = readFrames(child.stdout, maxFrameBytes, lease(), receive).then(() => finishIn(exitMillis))
      const log = readLog(child.stderr, onStderr ?? (() => {}))
      const exit = new Promise((resolve) => child.once("exit", resolve)).then(() => finishIn(drainMillis))
      Promise.all([frames, log, exit]).then(finish, end)

      // On Windows a missing command is only found out here, by the shell that was to run it.
      child.on("error", ({ code }: NodeJS.ErrnoException) => {
        failure = code === "ENOENT" ? "was not found" : `failed with ${code}`
        finish()
      })
      child.stdin.once("error", () => finishIn(drainMillis))
      return writeLines(child.stdin, lease())
    })
