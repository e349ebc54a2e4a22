/** What one connection holds in each state that a client can keep it in. The bound over HTTP is built from these figures. */
import { setTimeout as delay } from "node:timers/promises"
import * as Http from "../driver/http.ts"
import { callOf, hoarder, longText, openAsking, shortCostly } from "./memory-input.ts"
import { liveMiB, overHttp } from "./memory.ts"

const count = 200

/** `request` gives what a connection sends, from the headers of a session of its own. */
const part = (id: string, title: string, request: (port: number, session: Http.Headers) => string) =>
  overHttp({ id: `each-${id}`, title: `HTTP, ${count} ${title}`, program: hoarder }, async (port, child) => {
    const requests: Array<string> = []
    while (requests.length < count + 20) requests.push(request(port, await openAsking(port)))
    const hold = <A>(some: ReadonlyArray<string>, then: () => Promise<A>) =>
      Http.withConnections(port, some.length, async (connections) => {
        connections.forEach(({ send }, index) => send(some[index]!))
        // A call in a session becomes a stream after a second.
        await delay(2000)
        return then()
      })
    // The first few load and compile the code.
    const grownMiB = await hold(requests.slice(count), async () => {
      const before = await liveMiB(child)
      return (await hold(requests.slice(0, count), () => liveMiB(child))) - before
    })
    return `${Math.round((1024 * grownMiB) / count)} KiB were live for each`
  })

const get = (port: number, headers: Http.Headers) => `${Http.postHead(port, headers).replace("POST", "GET")}\r\n`
const call = (tool: string, pad: string) => (port: number, headers: Http.Headers) =>
  Http.post(port, headers)(callOf(1, tool, pad))
const lines = (number: number, nameLength: number) =>
  Object.fromEntries(Array.from({ length: number }, (_, index) => [`H${index}`.padEnd(nameLength, "X"), `v${index}`]))

export const partMemoryWorkloads = [
  part("stream", "open event streams", get),
  part("waiting", "short, costly calls that wait", call("queue", shortCostly)),
  part("waiting-text", "calls of 255 KiB that wait", call("queue", longText)),
  part("asking", "short calls that wait for the client", call("ask", "[]")),
  part("admission", "calls of 255 KiB that wait for admission", (port, session) =>
    call("queue", longText)(port, { ...session, ...Http.asCaller("slow") })
  ),
  part(
    "pipelined",
    "streams with a call of 255 KiB behind them",
    (port, session) => get(port, session) + call("queue", longText)(port, session)
  ),
  part("long-headers", "streams with 16 KiB of headers in 100 lines", (port, session) =>
    get(port, { ...session, ...lines(94, 165) })
  ),
  part("many-headers", "streams with 16 KiB of headers in 1,000 lines", (port, session) =>
    get(port, { ...session, ...lines(990, 12) })
  )
]
