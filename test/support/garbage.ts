import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"

/** It waits a turn first, since a `WeakRef` keeps its target for the turn in which it was last used. */
export const collectGarbage = async () => {
  await new Promise((resolve) => setTimeout(resolve))
  setFlagsFromString("--expose-gc")
  runInNewContext("gc")()
}
