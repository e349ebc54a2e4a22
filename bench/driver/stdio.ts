import { checkHandshake } from "./answers.ts"
import type { Child } from "./child.ts"
import { exchange, type Link, makeLink } from "./link.ts"
import { initialize, initialized } from "./messages.ts"

const LF = 10

/** The lines of a server's stdout. The sender ends its own lines, so that many fit one write. */
export const connect = ({ process: { stdin, stdout }, ended }: Child): Link<Buffer> => {
  const { link, deliver, fail } = makeLink<Buffer>((data) => stdin.write(data))
  let unfinished: Array<Buffer> = []
  stdout.on("data", (chunk: Buffer) => {
    const lines: Array<Buffer> = []
    let start = 0
    for (let end; (end = chunk.indexOf(LF, start)) >= 0; start = end + 1) {
      const piece = chunk.subarray(start, end)
      lines.push(unfinished.length === 0 ? piece : Buffer.concat([...unfinished, piece]))
      unfinished = []
    }
    if (start < chunk.length) unfinished.push(chunk.subarray(start))
    deliver(lines)
  })
  void ended.then(fail)
  return link
}

export const handshake = async (link: Link<Buffer>) => {
  checkHandshake(await exchange(link, `${initialize()}\n`))
  link.send(`${initialized}\n`)
}
