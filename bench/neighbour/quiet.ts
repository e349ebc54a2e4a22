/** What becomes of a quiet caller while another process floods the server. */
import { setTimeout as delay } from "node:timers/promises"
import { fileURLToPath } from "node:url"
import { checkAnswer } from "../driver/answers.ts"
import { start } from "../driver/child.ts"
import * as Http from "../driver/http.ts"
import { exchange, nextReply, within } from "../driver/link.ts"
import { LEGACY, requestFor, smallEcho } from "../driver/messages.ts"
import { messageOf } from "../driver/responses.ts"
import * as Stdio from "../driver/stdio.ts"
import type { Flood, Scene } from "./floods.ts"

export interface Experience {
  /** The milliseconds that each call took, or why it was not served. */
  readonly calls: ReadonlyArray<number | Error>
  /** The fate of a session that lay idle through the flood. It is unknown if the call that asks is not served. */
  readonly session: "kept" | "lost" | "unknown"
  /** How many requests of the flood were served meanwhile. */
  readonly floodServed: number
}

export const intervalMs = 20

const flooder = { script: fileURLToPath(new URL("flooder.js", import.meta.url)) }
const quiet = Http.asCaller("quiet")

/** Like any HTTP client, it keeps its connections, and opens another when all of them are busy. It never retries. */
const makeCaller = ({ quietCall = smallEcho, reconnects }: Flood, { port, revision }: Scene, patience: number) => {
  const idle: Array<Http.Connection> = []
  const opened: Array<Http.Connection> = []
  let lastId = 0
  const send = async (session?: Http.Headers) => {
    const started = performance.now()
    const kept = idle.pop()
    const connection = kept?.socket.writable ? kept : await Http.connect(port)
    opened.push(connection)
    const post = Http.post(port, { ...(session ?? Http.statelessHeaders(quietCall, revision)), ...quiet })
    const response = await exchange(connection, post(requestFor(quietCall, session ? LEGACY : revision)(++lastId)))
    checkAnswer(messageOf(response), quietCall)
    if (reconnects) connection.socket.destroy()
    else idle.push(connection)
    return performance.now() - started
  }
  return {
    call: (session?: Http.Headers) => within(patience, "answer", send(session)).catch((error: Error) => error),
    close: () => opened.forEach(({ socket }) => socket.destroy())
  }
}

const fateOf = (call: number | Error) =>
  typeof call === "number" ? "kept" : call.message.startsWith("HTTP 404") ? "lost" : "unknown"

/**
 * Calls by the clock, in a session and statelessly by turns, so that a stall counts against every call that it delays.
 * A call is given up after `patience` seconds.
 */
export const endure = async (flood: Flood, scene: Scene, patience: number): Promise<Experience> => {
  const used = await Http.openSession(scene.port, quiet)
  const unused = await Http.openSession(scene.port, quiet)
  const { call, close } = makeCaller(flood, scene, patience)
  await Promise.all([call(used), call()])

  const child = start(flooder, [flood.id, JSON.stringify(scene)])
  try {
    const tallies = Stdio.connect(child)
    await within(60, "flood", nextReply(tallies))
    const length = Math.ceil((scene.seconds * 1000) / intervalMs)
    const calls = Array.from({ length }, (_, at) => delay(at * intervalMs).then(() => call(at % 2 ? used : undefined)))
    await delay(scene.seconds * 1000)
    const floodServed = Number(await exchange(tallies, "\n"))
    const session = fateOf(await call(unused))
    return { calls: await Promise.all(calls), session, floodServed }
  } finally {
    close()
    await child.stop()
  }
}
