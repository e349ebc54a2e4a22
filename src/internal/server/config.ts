/** A server's options, checked once. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { Icon } from "../../Content.ts"
import { InvalidConfig } from "../../Errors.ts"
import * as Limits from "../../Limits.ts"
import { frameOverheadBytes, maxIdentityBytes } from "../base/bounds.ts"
import { encode, objectOrEmpty } from "../base/json.ts"
import { checkIcons, checkOptions, type Types, warn } from "../base/options.ts"
import { decodeBase64 } from "../base/platform.ts"
import type { AuditRecord } from "./audit/record.ts"
import type { Access } from "./catalog/access.ts"
import type { Item } from "./catalog/item.ts"
import type { Around, Middleware } from "./middleware.ts"

/** The options of a server that need no feature. */
export interface CoreOptions<I extends Item<unknown> = Item, R = never> {
  /**
   * The name that the server reports to clients. Set your own: if it is omitted or blank, the server calls itself
   * `carbon-collab-mcp`, which says nothing about your server.
   */
  readonly name?: string | undefined
  /** The version that the server reports to clients. If it is omitted or blank, it is `0.1.0`. */
  readonly version?: string | undefined
  /** A name to show to people. */
  readonly title?: string | undefined
  /** What the server does. */
  readonly description?: string | undefined
  /** The URL of the server's website. */
  readonly websiteUrl?: string | undefined
  /** Images that a host may show beside the server. */
  readonly icons?: ReadonlyArray<Icon> | undefined
  /** Advice on using this server, which a host may give to its model. */
  readonly instructions?: string | undefined
  /** The tools, resources, prompts and other items to serve. */
  readonly items?: ReadonlyArray<I> | undefined
  /** Limits on sizes, concurrency and time. Any that you omit get their defaults. */
  readonly limits?: Limits.Options | undefined
  /** A function that wraps every tool call, resource read, prompt request and completion, and each template's `list`. */
  readonly middleware?: Middleware<R> | undefined
  /** The same as a plain or async function. If there is `middleware` too, this runs inside it. */
  readonly around?: Around | undefined
  /**
   * Decides for each caller and item. What it denies is in no list, and other requests treat it as unknown. With `"confirm"`, the
   * user is shown the call and asked first.
   */
  readonly access?: Access<R> | undefined
  /**
   * Is given a record when each tool call, resource read or prompt request ends. It may return a promise or an Effect. A string is
   * the path of a file, or `"-"` for stderr, which gets a line of JSON for each. While records cannot be written, calls are refused.
   */
  readonly audit?: ((record: AuditRecord) => unknown) | string | undefined
  /** Lets items be registered and removed while serving, and tells clients when they are. */
  readonly listChanged?: boolean | undefined
  /** Lets `Call.log` reach clients. */
  readonly logging?: boolean | undefined
  /**
   * With `true`, an ask of a 2026-07-28 client ends the handler, which runs again from the top with the answer. That is for
   * processes that share nothing but `stateKeys`. By default a handler waits for the answer, and runs once.
   */
  readonly replay?: boolean | undefined
  /**
   * Keys of 32 bytes, or their base64, that encrypt the state that an ask leaves with the client. The first key
   * encrypts, and all of them can decrypt. Without any, the server generates a key, which no other process can share.
   */
  readonly stateKeys?: ReadonlyArray<Uint8Array | string | Redacted.Redacted<Uint8Array | string>> | undefined
  /**
   * The folder for logins and accounts, where there is no Redis. The default is `SLUICE_MCP_STATE_DIR`, or else `sluice-mcp` in
   * the user's state folder. Each server has a private folder of its own inside it.
   */
  readonly stateDir?: string | undefined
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

export type AnyOptions = CoreOptions<Item<unknown>, unknown>

export const identityOf = ({ name, version }: AnyOptions): Pick<Config, "name" | "version"> => ({
  name: String(name ?? "").trim() || "carbon-collab-mcp",
  version: String(version ?? "").trim() || "0.1.0"
})

const serverTypes: Types<CoreOptions> = {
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
  around: "function",
  access: "function",
  audit: "function or string",
  listChanged: "boolean",
  logging: "boolean",
  replay: "boolean",
  stateKeys: "array",
  stateDir: "string"
}
/** `http/settings.ts` sees to it that these are all of its options. */
export const httpTypes = {
  path: "string",
  sse: "boolean",
  sessions: "boolean",
  health: "other",
  publicUrl: "string",
  allowedHosts: "array",
  allowedOrigins: "array",
  auth: "object",
  caller: "Effect",
  capacity: "object"
} as const
const addressTypes: Types = { host: "string", port: "other" }
const stdioTypes: Types = { onEnd: "string" }

/** One object of options can go to any way of running a server, so those of all of them are known here. */
const types: Types = { ...serverTypes, ...stdioTypes, ...addressTypes, ...httpTypes }

/** The options that each way of running a server ignores. */
const ignored = {
  "Server.runStdio": { ...addressTypes, ...httpTypes },
  "Http.run": stdioTypes,
  "A mounted server": { ...addressTypes, ...stdioTypes }
}
type Runner = keyof typeof ignored

export const warnOfIgnored = (runner: Runner, options: object): Effect.Effect<void> =>
  Effect.forEach(
    Object.entries(objectOrEmpty(options)).filter(
      ([name, value]) => value !== undefined && Object.hasOwn(ignored[runner], name)
    ),
    ([name]) =>
      warn(`${runner} ignores ${name}, which is an option of ${name in stdioTypes ? "Server.runStdio" : "Http.run"}`),
    { discard: true }
  )

/** For a program whose flags choose the transport, and whose options are therefore meant for both. */
export const withoutIgnored = <O extends object>(runner: Runner, options: O): O =>
  Object.fromEntries(Object.entries(options).filter(([name]) => !Object.hasOwn(ignored[runner], name))) as O

/** `featureTypes` names the options that features read for themselves. */
export const makeConfig: (options: AnyOptions, featureTypes: Types) => Effect.Effect<Config, InvalidConfig> =
  Effect.fnUntraced(function* (options: AnyOptions, featureTypes: Types) {
    yield* checkOptions(options, { ...types, ...featureTypes })
    yield* checkIcons(options.icons, "icons")
    // An empty path, as from a variable that is not set, would turn the log off.
    if (options.audit === "") return yield* new InvalidConfig({ field: "audit", problem: "must not be empty" })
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
    const bytes = typeof key === "string" ? decodeBase64(key) : Uint8Array.from(key ?? [])
    const problem = "must be 32 bytes, or their base64; make one with `openssl rand -base64 32`"
    return bytes.length === 32
      ? Effect.succeed(bytes)
      : Effect.fail(new InvalidConfig({ field: `stateKeys[${index}]`, problem }))
  })
