import * as AiTool from "effect/ai/Tool"
import * as AiToolkit from "effect/ai/Toolkit"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Call } from "sluice-mcp/Call"
import * as Cli from "sluice-mcp/Cli"
import * as Tool from "sluice-mcp/Tool"
import * as Toolkit from "sluice-mcp/Toolkit"
import { Db, needs, User } from "./support.ts"

const toolkit = AiToolkit.make(
  AiTool.make("query", { dependencies: [Db, Call] }),
  AiTool.dynamic("raw", { parameters: { type: "object" } }),
  AiTool.make("draw", { execution: "client", dependencies: [User] }),
  AiTool.providerDefined({ id: "p.search", customName: "search", providerName: "search" })(undefined as never)
)
const items = Toolkit.tools(toolkit)
const handlers = toolkit.toLayer({ query: () => Effect.void, raw: () => Effect.void })
declare const db: Layer.Layer<Db>

needs<AiTool.Handler<"query"> | AiTool.Handler<"raw"> | Db>()(items[0]!)
needs<never>()(Toolkit.tools(AiToolkit.empty)[0]!)
Cli.run({ items: [...items, Tool.make("t", { handler: () => Effect.succeed("") })] }, Layer.merge(handlers, db))
// @ts-expect-error: no handlers
Cli.run({ items }, db)
// @ts-expect-error: no Db
Cli.run({ items }, handlers)
