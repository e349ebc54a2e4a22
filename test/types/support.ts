import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Server from "sluice-mcp/Server"

export class Db extends Context.Service<Db, { readonly names: Effect.Effect<Array<string>> }>()("Db") {}
export class User extends Context.Service<User, { readonly id: string }>()("User") {}
export class Flags extends Context.Service<Flags, { readonly on: boolean }>()("Flags") {}

/** Unlike assignment both ways, this tells `any` from the rest. */
type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false
type Proof<A, B> = Same<A, B> extends true ? [] : [actual: A, expected: B]

/** `is<T>()(value)` compiles only if the value has exactly the type `T`. */
export declare const is: <Expected>() => <Actual>(value: Actual, ...proof: Proof<Actual, Expected>) => void

/** `needs<R>()(item)` compiles only if a server with that item needs exactly `R`. */
export declare const needs: <Expected>() => <I>(item: I, ...proof: Proof<Server.Requirements<I>, Expected>) => void
