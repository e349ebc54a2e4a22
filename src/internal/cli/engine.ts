/** Settings of V8 for a process that the command owns. The library leaves those of its host alone. */
import { setFlagsFromString } from "node:v8"

/**
 * The fibers of many upstreams live long, from which V8 would conclude that every fiber does, and allocate those of calls in
 * the old generation. Each would then keep its request alive, and a call would take about half as long again.
 */
export const keepCallsYoung = (): void => {
  // Other runtimes have the module, but no such flag.
  if ((process.versions.bun ?? process.versions.deno) === undefined)
    setFlagsFromString("--no-allocation-site-pretenuring")
}
