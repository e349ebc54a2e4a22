/** What every peer shares, so that they differ only in their library. */

export const identity = { name: "bench-peer", version: "1.0.0" }

/** The port of `-t http --address 127.0.0.1:PORT`, as the workbench is started. Absent means stdio. */
export const httpPort = process.argv.includes("--address") ? Number(process.argv.at(-1)?.split(":")[1]) : undefined

export const summarize = (rows: ReadonlyArray<{ readonly price: number }>) => ({
  count: rows.length,
  total: rows.reduce((sum, row) => sum + row.price, 0)
})

/** Waits as `Effect.sleep` does: zero is one turn of the event loop, where `setTimeout` would take a millisecond. */
export const sleep = (ms: number) =>
  new Promise<void>((resolve) => (ms > 0 ? setTimeout(resolve, ms) : setImmediate(resolve)))

export const textResult = (text: string) => ({ content: [{ type: "text" as const, text }] })

export const structuredResult = <A>(value: A) => ({ ...textResult(JSON.stringify(value)), structuredContent: value })

/** Whether to have `burn` and `narrow`. Other workloads do without, as each tool costs an SDK's stateless request time. */
export const isShared = process.env.BENCH_SHARED !== undefined

/** Holds the event loop. */
export const burn = (ms: number) => {
  for (const end = performance.now() + ms; performance.now() < end;);
  return "burnt"
}

/** How many calls of `narrow` run at once. */
export const narrowSlots = 4

/** Serves stdio with no library. The replies to the requests of one read share a write. */
export const serveLines = <Message extends { readonly id?: unknown }>(
  answer: (message: Message, send: (reply: string) => void) => void
) => {
  let unfinished = ""
  let unwritten = ""
  const flush = () => {
    if (unwritten !== "") process.stdout.write(unwritten)
    unwritten = ""
  }
  let reading = false
  const send = (reply: string) => {
    if (!reading && unwritten === "") setImmediate(flush)
    unwritten += `${reply}\n`
  }
  process.stdin.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = chunk.split("\n")
    lines[0] = unfinished + lines[0]
    unfinished = lines.pop() ?? ""
    reading = true
    for (const line of lines) {
      const message = JSON.parse(line) as Message
      if (message.id !== undefined) answer(message, send)
    }
    reading = false
    flush()
  })
}
