/** The tasks extension, as a tool carries it. The rest of this folder is loaded when a server opens it. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { InvalidConfig } from "../../../Errors.ts"
import { millis } from "../../base/bounds.ts"
import { isObject } from "../../base/json.ts"
import { checkOptions } from "../../base/options.ts"
import type { Extension } from "../../server/core.ts"
import { forkApart } from "./apart.ts"
import { maxTtlMillis } from "./settings.ts"
import { extensionId } from "./spec.ts"

const check: NonNullable<Extension["check"]> = Effect.fnUntraced(function* ({ task }, key) {
  if (task === true) return
  const field = `${key}.task`
  if (!isObject(task)) return yield* new InvalidConfig({ field, problem: "must be true, or an object of options" })
  yield* checkOptions(task, { ttl: "other", wait: "other", required: "boolean", before: "function" }, field)
  yield* millis(`${field}.wait`, task.wait as number | undefined, 0)
  if ((yield* millis(`${field}.ttl`, task.ttl as number | undefined, 0)) > maxTtlMillis) {
    return yield* new InvalidConfig({ field: `${field}.ttl`, problem: "must be at most 365 days" })
  }
})

export const tasks: Extension = {
  id: extensionId,
  revisions: "stateless",
  capability: {},
  check,
  open: (core) =>
    Effect.flatMap(
      Effect.promise(() => import("./open.ts")),
      ({ open }) => Effect.acquireUseRelease(forkApart(open(core)), Fiber.join, Fiber.interrupt)
    )
}
