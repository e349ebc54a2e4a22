/** Who may see and use an entry: its own `visible`, and the server's `access`. */
import * as Effect from "effect/Effect"
import { Call } from "../../../Call.ts"
import type { Annotations as ResourceAnnotations } from "../../../Content.ts"
import { Mistake } from "../../base/mistake.ts"
import { type Accept, type Awaitable, callNow, type PlainCall } from "../call/plainCall.ts"
import { asItem, type Decision, type Entry, type Guard } from "./entry.ts"
import type { Annotations } from "./item.ts"

export type { Decision }

/** What `access` is asked about. */
export interface AccessItem {
  readonly kind: "tool" | "prompt" | "resource" | "template"
  /** The name that clients see, a resource's URI, or a template such as `notes://{id}`. */
  readonly name: string
  /** Empty if it has none. Those of an upstream's item are that server's own claims. */
  readonly annotations: Annotations & ResourceAnnotations
  /** The `name` of the mount or the API that serves it. Undefined for the server's own items. */
  readonly upstream: string | undefined
  /** For a tool or a prompt of an upstream, the name that it has there, whatever `name` it is served by. */
  readonly ownName?: string | undefined
  /** For a resource that a template serves, that template. */
  readonly template?: string | undefined
  /** For a resource that one of the server's own templates serves, the variables that its handler would get. */
  readonly variables?: Readonly<Record<string, unknown>> | undefined
}

/** Decides what a caller may list and use. It may be a plain or async function, or give an Effect. */
export type Access<R = never> = (
  call: PlainCall,
  item: AccessItem
) => Awaitable<Decision> | Effect.Effect<Decision, unknown, R>

const decisions: ReadonlyMap<unknown, Effect.Effect<Decision>> = new Map(
  (["allow", "deny", "confirm"] as const).map((decision) => [decision, Effect.succeed(decision)])
)

const checked = (value: unknown): Effect.Effect<Decision> =>
  decisions.get(value) ?? Effect.die(new Mistake('access must give "allow", "deny" or "confirm"'))

const accept: Accept = (value) =>
  Effect.isEffect(value) ? Effect.flatMap(value as Effect.Effect<unknown, unknown>, checked) : checked(value)

export const guardFor = (access: Access<unknown>, given: AccessItem): Guard => {
  const ask = (item: AccessItem): Effect.Effect<Decision, unknown> =>
    Effect.suspend(() => callNow((call) => access(call, item), accept) as Effect.Effect<Decision, unknown>)
  const item = Object.freeze(given)
  return {
    decision: ask(item),
    onResource: (name, origin) => ask({ ...item, kind: "resource", name, ...origin })
  }
}

const no = Effect.succeed(false)
const yes = Effect.succeed(true)

/** Whether some callers may not know of it. */
export const mayBeHidden = ({ visible, guard }: Pick<Entry, "visible" | "guard">): boolean =>
  visible !== undefined || guard !== undefined

/** What the entry's own `visible` says of the current call. */
export const isVisible = (entry: Entry | undefined): Effect.Effect<boolean, unknown> =>
  entry === undefined ? no : entry.visible === undefined ? yes : asItem(entry, entry.visible)

/** Whether there is such an entry, as far as the current call may know. */
export const isKnown = (entry: Entry | undefined): Effect.Effect<boolean, unknown> => {
  const decision = entry?.guard?.decision
  if (decision === undefined) return isVisible(entry)
  return Effect.flatMap(decision, (given) => (given === "deny" ? no : isVisible(entry)))
}

/** Runs a check as it would run for a list, with `name` as the name of its call. */
export const asListed = <A>(name: string, check: Effect.Effect<A, unknown>): Effect.Effect<A, unknown> =>
  Effect.updateService(check, Call, (call) => call.listing(name)) as Effect.Effect<A, unknown>

/** Whether the current caller's lists have this entry. */
export const isListed = (entry: Entry | undefined): Effect.Effect<boolean, unknown> =>
  entry === undefined || !mayBeHidden(entry) ? isVisible(entry) : asListed(entry.key, isKnown(entry))
