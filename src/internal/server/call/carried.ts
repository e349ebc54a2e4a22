/** A request that arrived inside another, as the call of a tool does inside `call_tool`. */
import type { Limits } from "../../../Limits.ts"
import type { JsonObject } from "../../base/json.ts"
import { byteLength } from "../../base/platform.ts"
import { Request } from "../../protocol/messages.ts"
import { sourceAt } from "../../protocol/source.ts"

const argumentBytesIn = ({ frame }: Request): number =>
  byteLength(sourceAt(frame.text, ["params", "arguments", "arguments"]))

/** It keeps nothing parsed of its own, so it shrinks when its carrier does. */
export class CarriedRequest extends Request {
  readonly #carrier: Request
  readonly #unwrap: (params: JsonObject) => JsonObject

  constructor(carrier: Request, method: string, unwrap: (params: JsonObject) => JsonObject, limits: Limits) {
    const { id, peer, frame, excess } = carrier
    // What the carrier adds does not count as arguments.
    const fits =
      excess === undefined ||
      (frame.bytes <= limits.maxMessageBytes && argumentBytesIn(carrier) <= limits.maxInputBytes)
    super(id, method, undefined, peer, frame, fits ? undefined : excess)
    this.#carrier = carrier
    this.#unwrap = unwrap
  }

  /** The size of its own `arguments`, as they were received. */
  get argumentBytes(): number {
    return argumentBytesIn(this.#carrier)
  }

  override get params(): JsonObject {
    return this.#unwrap(this.#carrier.params)
  }

  override reparse(): JsonObject {
    return this.#unwrap(this.#carrier.reparse())
  }

  override shrink(): void {
    this.#carrier.shrink()
  }
}
