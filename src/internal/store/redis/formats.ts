/** How sessions and streams are written in Redis, and read back. A later release must go on reading format 1. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Overloaded } from "../../../Errors.ts"
import type { Replay, SessionRecord } from "../cluster.ts"
import { decoder, openStruct, orAbsent } from "../decoding.ts"
import { logLevels } from "../../protocol/peer.ts"
import { revisions } from "../../protocol/revision.ts"

const version = 1

/** Unknown fields are kept, since a record is written back whole when its log level changes. */
const StoredRecord = openStruct({
  v: Schema.Literal(version),
  transport: Schema.Literals(["streamable", "sse"]),
  peer: openStruct({
    revision: Schema.Literals(revisions),
    client: orAbsent(openStruct({ name: Schema.String, version: Schema.String })),
    can: openStruct({
      form: Schema.Boolean,
      url: Schema.Boolean,
      model: Schema.Boolean,
      modelTools: Schema.Boolean,
      roots: Schema.Boolean
    }),
    extensions: orAbsent(Schema.Record(Schema.String, Schema.String))
  }),
  owner: orAbsent(Schema.String),
  logLevel: orAbsent(Schema.Literals(logLevels))
})
const LaterRecord = Schema.Struct({ v: Schema.Int.check(Schema.isGreaterThan(version)) })

const Texts = Schema.Array(Schema.String)
const StreamState = Schema.String.check(Schema.isPattern(/^v(?:1 (?:open|finished)$|(?:[2-9]|[1-9]\d+)\b)/))

/** What a later release wrote is not lost, so its client is told to try again rather than to start over. */
const laterFormat = (): Overloaded => new Overloaded({ reason: "this node cannot read the session's record" })

/** The scripts find the owner by a pattern, which needs it after every object. */
export const encodeRecord = ({ owner, logLevel, ...rest }: SessionRecord): string =>
  JSON.stringify({ v: version, ...rest, owner, logLevel })

/** Each takes a reply from Redis. */
export interface Readers {
  readonly record: (reply: unknown) => Effect.Effect<SessionRecord | undefined, Overloaded>
  readonly replay: (reply: unknown) => Effect.Effect<Replay | undefined, Overloaded>
  readonly list: (reply: unknown) => Effect.Effect<ReadonlyArray<string>>
}

export const makeReaders = (): Readers => {
  const record = decoder(
    "A session's record in Redis",
    Schema.NullOr(Schema.fromJsonString(Schema.Union([StoredRecord, LaterRecord])))
  )
  const replay = decoder(
    "A stream in Redis",
    Schema.Union([Schema.TupleWithRest(Schema.Tuple([StreamState, Schema.String]), [Schema.String]), Schema.Tuple([])])
  )
  const list = decoder("A list from Redis", Texts)
  return {
    record: (reply) =>
      Effect.flatMap(record(reply), (stored) => {
        if (!stored) return Effect.undefined
        if (!("peer" in stored)) return Effect.fail(laterFormat())
        const { v: _, ...known } = stored
        return Effect.succeed(known)
      }),
    replay: (reply) =>
      Effect.flatMap(replay(reply), (stored) => {
        const [state, ifLost, ...events] = stored ?? []
        if (state === undefined) return Effect.undefined
        return state.startsWith("v1 ")
          ? Effect.succeed({ events, finished: state === "v1 finished", ifLost: ifLost || undefined })
          : Effect.fail(laterFormat())
      }),
    list: (reply) => Effect.map(list(reply), (texts) => texts ?? [])
  }
}
