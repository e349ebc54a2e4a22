import { expect, it } from "vitest"
import { reserving } from "../../../src/internal/limits/pool.ts"
import { emptyCollections } from "../../../src/internal/server/catalog/collection.ts"
import { Hub } from "../../../src/internal/server/catalog/hub.ts"

it.each([
  [64, 64, true],
  [65, 1, false]
])("tells of %d guarded entries in %d notices, each to be checked: %s", (count, notices, isChecked) => {
  const hub = new Hub(emptyCollections(), reserving(1024))
  const told = []
  hub.subscribers.add({ listChanged: (list, entry) => told.push([list, entry !== undefined]) })
  hub.announce(Array.from({ length: count }, (_, key) => ["tools", { key, guard: {} }]))
  expect(told).toEqual(Array.from({ length: notices }, () => ["tools", isChecked]))
})
