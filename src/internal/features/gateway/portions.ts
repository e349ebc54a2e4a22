/** Keeps the calls of one upstream to a portion of every shared limit, so that one which hangs leaves room for the rest. */
import type { Route } from "../../dispatch/contract.ts"
import type { Gate } from "../../limits/gate.ts"

export const portioner = (isNeeded: () => boolean): NonNullable<Route["narrow"]> => {
  const portions = new WeakMap<Gate, Gate | undefined>()
  const portionOf = (gate: Gate): Gate | ReadonlyArray<never> => {
    if (!portions.has(gate)) portions.set(gate, gate.portion())
    return portions.get(gate) ?? []
  }
  // The portions come first, so that a call which has to wait stands in front of no other upstream's.
  return (shared) => (isNeeded() ? [...shared.flatMap(portionOf), ...shared] : shared)
}
