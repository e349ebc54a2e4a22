/** Outbound HTTP on the runtimes other than Node. */
import { codeOf, NotSent, type Request } from "./outbound.ts"

/** All that `fetch` tells of how far a request got. */
const beforeConnecting = /^(?:ECONNREFUSED|ConnectionRefused|ENOTFOUND|EAI_AGAIN)$|UNREACH$|CONNECT_TIMEOUT$/

export const request: Request = async (url, { body = null, ...rest }) => {
  // Some of these runtimes would drop the body, and so ask another question than the one that was meant.
  if (body !== null && /^(?:GET|HEAD)$/.test(rest.method)) throw new NotSent({ code: "GET_WITH_BODY_NEEDS_NODE" })
  // Without `timeout`, Bun gives up after five minutes.
  const init = { ...rest, body: body as string | null, redirect: "manual", timeout: false } as const
  const response = await fetch(url, init).catch((thrown: unknown) => {
    throw beforeConnecting.test(codeOf(thrown) ?? "") ? new NotSent(thrown) : thrown
  })
  return {
    status: response.status,
    ok: response.ok,
    header: (name) => response.headers.get(name) ?? undefined,
    cookies: response.headers.getSetCookie(),
    body: response.body ?? new Blob([]).stream(),
    discard: () => void response.body?.cancel().catch(() => {})
  }
}
