/** The answer to an ask of 2026-07-28 may arrive at any node. */
import { spawn } from "node:child_process"
import { expect, onTestFinished, test } from "vitest"
import { canonical } from "../../../../src/internal/base/json.ts"
import { Seal } from "../../../../src/internal/server/call/seal.ts"
import { older } from "../../../support/gateway.ts"
import { postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { accept, everyAsk, valueOf } from "../../../support/peer.ts"
import { startHttp } from "../../../support/process.ts"
import { fixture } from "../../../support/programs.ts"
import { describeRedis, ownRedis, startWire, untilHealthy } from "../../../support/redis.ts"
import { call, eventually, textOf } from "../../../support/wire.ts"

const lost = { code: -32602, message: expect.stringContaining("may have taken effect, and was not repeated") }
const answering = ({ result: { inputRequests, requestState } }, answer = accept({ name: "Ada" })) => ({
  requestState,
  inputResponses: Object.fromEntries(Object.keys(inputRequests).map((key) => [key, answer]))
})
const post = ({ root }, name, args, more?, init?) =>
  postStateless(root, call(1, name, args, more), { capabilities: everyAsk, ...init })
const ask = async (...given) => replyIn(await post(...given))
const counts = async (node) => valueOf(await ask(node, "counts", {}))

describeRedis("a call that is held on another node", () => {
  /** The first node reaches Redis through `wire`. */
  const cluster = async () => {
    const redis = await ownRedis()
    const wire = await startWire(redis)
    const nodes = await Promise.all(
      [wire, redis].map(({ url }) => startHttp([fixture("paying")], { env: { REDIS_URL: url } }))
    )
    await untilHealthy(...nodes)
    return [...nodes, wire]
  }
  const cutOff = (wire) => {
    wire.refusing = true
    wire.cut()
  }
  /** Gives the inbox of an answer at `b`, once the handler at `a` has it. */
  const working = async (a, b, args) => {
    const more = { _meta: { progressToken: 7 }, ...answering(await ask(a, "order", args)) }
    const { inbox } = readEvents(await post(b, "order", args, more))
    await inbox.notice("notifications/progress")
    return inbox
  }

  test("is reached over the bus, with its progress, its errors and its cancel", async () => {
    const [a, b] = await cluster()
    const first = await ask(a, "pay", {})
    const { inbox } = readEvents(await post(b, "pay", {}, { _meta: { progressToken: 7 }, ...answering(first) }))
    expect((await inbox.notice("notifications/progress")).params).toEqual({ progressToken: 7, progress: 1 })
    expect(textOf(await ask(b, "pay", {}, answering(await inbox.reply(1))))).toBe("Ada Ada")
    expect((await ask(b, "pay", {}, answering(first))).error).toEqual(lost)

    const declined = await ask(b, "pay", {}, answering(await ask(a, "pay", {}), { action: "decline" }))
    expect(declined.result).toMatchObject({ isError: true, content: [{ text: "The user declined the request" }] })
    const invalid = await ask(b, "pay", {}, answering(await ask(a, "pay", {}), accept({})))
    expect(invalid.error).toEqual({ code: -32602, message: expect.stringContaining("answer is invalid") })

    const slow = { linger: true }
    const last = answering(await ask(b, "pay", slow, answering(await ask(a, "pay", slow))))
    const stream = readEvents(await post(b, "pay", slow, { _meta: { progressToken: 7 }, ...last }))
    await stream.inbox.notice("notifications/progress")
    await stream.close()
    await eventually(async () => (await counts(a)).released === 4)
    expect([(await counts(a)).charges, (await counts(b)).charges]).toEqual([4, 0])
  })

  test("gives its result though that node is told to stop", async () => {
    const [a, b] = await cluster()
    const inbox = await working(a, b, { millis: 700 })
    await a.stop("SIGTERM")
    expect(textOf(await inbox.reply(1))).toBe("x")
  })

  test("gives its result after a break in the connection, for which a stop waits", async () => {
    const [a, b, wire] = await cluster()
    const inbox = await working(a, b, { millis: 300 })
    cutOff(wire)
    const stopped = a.stop("SIGTERM")
    setTimeout(() => (wire.refusing = false), 1800)
    expect(textOf(await inbox.reply(1))).toBe("x")
    await stopped
    expect(a.stderr).not.toContain("is lost")
  })

  test("logs a result that cannot be sent, and still stops", async () => {
    const [a, b, wire] = await cluster()
    const inbox = await working(a, b, { millis: 300 })
    cutOff(wire)
    await a.stop("SIGTERM")
    expect((await inbox.reply(1)).error).toEqual(lost)
    expect(a.stderr).toContain("The result of a held call is lost")
  })

  test("gives every result of a burst that is larger than what may be on its way to Redis", async () => {
    const [a, b] = await cluster()
    const args = { size: 250_000, millis: 300 }
    const asked = await Promise.all(Array.from({ length: 250 }, () => ask(a, "order", args)))
    const replies = await Promise.all(asked.map((each) => ask(b, "order", args, answering(each))))
    expect(new Set(replies.map((reply) => reply.error ?? textOf(reply).length))).toEqual(new Set([args.size]))
  })

  test("refuses an answer that cannot be passed on, which may then be sent again", async () => {
    const [b, a, wire] = await cluster()
    const answer = answering(await ask(a, "order", {}))
    cutOff(wire)
    await eventually(() => b.stderr.includes("Redis is out of reach"))
    expect((await ask(b, "order", {}, answer)).error).toMatchObject({ code: -31000 })
    wire.refusing = false
    await untilHealthy(b)
    expect(textOf(await ask(b, "order", {}, answer))).toBe("x")
  })

  test("gives an error, and is not run again, if that node is gone", async () => {
    const [a, b] = await cluster()
    const asked = await ask(a, "pay", {})
    await a.stop()
    expect((await ask(b, "pay", {}, answering(asked))).error).toEqual(lost)
    expect((await counts(b)).charges).toBe(0)
  })
})

describeRedis("a call that a gateway of release 0.1.0 holds", () => {
  test("is answered at a node of this release, in the messages of format 1", async () => {
    const redis = await ownRedis()
    const node = await startHttp([fixture("gateway")], {
      env: { REDIS_URL: redis.url, TARGET: JSON.stringify(older()) }
    })
    await untilHealthy(node)
    const channel = "sluice:bus:0"
    const listener = spawn("redis-cli", ["-p", `${redis.port}`, "SUBSCRIBE", channel])
    onTestFinished(() => listener.kill())
    let heard = ""
    listener.stdout.on("data", (text) => (heard += text))
    await eventually(() => heard.includes(channel))

    /** Plays the older node for the request that names `hold`, and gives the answers that it brought. */
    const reply = async (hold, outcome) => {
      const { event } = JSON.parse(
        await eventually(() => heard.split("\n").find((line) => line.includes(hold) && line.includes("responses")))
      )
      const { ticket, responses } = JSON.parse(event.message)
      heard = ""
      const message = JSON.stringify({ v: 1, type: "outcome", ticket, outcome })
      await redis.cli(
        "PUBLISH",
        channel,
        JSON.stringify({ v: 1, from: "older", event: { type: "topic", topic: "gateway", message } })
      )
      return responses
    }
    const state = {
      expires: Date.now() + 60_000,
      round: 1,
      questions: [["question1", ""]],
      relayed: { hold: "older/1" }
    }
    const binding = canonical([null, "tools/call", "chat", null, {}])
    const requestState = new Seal([new Uint8Array(32).fill(7)]).close("v1", JSON.stringify(state), binding)

    const second = ask(node, "chat", {}, answering({ result: { requestState, inputRequests: { question1: {} } } }))
    const inputRequests = { question2: { method: "roots/list", params: {} } }
    expect(await reply("older/1", { inputRequests, hold: "older/2" })).toEqual({ question1: accept({ name: "Ada" }) })
    const last = ask(node, "chat", {}, answering(await second, { roots: [] }))
    const result = { content: [{ type: "text", text: "Done there" }] }
    expect(await reply("older/2", { result })).toEqual({ question2: { roots: [] } })
    expect(textOf(await last)).toBe("Done there")
    expect(valueOf(await ask(node, "seen", {})).calls).toEqual(["seen"])
  })
})
