import { setTimeout as delay } from "node:timers/promises"
import { checkAnswer } from "../driver/answers.ts"
import * as Http from "../driver/http.ts"
import { exchange, nextReply } from "../driver/link.ts"
import { blob, initialize, MODERN, requestFor, smallEcho } from "../driver/messages.ts"
import { messageOf } from "../driver/responses.ts"
import { MiB, overHttp, pour } from "./memory.ts"

const chunk = (text: string) => `${text.length.toString(16)}\r\n${text}\r\n`

const longBody = overHttp({ id: "long-body", title: "HTTP, a chunked body of 200 MiB" }, (port) =>
  Http.withConnection(port, async (connection) => {
    const { socket } = connection
    // A server may refuse and then neither read nor hang up.
    socket.setTimeout(3000, () => socket.destroy())
    const send = async () => {
      const head = Http.postHead(port, Http.statelessHeaders(smallEcho, MODERN))
      connection.send(`${head}Transfer-Encoding: chunked\r\n\r\n`)
      connection.send(chunk(`{"method":"tools/call","params":{"name":"echo","arguments":{"text":"`))
      const sentMiB = await pour(socket, Buffer.from(chunk("x".repeat(MiB))), 200)
      if (socket.writable) connection.send(chunk(`"}},"jsonrpc":"2.0","id":1}`) + chunk(""))
      return sentMiB
    }
    const [{ status }, sentMiB] = await Promise.all([nextReply(connection), send()])
    if (status !== 413) throw new Error(`HTTP ${status}, not 413`)
    return `413; ${sentMiB} MiB could be sent`
  })
)

const abandonedSessions = overHttp(
  { id: "abandoned-sessions", title: "HTTP, 30,000 abandoned sessions with handshakes of 32 KiB" },
  async (port) => {
    const padding = "x".repeat(16 * 1024)
    const request = Http.post(port)(
      initialize({
        clientInfo: { name: "bench", version: "1.0.0", description: padding },
        capabilities: { experimental: { padding: { padding } } }
      })
    )
    let remaining = 30_000
    const openAndAbandon = async (connection: Http.Connection) => {
      while (remaining-- > 0) Http.sessionHeaders(await exchange(connection, request))
    }
    await Http.withConnections(port, 8, (connections) => Promise.all(connections.map(openAndAbandon)))
    return "each got a session"
  }
)

const stalledSockets = overHttp(
  { id: "stalled-sockets", title: "HTTP, 8 sockets that each pipeline 2,000 results of 200 KB and never read" },
  async (port) => {
    const call = blob(200_000)
    const post = Http.post(port, Http.statelessHeaders(call, MODERN))
    const body = requestFor(call, MODERN)
    const requests = Array.from({ length: 2000 }, (_, id) => post(body(id))).join("")
    const bystander = Http.post(port, Http.statelessHeaders(smallEcho, MODERN))(requestFor(smallEcho, MODERN)(1))

    const response = await Http.withConnections(port, 8, async (connections) => {
      for (const { socket } of connections) socket.pause().write(requests)
      await delay(3000)
      return Http.withConnection(port, (connection) => exchange(connection, bystander))
    })
    // The server needs a moment to see that the sockets are gone.
    await delay(500)
    if (response.status === 503) return "another client got 503 meanwhile"
    checkAnswer(messageOf(response), smallEcho)
    return "another client was served meanwhile"
  }
)

export const httpMemoryWorkloads = [longBody, abandonedSessions, stalledSockets]
