/** A client that resumes a call whose node has stopped or died gets an answer. */
import { expect, it } from "vitest"
import { codes } from "../../../../src/Errors.ts"
import * as Redis from "../../../../src/Redis.ts"
import { listen, openSession, readEvents } from "../../../support/http.ts"
import { at, describeRedis, startNode, useCluster } from "../../../support/redis.ts"
import { makeTools, tracked } from "../../../support/site.ts"
import { call, eventually, textOf } from "../../../support/wire.ts"

/** Starts a call and drops its stream. Gives the header that resumes it. */
const drop = async (session, message) => {
  const stream = readEvents(await session.post(message))
  await stream.inbox.notice("notifications/progress")
  await stream.close()
  return { "last-event-id": stream.events.at(-1).id }
}

describeRedis("A dropped call", () => {
  const cluster = useCluster("b")
  const startHere = async (drainTimeout: number) => {
    const tools = makeTools()
    const options = { items: tools.items, stateKeys: [new Uint8Array(32).fill(7)], limits: { drainTimeout } }
    const node = await listen(options, Redis.layer({ url: cluster.redis.url }))
    const session = await openSession(node.root)
    const place = await drop(session, call(1, "hold", {}, tracked))
    const resume = async () => readEvents(await at(cluster.b, session).get(place))
    return { ...tools, ...node, resume }
  }

  it.each(["before", "after"])("gets TimedOut if it is resumed %s its node stops", async (when) => {
    const { runtime, resume } = await startHere(20)
    const early = when === "before" ? await resume() : undefined
    await runtime.dispose()
    const { error } = await (early ?? (await resume())).inbox.reply(1)
    expect(error).toMatchObject({ code: codes.TimedOut, message: expect.stringContaining("drainTimeout") })
  })

  it("gets its result if that was the last thing that its node waited for", async () => {
    const { root, runtime, resume, release } = await startHere(30_000)
    const standing = readEvents(await (await openSession(root)).get())
    const stopped = runtime.dispose()
    await eventually(() => standing.ended)
    release()
    await stopped
    expect(textOf(await (await resume()).inbox.reply(1))).toBe("released")
  })

  it("gets TimedOut if its node was killed, as does a batch, while one on a live node goes on", async () => {
    const [doomed, live] = [await startNode("a", cluster.redis.url), await startHere(20)]
    const patient = await live.resume()
    const work = (id) => call(id, "work", { tag: "lost", ms: 600_000 }, tracked)
    const session = await openSession(doomed.root, { revision: "2025-03-26" })
    const places = [await drop(session, work("雷")), await drop(session, [work(1), work(2)])]
    const survivor = at(cluster.b, session)
    const single = readEvents(await survivor.get(places[0]))
    await doomed.stop("SIGKILL")
    const batch = readEvents(await survivor.get(places[1]))

    await eventually(() => single.ended && batch.ended)
    const lost = (id) => ({ id, error: { code: codes.TimedOut } })
    expect(JSON.parse(single.events.at(-1).data)).toMatchObject(lost("雷"))
    expect(JSON.parse(batch.events.at(-1).data)).toMatchObject([lost(1), lost(2)])
    expect((await survivor.get({ "last-event-id": single.events.at(-1).id })).status).toBe(204)
    live.release()
    expect(textOf(await patient.inbox.reply(1))).toBe("released")
  })
})
