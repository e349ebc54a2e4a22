/** Just enough HTTP/1.1 to read what the servers here send. `node:http` would cost more than the fastest of them. */

export interface Response {
  readonly status: number
  /** The status line and the headers. */
  readonly head: string
  readonly body: string
}

type Body = readonly [text: string, end: number] | undefined

const readSized = (text: string, start: number, length: number): Body =>
  text.length < start + length ? undefined : [text.slice(start, start + length), start + length]

const readChunked = (text: string, start: number): Body => {
  let body = ""
  for (let at = start; ;) {
    const sizeEnd = text.indexOf("\r\n", at)
    if (sizeEnd < 0) return undefined
    const size = parseInt(text.slice(at, sizeEnd), 16)
    at = sizeEnd + 2 + size + 2
    if (!(at <= text.length)) return undefined
    if (size === 0) return [body, at]
    body += text.slice(sizeEnd + 2, at - 2)
  }
}

/** Makes a function from the next text of a socket to the responses that it completes. */
export const makeResponseReader = () => {
  let unread = ""
  return (text: string) => {
    const responses: Array<Response> = []
    unread += text
    for (let headEnd; (headEnd = unread.indexOf("\r\n\r\n")) >= 0;) {
      const head = unread.slice(0, headEnd)
      const length = /\ncontent-length: *(\d+)/i.exec(head)?.[1]
      const body = length ? readSized(unread, headEnd + 4, Number(length)) : readChunked(unread, headEnd + 4)
      if (!body) break
      responses.push({ status: Number(head.slice(9, 12)), head, body: body[0] })
      unread = unread.slice(body[1])
    }
    return responses
  }
}

/** The JSON-RPC message of a 200 response, whether it came plain or as an event stream. */
export const messageOf = ({ status, body }: Response) => {
  const message = body.startsWith("{") ? body : /^data: ?(\{.*)$/m.exec(body)?.[1]
  if (status !== 200 || message === undefined) throw new Error(`HTTP ${status}: ${body.slice(0, 300)}`)
  return Buffer.from(message, "latin1")
}
