/** A Redis URL as the client's options. Given the URL itself, it sends no SNI, and looks up `[::1]` as if it were a name. */
import { isIP } from "node:net"
import type { ConnectionOptions } from "node:tls"

export type { ConnectionOptions }
import type { ClientOptions } from "./connection.ts"

export type Address = ClientOptions & { readonly database: number }

/** Undefined if it is not a Redis URL. */
export const addressOf = (
  text: string,
  tls: Pick<ConnectionOptions, "ca" | "cert" | "key" | "servername"> | undefined
): Address | undefined => {
  if (!/^rediss?:\/\/(?:[^/%]|%[\da-fA-F]{2})+(?:\/\d*)?$/.test(text)) return undefined
  try {
    const { protocol, hostname, port, username, password, pathname } = new URL(text)
    const host = hostname.replace(/^\[(.*)\]$/, "$1")
    const place = { host, port: Number(port || 6379) }
    // SNI takes neither an IP address nor a final dot (RFC 6066, section 3).
    const servername = tls?.servername ?? (isIP(host) ? "" : host.replace(/\.$/, ""))
    return {
      socket: protocol === "rediss:" ? { ...tls, ...place, servername, tls: true } : place,
      database: Number(pathname.slice(1)),
      ...(username && { username: decodeURIComponent(username) }),
      ...(password && { password: decodeURIComponent(password) })
    }
  } catch {
    return undefined
  }
}
