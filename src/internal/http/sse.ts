/** The HTTP+SSE transport of revision 2024-11-05: a GET opens the session's stream, and POSTs to `/message` feed it. */
import * as Effect from "effect/Effect"
import { Overloaded } from "../../Errors.ts"
import { ChannelSession } from "../methods/listen.ts"
import type { Frame } from "../protocol/messages.ts"
import { stranger } from "../protocol/peer.ts"
import { readBody } from "./body.ts"
import { Charge, requestOverheadBytes } from "./budget.ts"
import { Channel } from "./channel.ts"
import { openOutbox, stream, textOf } from "./events.ts"
import { acceptsOf, isJson } from "./media.ts"
import { rootPath } from "./metadata.ts"
import type { Verdict } from "./relay.ts"
import { fromVerdict, type Served, Stop } from "./respond.ts"
import { findSession, ownerOf, relayed, unknownSession } from "./session.ts"
import { type Site, stopping, type Visit } from "./site.ts"

/** How long the node with the stream has to say that a forwarded POST has arrived. */
const arrivalMillis = 2000

type Channels = Map<string, Channel>
type Tickets = Map<string, (verdict: Verdict | undefined) => void>

/** The record is for the other nodes, and for the cap. The session's state stays here, with its stream. */
const record = ({ store }: Site, id: string, owner: string | undefined): Effect.Effect<void, Overloaded> =>
  store.open(id, { transport: "sse", peer: stranger, owner, logLevel: undefined })

const open = (visit: Visit, channels: Channels): Served =>
  Effect.gen(function* () {
    const { site, context, caller, auth, headers } = visit
    if (site.phase === "draining") return yield* stopping()
    const outbox = yield* openOutbox(site)
    const id = crypto.randomUUID()
    const presence = site.peers.ofSession(id, caller, outbox.gate)
    const source = { outlet: outbox, context, caller, auth, headers }
    const session = new ChannelSession(site.engine, source)
    channels.set(id, new Channel(site, presence.link, outbox, { ...source, session }))
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        channels.delete(id)
        session.close()
        site.fork(presence.link.abort)
        presence.release()
        site.fork(site.store.close(id))
      })
    )
    yield* record(site, id, ownerOf(visit))
    yield* Effect.forkScoped(Effect.map(site.drained.await, () => outbox.end()))
    return stream(visit, `event: endpoint\ndata: ${rootPath(visit)}/message?sessionId=${id}\n\n`, textOf(site, outbox))
  })

/** Hands a POST to whichever node has the session's stream, and waits for that node's verdict. */
const forward = (
  visit: Visit,
  tickets: Tickets,
  session: string,
  frame: Frame,
  echo: boolean
): Effect.Effect<Verdict, Overloaded> => {
  const { relay, engine } = visit.site
  const ticket = crypto.randomUUID()
  const lost = Effect.suspend(() => new Overloaded({ reason: "the node with this session's stream does not answer" }))
  return Effect.callback<Verdict, Overloaded>((resume) => {
    const waitFor = (millis: number): NodeJS.Timeout => setTimeout(() => finish(lost), millis)
    let timer = waitFor(arrivalMillis)
    const forget = (): void => {
      clearTimeout(timer)
      tickets.delete(ticket)
    }
    const finish = (outcome: Effect.Effect<Verdict, Overloaded>): void => {
      forget()
      resume(outcome)
    }
    tickets.set(ticket, (verdict) => {
      if (verdict !== undefined) return finish(Effect.succeed(verdict))
      clearTimeout(timer)
      timer = waitFor(Math.min(2 ** 31 - 1, engine.limits.requestTimeout + arrivalMillis))
    })
    const sent = relay.publish({ type: "post", session, ticket, text: frame.text, echo, auth: visit.auth })
    visit.site.fork(Effect.mapError(sent, (error) => finish(Effect.fail(error))))
    return Effect.sync(forget)
  })
}

const post = (visit: Visit, channels: Channels, tickets: Tickets): Served =>
  Effect.gen(function* () {
    const { site, context, auth, headers } = visit
    const id = new URLSearchParams(visit.request.url.split("?")[1]).get("sessionId")
    if (!id) return yield* Effect.fail(Stop.rule(400, "The URL needs the sessionId from the endpoint event of /sse"))
    const frame = yield* readBody(visit)
    // A bare `curl --data` cannot read the stream, so it gets its reply here too.
    const echo = !isJson(headers["content-type"])

    const channel = channels.get(id)
    if (channel !== undefined) {
      if (channel.source.caller !== visit.caller) return yield* Effect.fail(unknownSession())
      const verdict = yield* Effect.callback<Verdict>((resume) => {
        const respond = (given: Verdict): void => resume(Effect.succeed(given))
        channel.post({ frame, source: { context, auth, headers }, charge: visit.charge.transfer(), echo, respond })
      })
      return fromVerdict(visit, verdict)
    }
    if (!site.relay.shared || (yield* findSession(visit, id, "sse")) === undefined)
      return yield* Effect.fail(unknownSession())
    if (frame._tag === "Frame") return fromVerdict(visit, yield* forward(visit, tickets, id, frame, echo))
    yield* relayed(site, id, frame)
    return yield* Effect.fail(new Stop(frame))
  })

export const makeSse = (site: Site): Record<"open" | "post", (visit: Visit) => Served> => {
  const channels: Channels = new Map()
  const tickets: Tickets = new Map()
  // Redis may have come back empty, and the other nodes would then refuse the POSTs of a stream that is still open.
  site.relay.on("gap", () => {
    for (const [id, { source }] of channels) {
      const restore = (kept: unknown) => (kept || !channels.has(id) ? Effect.void : record(site, id, ownerOf(source)))
      site.fork(Effect.flatMap(site.store.get(id), restore))
    }
  })
  site.relay.on("posted", ({ ticket, verdict }) => tickets.get(ticket)?.(verdict))
  site.relay.on("post", ({ session, ticket, text, echo, auth }) => {
    const channel = channels.get(session)
    if (channel === undefined) return
    const respond = (verdict?: Verdict): void => site.fork(site.relay.publish({ type: "posted", ticket, verdict }))
    const frame = { _tag: "Frame", text, bytes: Buffer.byteLength(text) } as const
    const charge = new Charge(site.budget)
    // If the budget is used up, the channel refuses.
    charge.draw(requestOverheadBytes + frame.bytes)
    if (echo) respond()
    channel.post({ frame, source: { auth }, charge, echo, respond })
  })
  const only =
    (allow: string, serve: (visit: Visit) => Served) =>
    (visit: Visit): Served =>
      visit.request.method === allow ? serve(visit) : Effect.fail(Stop.method(allow))
  return {
    open: only("GET", (visit) =>
      acceptsOf(visit.headers.accept).events
        ? open(visit, channels)
        : Effect.fail(Stop.rule(406, "Accept must allow text/event-stream"))
    ),
    post: only("POST", (visit) => post(visit, channels, tickets))
  }
}
