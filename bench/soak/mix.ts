/** The kinds of request, each with the only outcome that is right for it. */
import { setTimeout as delay } from "node:timers/promises"
import type { Client, Outgoing } from "./clients.ts"
import type { Ledger, Message, Ticket } from "./ledger.ts"

export interface Stage {
  readonly ledger: Ledger
  /** Stays for the whole soak, so that what a connection or a session collects shows. */
  readonly client: Client
  /** Makes another client, where the transport has more than one. */
  readonly connect: (() => Promise<Client>) | undefined
}

type Play = (stage: Stage, ticket: Ticket) => Promise<void>

const overloaded = -31000

const expect = (right: boolean, message: Message) => {
  if (!right) throw new Error(`a wrong answer: ${JSON.stringify(message).slice(0, 300)}`)
}
const expectText = (message: Message, text: string) => expect(message.result?.content?.[0]?.text === text, message)
const expectCode = (message: Message, code: number) => expect(message.error?.code === code, message)

/** Sends a request until it is admitted, and gives the first message for it. */
const begin = async ({ client }: Stage, ticket: Ticket, request: Outgoing, slow = false) => {
  for (let tries = 1; ; tries++) {
    const drop = client.send({ ...request, id: ticket.id }, slow)
    const first = await ticket.next()
    if (first.error?.code !== overloaded || tries === 100) return { first, drop }
    await delay(10 * tries)
  }
}

const toolCall = (name: string, input: object, more?: object) => ({
  method: "tools/call",
  params: { name, arguments: input, ...more }
})

/** A call that reaches its tool. */
const call = (stage: Stage, ticket: Ticket, name: string, input: object, more?: object, slow?: boolean) => {
  stage.ledger.runs[name] = (stage.ledger.runs[name] ?? 0) + 1
  return begin(stage, ticket, toolCall(name, input, more), slow)
}

const echoes =
  (name: string): Play =>
  async (stage, ticket) => {
    const text = `雷 ${ticket.id}`
    expectText((await call(stage, ticket, name, { text })).first, text)
  }

const fails =
  (name: string, input: object, code: number): Play =>
  async (stage, ticket) =>
    expectCode((await call(stage, ticket, name, input)).first, code)

const isRefused =
  (request: Outgoing, code: number): Play =>
  async (stage, ticket) =>
    expectCode((await begin(stage, ticket, request)).first, code)

const missesSchema: Play = async (stage, ticket) => {
  const { first } = await call(stage, ticket, "echo", { text: [] })
  expect(first.result?.isError === true, first)
}

const unreadable: Play = async ({ client, ledger }, ticket) => {
  ledger.expectNameless(ticket)
  client.send('{"jsonrpc":"2.0","method":')
  const reply = await ticket.next()
  expect(reply.error?.code === -32700 || reply.error?.code === overloaded, reply)
}

const cancelled: Play = async (stage, ticket) => {
  const { first, drop } = await call(stage, ticket, "hold", {}, { _meta: { progressToken: ticket.id } })
  expect(first.method === "notifications/progress", first)
  if (stage.client.stateless) drop()
  else stage.client.send({ method: "notifications/cancelled", params: { requestId: ticket.id } })
}

const asks: Play = async (stage, ticket) => {
  const input = { text: `${ticket.id}` }
  const result = { action: "accept", content: { ok: true } }
  const { first } = await call(stage, ticket, "confirm", input)
  if (stage.client.stateless) {
    const answers = { requestState: first.result?.requestState, inputResponses: { confirm: result } }
    return expectText((await begin(stage, ticket, toolCall("confirm", input, answers))).first, "ok=true")
  }
  expect(first.method === "elicitation/create", first)
  stage.client.send({ id: first.id, result })
  expectText(await ticket.next(), "ok=true")
}

const subscription = async (stage: Stage, ticket: Ticket, verb: "subscribe" | "unsubscribe") => {
  const { first } = await begin(stage, ticket, { method: `resources/${verb}`, params: { uri: `notes://${ticket.id}` } })
  expect(first.result !== undefined, first)
}

const subscribes: Play = async (stage, ticket) => {
  if (!stage.client.stateless) {
    await subscription(stage, ticket, "subscribe")
    return subscription(stage, ticket, "unsubscribe")
  }
  const notifications = { toolsListChanged: true, resourceSubscriptions: [`notes://${ticket.id}`] }
  const { first, drop } = await begin(stage, ticket, { method: "subscriptions/listen", params: { notifications } })
  expect(first.method === "notifications/subscriptions/acknowledged", first)
  drop()
}

/** A question that is never answered, so its call times out. In 2026-07-28 it is held until a newer one or a census ends it. */
const ignoresQuestion: Play = async (stage, ticket) => {
  const { first } = await call(stage, ticket, stage.client.stateless ? "confirm" : "nag", { text: `${ticket.id}` })
  if (stage.client.stateless) return expect(first.result?.resultType === "input_required", first)
  expect(first.method === "elicitation/create", first)
  expectCode(await ticket.next(), -31002)
}

/** A new client subscribes, starts a call, and leaves with no cancel and no DELETE. */
const walksAway: Play = async (stage, ticket) => {
  if (stage.connect === undefined) return ignoresQuestion(stage, ticket)
  const visit = { ...stage, client: await stage.connect() }
  if (visit.client.stateless) await call(visit, ticket, "hold", {}, { _meta: { progressToken: ticket.id } })
  else {
    await subscription(visit, ticket, "subscribe")
    await call(visit, ticket, "nag", { text: `${ticket.id}` })
  }
  visit.client.vanish()
  // The call may have timed out already.
  if (ticket.unread.length > 0) expectCode(await ticket.next(), -31002)
}

const blob = "x".repeat(200_000)

const readsSlowly: Play = async (stage, ticket) =>
  expectText((await call(stage, ticket, "blob", { bytes: blob.length }, {}, true)).first, blob)

/** Each with its share of a thousand requests. */
const plays = [
  ["good", 600, echoes("echo")],
  ["good", 200, echoes("nap")],
  ["good", 20, subscribes],
  ["failing", 10, fails("crash", {}, -32603)],
  ["malformed", 20, unreadable],
  ["malformed", 20, isRefused({ method: 5 }, -32600)],
  ["malformed", 10, isRefused({ method: "no/such" }, -32601)],
  ["malformed", 20, missesSchema],
  ["oversized", 3, isRefused(toolCall("echo", { text: "x".repeat(300_000) }), -32600)],
  ["oversized", 2, isRefused(toolCall("echo", { text: "x".repeat(263_000) }), -32602)],
  ["oversized", 3, fails("blob", { bytes: 300_000 }, -32603)],
  ["cancelled", 30, cancelled],
  ["abandoned", 8, ignoresQuestion],
  ["abandoned", 10, walksAway],
  ["slowly read", 4, readsSlowly],
  ["asking", 40, asks]
] as const

const deck = plays.flatMap(([kind, share, play]) => Array.from({ length: share }, () => ({ kind, play })))

export const kinds = [...new Set(plays.map(([kind]) => kind))]

/** A prime stride goes through the whole deck, in the same mixed order on every run. */
export const playAt = (index: number) => deck[(index * 387_433) % deck.length] as (typeof deck)[number]
