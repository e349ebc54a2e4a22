import { createServer, type IncomingMessage, type ServerResponse } from "node:http"

/** Serves JSON bodies on loopback. Both SDKs are faster given a parsed body, and no framework stands in front. */
export const listen = (
  port: number,
  handle: (request: IncomingMessage, response: ServerResponse, body: unknown) => Promise<void> | void
) =>
  createServer((request, response) => {
    const chunks: Array<Buffer> = []
    request.on("data", (chunk: Buffer) => chunks.push(chunk))
    request.on("end", () => void handle(request, response, JSON.parse(Buffer.concat(chunks).toString())))
  }).listen(port, "127.0.0.1")

export const isInitialize = (body: unknown) => (body as { readonly method?: unknown }).method === "initialize"
