/** The address that a server listens on, and why it cannot. */
import { lookup } from "node:dns/promises"
import { BlockList } from "node:net"
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../../Errors.ts"

const reasons: Readonly<Record<string, string>> = {
  EADDRINUSE: "is already in use; stop what is listening there, or choose another port",
  EACCES: "may not be bound by this user; choose a port above 1023",
  EADDRNOTAVAIL: "is not an address of this machine",
  ENOTFOUND: "has a host name that does not resolve"
}

const refused = (host: string, port: number, problem: string): InvalidConfig =>
  new InvalidConfig({ field: `The address ${host.includes(":") ? `[${host}]` : host}:${port}`, problem })

export const unbound = (host: string, port: number, cause: unknown): InvalidConfig => {
  const { code = "", message } = cause as NodeJS.ErrnoException
  return refused(host, port, reasons[code] ?? `cannot be bound: ${message}`)
}

const isLoopback = (address: string, family: number): boolean => {
  const loopback = new BlockList()
  loopback.addSubnet("127.0.0.0", 8)
  loopback.addAddress("::1", "ipv6")
  return loopback.check(address, family === 6 ? "ipv6" : "ipv4")
}

/** The address for a server that checks nobody, or else the problem `exposed`. The host is resolved first, since `0` or a name can mean any interface. */
export const loopbackOr = (host: string, port: number, exposed: string): Effect.Effect<string, InvalidConfig> =>
  Effect.flatMap(
    Effect.tryPromise({ try: () => lookup(host), catch: (cause) => unbound(host, port, cause) }),
    ({ address, family }) => (isLoopback(address, family) ? Effect.succeed(address) : refused(host, port, exposed))
  )

export const checkPort = (port: number, field: string): Effect.Effect<void, InvalidConfig> =>
  Number.isInteger(port) && port >= 0 && port <= 65_535
    ? Effect.void
    : new InvalidConfig({ field, problem: "must be a whole number from 0 to 65535" })
