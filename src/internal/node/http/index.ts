/** What HTTP uses of Node. `package.json` maps `#node-http` to this file where Node's modules exist. */
import { expectStart } from "../unstarted.ts"
import { embed } from "./embed.ts"
import { listen } from "./listen.ts"
import { NodeSockets } from "./socket.ts"

const parts = { embed, expectStart, listen, NodeSockets }

export const nodeHttp: typeof parts | undefined = parts
