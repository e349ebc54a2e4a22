/** How the REST APIs behind a server's tools are doing. An API has no connection, so all that is known comes from calls. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { ToolEntry } from "../../server/catalog/tools.ts"
import { soleFailure } from "../../dispatch/failure.ts"
import type { Extension, ServerCore } from "../../server/core.ts"
import {
  ApiError,
  CallTally,
  type Condition,
  type LastError,
  type Upstream,
  type UpstreamState
} from "../../server/upstreams.ts"

const apiOf = ({ upstream, isForwarded }: ToolEntry): string | undefined => (isForwarded ? undefined : upstream)

class Api implements Upstream {
  readonly name: string
  readonly kind = "api"
  readonly isOnDemand = true
  readonly calls = new CallTally()
  tools = 0
  #state: UpstreamState = "idle"
  #lastError: LastError | undefined

  constructor(name: string) {
    this.name = name
  }

  condition(): Condition {
    const instances = { up: 0, down: 0 }
    return { state: this.#state, tools: this.tools, withheld: 0, instances, restarts: 0, lastError: this.#lastError }
  }

  ended(exit: Exit.Exit<unknown, unknown>, since: number): void {
    this.calls.add(since, Exit.hasFails(exit))
    if (Exit.isSuccess(exit)) this.#state = "up"
    const error = Exit.isFailure(exit) && soleFailure(exit.cause)
    if (!(error instanceof ApiError)) return
    const { summary: message, status = 503 } = error
    this.#state = [502, 503, 504].includes(status) ? "down" : "up"
    // Any other status is about one request.
    if (status >= 500 || status === 401 || status === 429)
      this.#lastError = { time: new Date().toISOString(), message, stderr: [] }
  }
}

const known = new WeakMap<ServerCore, ReadonlyMap<string, Api>>()

/** Those that have tools at the moment. The others are forgotten. */
export const apisOf = (core: ServerCore): ReadonlyMap<string, Api> => {
  const [before, apis] = [known.get(core), new Map<string, Api>()]
  for (const tool of core.catalog.collections.tools.values()) {
    const name = apiOf(tool)
    if (name === undefined) continue
    if (!apis.has(name)) apis.set(name, Object.assign(before?.get(name) ?? new Api(name), { tools: 0 }))
    apis.get(name)!.tools++
  }
  known.set(core, apis)
  return apis
}

export const apiCalls: Extension = {
  id: "sluice-mcp/admin",
  revisions: "all",
  open: (core) =>
    Effect.succeed({
      callTool: (call, next) => {
        const name = apiOf(call.tool)
        const api = name === undefined ? undefined : (known.get(core)?.get(name) ?? apisOf(core).get(name))
        if (api === undefined) return next(call)
        const since = performance.now()
        return Effect.onExitPrimitive(next(call), (exit) => {
          api.ended(exit, since)
        })
      }
    })
}
