/**
 * How far our server's memory grows under a client that misbehaves. To add a case, write one `overStdio` or `overHttp`
 * and put it in the list of `memory-stdio.ts` or `memory-http.ts`.
 */
import type { Writable } from "node:stream"
import { ours } from "../contenders.ts"
import { checkAnswer } from "../driver/answers.ts"
import { type Child, type Program, start } from "../driver/child.ts"
import * as Http from "../driver/http.ts"
import { exchange, type Link, within } from "../driver/link.ts"
import { LEGACY, requestFor, smallEcho } from "../driver/messages.ts"
import { messageOf } from "../driver/responses.ts"
import { watch } from "../driver/rss.ts"
import * as Stdio from "../driver/stdio.ts"

interface Description {
  readonly id: string
  readonly title: string
  /** The growth to stay under. */
  readonly targetMiB?: number
  /** The workbench, unless another server is named. */
  readonly program?: Program
}

export interface Growth {
  readonly beforeMiB: number
  readonly peakMiB: number
  /** What the client saw, in a few words. */
  readonly result: string
}

export interface MemoryWorkload extends Description {
  readonly run: () => Promise<Growth>
}

export const MiB = 1024 * 1024

// An id that no case uses.
const probe = requestFor(smallEcho, LEGACY)(1e9)

/** The server must answer a call before `strain` and after it. */
const measure = async (child: Child, ask: () => Promise<Buffer>, strain: () => Promise<string>) => {
  checkAnswer(await ask(), smallEcho)
  return watch(child, async () => {
    const result = await within(120, "end of the workload", strain())
    checkAnswer(await ask(), smallEcho)
    return result
  })
}

/** `strain` gets a server past its handshake. It throws at a wrong answer, and returns what it saw. */
export const overStdio = (
  description: Description,
  strain: (link: Link<Buffer>, child: Child) => Promise<string>
): MemoryWorkload => ({
  ...description,
  run: async () => {
    const child = start(description.program ?? ours)
    try {
      const link = Stdio.connect(child)
      await Stdio.handshake(link)
      const ask = () => exchange(link, `${probe}\n`)
      return await measure(child, ask, () => strain(link, child))
    } finally {
      await child.stop()
    }
  }
})

/** `strain` gets the port of a listening server. It throws at a wrong answer, and returns what it saw. */
export const overHttp = (
  description: Description,
  strain: (port: number, child: Child) => Promise<string>
): MemoryWorkload => ({
  ...description,
  run: async () => {
    const { port, ...child } = await Http.serve(description.program ?? ours)
    const ask = async () => {
      const post = Http.post(port, await Http.openSession(port))
      return messageOf(await Http.withConnection(port, (connection) => exchange(connection, post(probe))))
    }
    return measure(child, ask, () => strain(port, child)).finally(child.stop)
  }
})

/** The heap and buffers of `servers/hoarder.ts` that are live after a collection. It needs `--expose-gc`. */
export const liveMiB = ({ process: server }: Child) =>
  new Promise<number>((resolve) => {
    const read = (text: string) => {
      const bytes = /^live (\d+)$/m.exec(text)?.[1]
      if (bytes === undefined) return
      server.stderr.off("data", read)
      resolve(Number(bytes) / MiB)
    }
    server.stderr.on("data", read)
    server.kill("SIGUSR2")
  })

/** Writes `chunk` up to `times` times, as fast as the reader takes it, and gives how many it took before it hung up. */
export const pour = async (stream: Writable, chunk: Buffer, times: number) => {
  for (let written = 0; written < times; written++) {
    if (await new Promise((resolve) => stream.write(chunk, resolve))) return written
  }
  return times
}
