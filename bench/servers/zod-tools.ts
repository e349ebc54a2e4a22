/** The workbench's tools for both official SDKs. Built once, since a stateless server is made for each request. */
import * as z from "zod"
import { burn, narrowSlots, sleep, structuredResult, summarize, textResult } from "./common.ts"

const Row = z.object({ id: z.int(), name: z.string(), price: z.number(), tags: z.array(z.string()) })

export const configs = {
  echo: { inputSchema: z.object({ text: z.string() }) },
  summarize: {
    inputSchema: z.object({ rows: z.array(Row) }),
    outputSchema: z.object({ count: z.int(), total: z.number() })
  },
  blob: { inputSchema: z.object({ bytes: z.int() }) },
  sleep: { inputSchema: z.object({ ms: z.int() }) }
}

let freeSlots = narrowSlots
const waiting: Array<() => void> = []

/** Sleeps behind a plain semaphore, which serves in order of arrival. */
const narrow = async (ms: number) => {
  if (freeSlots-- <= 0) await new Promise<void>((wake) => waiting.push(wake))
  await sleep(ms)
  freeSlots++
  waiting.shift()?.()
}

export const handlers = {
  echo: ({ text }: { text: string }) => textResult(text),
  summarize: ({ rows }: { rows: Array<z.infer<typeof Row>> }) => structuredResult(summarize(rows)),
  blob: ({ bytes }: { bytes: number }) => textResult("x".repeat(bytes)),
  sleep: ({ ms }: { ms: number }) => sleep(ms).then(() => textResult("slept")),
  burn: ({ ms }: { ms: number }) => textResult(burn(ms)),
  narrow: ({ ms }: { ms: number }) => narrow(ms).then(() => textResult("slept"))
}
