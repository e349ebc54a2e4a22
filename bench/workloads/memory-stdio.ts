import { setTimeout as delay } from "node:timers/promises"
import { checkRefusal, makeChecker, wrong } from "../driver/answers.ts"
import { nextReply } from "../driver/link.ts"
import { blob, LEGACY, requestFor } from "../driver/messages.ts"
import { MiB, overStdio, pour } from "./memory.ts"

const longLine = overStdio(
  { id: "long-line", title: "stdio, a line of 300 MiB", targetMiB: 100 },
  async (link, child) => {
    const send = async () => {
      link.send(`{"method":"tools/call","params":{"name":"echo","arguments":{"text":"`)
      await pour(child.process.stdin, Buffer.alloc(MiB, "x"), 300)
      link.send(`"}},"jsonrpc":"2.0","id":7}\n`)
    }
    const [reply] = await Promise.all([nextReply(link), send()])
    checkRefusal(reply, { id: 7, code: -32600 })
    return "refused under its own id"
  }
)

const stalledReader = overStdio(
  { id: "stalled-reader", title: "stdio, 2,000 results of 200 KB to a client that is not reading", targetMiB: 100 },
  async (link, child) => {
    const call = blob(200_000)
    const request = requestFor(call, LEGACY)
    const unanswered = new Set(Array.from({ length: 2000 }, (_, index) => index + 1))
    child.process.stdout.pause()
    link.send(Array.from(unanswered, (id) => `${request(id)}\n`).join(""))
    await delay(3000)

    const check = makeChecker(call)
    await new Promise<void>((resolve, reject) => {
      link.listen((replies) => {
        for (const reply of replies) if (!unanswered.delete(check(reply))) throw wrong(reply)
        if (unanswered.size === 0) resolve()
      }, reject)
      child.process.stdout.resume()
    })
    return "all 2,000 arrived once it read"
  }
)

export const stdioMemoryWorkloads = [longLine, stalledReader]
