import { expect, test } from "vitest"
import { bytesOf } from "../../../src/internal/cli/flags.ts"

test.each([
  ["50000", 50_000],
  ["50KiB", 50 * 1024],
  ["512m", 512 * 2 ** 20],
  ["1.5 GiB", 1.5 * 2 ** 30],
  ["1GB", 1e9]
])("the size %s is %d bytes", (text, bytes) => expect(bytesOf("--memory", text)).toBe(bytes))

test.each(["", "0", "-1", "M", "1e9", "5 miles", "99999T"])("%j is no size", (text) =>
  expect(() => bytesOf("--memory", text)).toThrow("--memory must be a number of bytes")
)
