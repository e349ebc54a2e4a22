/** A server's options, checked once. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { Icon } from "../Content.ts"
import { InvalidConfig } from "../Errors.ts"
import * as Limits from "../Limits.ts"
import { frameOverheadBytes, maxIdentityBytes } from "./bounds.ts"
import type { HttpOptions } from "./http/settings.ts"
import type { Item } from "./item.ts"
import { encode } from "./json.ts"
import { checkOptions, type Types } from "./options.ts"

declare const OutcomeTypeId: unique symbol

/** The encoded result of a call, read or get. Middleware passes it on, or fails. */
export interface Outcome {
  readonly [OutcomeTypeId]: true
  /** Whether it is a tool's `isError` result. */
  readonly isError: boolean
}

/**
 * Wraps every call, read and get, those that miss their schema or name nothing included. `Call` says which it is; and if
 * `run` is interrupted, `call.interruption` says why.
 */
export type Middleware<R = never> = (run: Effect.Effect<Outcome, unknown>) => Effect.Effect<Outcome, unknown, R>

/** What every kind of server takes. `I` is its items, and `R` is what its middleware needs. */
export interface Options<I extends Item<unknown> = Item, R = never> {
  readonly name?: string | undefined
  readonly version?: string | undefined
  readonly title?: string | undefined
  readonly description?: string | undefined
  readonly websiteUrl?: string | undefined
  readonly icons?: ReadonlyArray<Icon> | undefined
  /** Advice on using this server, which a host may give to its model. */
  readonly instructions?: string | undefined
  readonly items?: ReadonlyArray<I> | undefined
  readonly limits?: Limits.Options | undefined
  readonly middleware?: Middleware<R> | undefined
  /** Lets items be registered and removed while serving, and tells clients when they are. */
  readonly listChanged?: boolean | undefined
  /** Lets `Call.log` reach clients. */
  readonly logging?: boolean | undefined
  /**
   * Keys of 32 bytes, or their base64, for the state that an ask leaves with the client. The first seals and all of them
   * open. Without any, the server makes one up, which no other process can share.
   */
  readonly stateKeys?: ReadonlyArray<Uint8Array | string | Redacted.Redacted<Uint8Array | string>> | undefined
}

/** A server's settings, with every default filled in. */
export interface Config {
  readonly name: string
  readonly version: string
  readonly instructions: string | undefined
  readonly limits: Limits.Limits
  readonly listChanged: boolean
  readonly logging: boolean
}

type AnyOptions = Options<Item<unknown>, unknown>

export const identityOf = ({ name, version }: AnyOptions): Pick<Config, "name" | "version"> => ({
  name: String(name ?? "").trim() || "carbon-collab-mcp",
  version: String(version ?? "").trim() || "0.1.0"
})

/** One object of options can go to any way of running a server, so those of all of them are known here. */
const types: Types<Options & HttpOptions & Record<"onEnd" | "host" | "port", unknown>> = {
  name: "string",
  version: "string",
  title: "string",
  description: "string",
  websiteUrl: "string",
  icons: "array",
  instructions: "string",
  items: "array",
  limits: "object",
  middleware: "function",
  listChanged: "boolean",
  logging: "boolean",
  stateKeys: "array",
  onEnd: "string",
  host: "string",
  port: "other",
  path: "string",
  sse: "boolean",
  health: "other",
  publicUrl: "string",
  allowedHosts: "array",
  allowedOrigins: "array",
  auth: "object",
  caller: "Effect",
  capacity: "object"
}

export const makeConfig: (options: AnyOptions) => Effect.Effect<Config, InvalidConfig> = Effect.fnUntraced(function* (
  options: AnyOptions
) {
  yield* checkOptions(options, types)
  const limits = yield* Limits.make(options.limits)
  const identity = identityOf(options)
  if (encode(identity).bytes > maxIdentityBytes) {
    const problem = `and version must fit ${maxIdentityBytes} bytes as JSON, since results carry them; use title for more`
    return yield* new InvalidConfig({ field: "name", problem })
  }
  const { instructions, title, description, websiteUrl, icons } = options
  const introduction = encode({ instructions, title, description, websiteUrl, icons })
  if (introduction.bytes > limits.maxMessageBytes - frameOverheadBytes + "{}".length) {
    const problem = "and the server's description and icons must fit maxMessageBytes; shorten them"
    return yield* new InvalidConfig({ field: "instructions", problem })
  }
  return Object.freeze({
    ...identity,
    instructions,
    limits,
    listChanged: options.listChanged ?? false,
    logging: options.logging ?? false
  })
})

export const readStateKeys = (keys: AnyOptions["stateKeys"] = []): Effect.Effect<Array<Uint8Array>, InvalidConfig> =>
  Effect.forEach(keys, (given, index) => {
    const key = Redacted.isRedacted(given) ? Redacted.value(given) : given
    const bytes = typeof key === "string" ? Buffer.from(key, "base64") : Uint8Array.from(key ?? [])
    const problem = "must be 32 bytes, or their base64; make one with `openssl rand -base64 32`"
    return bytes.length === 32
      ? Effect.succeed(bytes)
      : Effect.fail(new InvalidConfig({ field: `stateKeys[${index}]`, problem }))
  })
