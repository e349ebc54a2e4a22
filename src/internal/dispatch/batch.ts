/** Gathers the replies to a batch's members into one frame. */
import { byteLength } from "../base/platform.ts"
import { isAnswered, reserveFor } from "../protocol/envelope.ts"
import { ordinaryFrameBytes } from "../protocol/frameLimits.ts"
import { type Batch, type Refusal, refusal, type Reply, type Single } from "../protocol/messages.ts"
import { makeWriter } from "../protocol/wire.ts"
import type { Methods, Outlet } from "./contract.ts"
import { ResultDropped } from "./output.ts"

/**
 * An outlet for each member. Each keeps a little of the frame, and the rest goes to whoever finishes first: a reply that
 * finds no room becomes `OutputLimit`. `done` is called as the joint reply leaves.
 */
export const gather = (
  batch: Batch,
  outlet: Outlet,
  { limits, monitor }: Methods,
  done: () => void
): ((member: Single) => Outlet) => {
  const maxMessageBytes = ordinaryFrameBytes(limits)
  const write = makeWriter(limits)
  const members: Array<Reply | Refusal> = []
  let pending = batch.members.filter(isAnswered).length
  let bytes = batch.members.reduce((sum, member) => sum + reserveFor(member), 1)

  const add = (reply: Reply | Refusal): void => {
    const size = byteLength(write(reply)) + 1
    if (bytes + size > maxMessageBytes) {
      const doer = reply._tag === "Reply" ? "request" : undefined
      const error = new ResultDropped("maxMessageBytes", maxMessageBytes, bytes + size, doer)
      monitor.refused(error, { subject: "a member of a batch" })
      return add(refusal(error, reply.id, batch.revision))
    }
    members.push(reply)
    bytes += size
  }
  const finish = (): void => {
    done()
    outlet.answer(members.length === 0 ? undefined : { _tag: "Replies", members, bytes })
  }

  if (pending === 0) finish()
  return (member) => ({
    send: (notice) => outlet.send(notice),
    offer: (notice, key) => outlet.offer(notice, key),
    retract: (key) => outlet.retract(key),
    answer: (answer) => {
      bytes -= reserveFor(member)
      if (answer !== undefined && answer._tag !== "Replies") add(answer)
      if (--pending === 0) finish()
    }
  })
}
