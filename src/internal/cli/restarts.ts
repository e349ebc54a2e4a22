/** A program that ends before its handshake is started a second time, in case the probe for its revision ended it. */
import type { Spawn } from "../client/target.ts"

/** How many lines of a start's stderr are kept, to compare the next start's with. */
export const maxComparedLines = 256

/** Leaves out each line of stderr that the previous start wrote at the same position, so that an error is shown once. */
export const withoutRepeats =
  (spawn: Spawn): Spawn =>
  (target, { onStderr, ...options }) => {
    let latest: Array<string> = []
    return (receiver) => {
      const [earlier, lines] = [latest, (latest = [] as Array<string>)]
      let position = 0
      const onLine = (line: string): void => {
        if (position < maxComparedLines) lines.push(line)
        if (line !== earlier[position++]) onStderr?.(line)
      }
      return spawn(target, { ...options, onStderr: onLine })(receiver)
    }
  }
