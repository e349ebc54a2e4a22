/** Tells the gateway's clients apart. */
import type { Sender } from "../../dispatch/contract.ts"

/** Equal for the requests of one client. */
export type Peer = string | object

export const callerPeer = (caller: string): string => `caller ${caller}`

/** A known caller with the key, or the user of a login, that their accounts belong to. */
export const accountPeer = ({ auth, caller }: Sender): string | undefined =>
  auth?.accountOwner && `${auth.accountOwner} ${caller}`

/** A session, a stdio connection or a known caller. Nothing ties one anonymous stateless request to another. */
export const peerOf = ({ sessionId, headers, session, caller }: Sender): Peer | undefined =>
  sessionId ?? (headers === undefined ? session : caller === undefined ? undefined : callerPeer(caller))

/** A known caller, whichever client it uses, or else an anonymous client that can be told from others. */
export const holderOf = (sender: Sender): Peer | undefined =>
  sender.caller === undefined ? peerOf(sender) : callerPeer(sender.caller)

/** Equal for the requests that can share one run of a mount's function. One that nothing ties to another goes by its headers. */
export const waiterOf = (sender: Sender): Peer => accountPeer(sender) ?? holderOf(sender) ?? sender.headers ?? ""
