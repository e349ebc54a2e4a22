/** A running server, ready to be put under one kind of load again and again. */
import { type Child, type Program, start } from "./child.ts"
import * as Http from "./http.ts"
import { drive, type Sample } from "./load.ts"
import { type Call, LEGACY, requestFor, type Revision } from "./messages.ts"
import { messageOf } from "./responses.ts"
import * as Stdio from "./stdio.ts"

export interface Load {
  readonly transport: "stdio" | "stateless" | "session"
  readonly revision: Revision
  readonly call: Call
  /** Pipelined on stdio; over HTTP, each call has a connection (and a session) of its own. */
  readonly inFlight: number
}

export interface Client {
  readonly run: (seconds: number) => Promise<Sample>
  readonly stop: () => Promise<void>
}

const overStdio = async (child: Child, { revision, call, inFlight }: Load): Promise<Client["run"]> => {
  const link = Stdio.connect(child)
  if (revision === LEGACY) await Stdio.handshake(link)
  const body = requestFor(call, revision)
  const lane = { link, request: (id: number) => `${body(id)}\n`, messageOf: (line: Buffer) => line }
  return (seconds) => drive([lane], { call, inFlight, seconds })
}

const overHttp = async (port: number, { transport, revision, call, inFlight }: Load): Promise<Client["run"]> => {
  const body = requestFor(call, revision)
  const sessions = transport === "session" ? inFlight : 0
  const headers = await Promise.all(Array.from({ length: sessions }, () => Http.openSession(port)))
  // Each run connects afresh, since servers close connections that idle while the others take their turn.
  return (seconds) =>
    Http.withConnections(port, inFlight, (connections) => {
      const lanes = connections.map((link, index) => {
        const post = Http.post(port, headers[index] ?? Http.statelessHeaders(call, revision))
        return { link, request: (id: number) => post(body(id)), messageOf }
      })
      return drive(lanes, { call, inFlight: 1, seconds })
    })
}

const ready = async ({ stop }: Child, setUp: Promise<Client["run"]>): Promise<Client> => {
  try {
    return { run: await setUp, stop }
  } catch (error) {
    await stop()
    throw error
  }
}

export const open = async (program: Program, load: Load) => {
  if (load.transport === "stdio") {
    const child = start(program)
    return ready(child, overStdio(child, load))
  }
  const child = await Http.serve(program)
  return ready(child, overHttp(child.port, load))
}
