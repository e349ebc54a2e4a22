import { expect, it } from "vitest"
import { fromRoot } from "../../support/process.ts"
import { runToEnd } from "../../support/programs.ts"

it("the fuzzer names its seed, finds no fault, and stops by itself", async () => {
  const outcome = await runToEnd([fromRoot("build/bench/fuzz/main.js"), "--seed", "1", "--seconds", "0.5"])
  expect(outcome).toEqual({ code: 0, stdout: expect.stringMatching(/--seed 1\nNo fault in \d+ cases/), stderr: "" })
})
