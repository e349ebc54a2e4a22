/** What HTTP uses of Node. `package.json` maps `#node-http` to this file where Node's modules exist. */
import { expectStart } from "../../unstarted.ts"
import { embed } from "./embed.ts"
import { listen, loopbackOf } from "./listen.ts"
import { NodeSockets } from "./socket.ts"

const parts = { embed, expectStart, listen, loopbackOf, NodeSockets }

export const nodeHttp: typeof parts | undefined = parts
