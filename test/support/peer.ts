/** A client of any one revision on a connection in memory, so that one test serves both eras. */
import * as Effect from "effect/Effect"
import * as Tool from "../../src/Tool.ts"
import { connect } from "./memory.ts"
import { eventually, initialize, request, stateless } from "./wire.ts"

export const eras = ["2025-11-25", "2026-07-28"] as const
export const everyAsk = { elicitation: { form: {}, url: {} }, sampling: { tools: {} }, roots: {} }
export const idle = { running: 0, waiting: 0, asking: 0, listening: 0 }

export const accept = (content?) => ({ action: "accept", content })

/** A tool named `run` whose text is what the effect gives, as JSON. */
export const running = (effect, more = {}) =>
  Tool.make("run", { ...more, handler: () => Effect.map(effect, (value) => JSON.stringify(value ?? null)) })

export const valueOf = (reply) => JSON.parse(reply.result.content[0].text)

export const open = async (revision, options, { capabilities = everyAsk, services } = {}) => {
  const connection = await connect(options, services)
  const isStateless = revision === "2026-07-28"
  let count = 0
  /** Sends a request and gives its id. */
  const start = (method, params = {}) => {
    const message = request(++count, method, params)
    connection.send(isStateless ? stateless(message, capabilities) : message)
    return message.id
  }
  const send = (method, params?) => connection.inbox.reply(start(method, params))
  const handshake = await (isStateless ? send("server/discover") : connection.ask(initialize(revision, capabilities)))
  const respond = (id, result) => connection.send({ jsonrpc: "2.0", id, result })
  const question = () => connection.inbox.take((message) => message.method !== undefined && message.id !== undefined)

  /** Sees a request through, answering each question with `answer(params, method)`. */
  const converse = async (answer, method = "tools/call", params = { name: "run" }) => {
    const asked = []
    const answerTo = (each) => {
      asked.push({ method: each.method, params: each.params })
      return answer(each.params, each.method)
    }
    for (let id = start(method, params); ;) {
      const next = await connection.inbox.take((each) => (each.method === undefined ? each.id === id : "id" in each))
      if (next.method !== undefined) respond(next.id, answerTo(next))
      else if (next.result?.resultType !== "input_required") return { ...next, asked }
      else {
        const { inputRequests, requestState } = next.result
        const answers = Object.entries(inputRequests).map(([key, each]) => [key, answerTo(each)])
        id = start(method, { ...params, requestState, inputResponses: Object.fromEntries(answers) })
      }
    }
  }

  /** Waits until the server holds exactly this, and nothing else. */
  const holds = (counts = {}) =>
    eventually(() => {
      const stats = Effect.runSync(connection.server.stats)
      return Object.entries({ ...idle, ...counts }).every(([key, value]) => stats[key] === value)
    })

  /** The notifications with this method so far. A round trip comes first, so that none is still on its way. */
  const heard = async (method) => {
    await send("server/discover")
    return connection.inbox.messages.filter((message) => message.method === method).map(({ params }) => params)
  }

  const { capabilities: offers } = handshake.result
  return { ...connection, offers, start, request: send, respond, question, converse, holds, heard }
}
