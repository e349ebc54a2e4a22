/** The arguments of the tools that hold them, in each kind of schema. A call ends at the time `until`, with `bytes` of text. */
import * as Schema from "effect/Schema"
import * as z from "zod"

const Row = Schema.Record(Schema.String, Schema.Unknown)
const [number, rows] = [{ type: "number" }, { type: "array", items: { type: "object" } }]

export const inputs = {
  effect: Schema.Struct({ until: Schema.Finite, bytes: Schema.Finite, rows: Schema.Array(Row) }),
  zod: z.object({ until: z.number(), bytes: z.number(), rows: z.array(z.record(z.string(), z.unknown())) }),
  raw: { type: "object", properties: { until: number, bytes: number, rows } }
}
