import { Overloaded } from "../../Errors.ts"

/** The overload that ends a call whose handler had begun. It invites no retry, which could repeat a side effect. */
export class Preempted extends Overloaded {
  override get message(): string {
    return `Overloaded: ${this.reason}. The call was interrupted, and may have taken effect`
  }
}
