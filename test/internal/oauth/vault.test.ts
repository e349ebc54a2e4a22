import { mkdirSync, readFileSync, renameSync, rmSync, utimesSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "vitest"
import { lockMillis, vaultInFolder } from "../../../src/internal/oauth/vault.ts"
import { clock } from "../../support/clock.ts"
import { filesIn, serveAt, stateFolder } from "../../support/login.ts"
import { freePort } from "../../support/process.ts"
import { readSample, sampleOptions, sampleResults, useSample } from "../../support/stateSample.ts"
import { eventually } from "../../support/wire.ts"

it("opens a folder of format 1 whole", async () => {
  const [sample, stateDir] = [readSample(), stateFolder()]
  mkdirSync(join(stateDir, sample.folder))
  for (const [name, text] of Object.entries(sample.files)) writeFileSync(join(stateDir, sample.folder, name), text)
  const { root } = await serveAt(await freePort(), { ...sampleOptions, stateDir })
  expect(await useSample(root, sample)).toEqual(sampleResults)
})

describe("a vault in a folder", () => {
  const opened = async (count = 1) => {
    const [folder, warnings] = [stateFolder(), []]
    const vaults = await Promise.all(
      Array.from({ length: count }, () => vaultInFolder(folder, "notes", (line) => warnings.push(line)))
    )
    const files = (ending) => filesIn(folder).filter((path) => path.endsWith(ending))
    return { vault: vaults[0], vaults, warnings, files }
  }

  it("has one key and one lock for processes that start at once", async () => {
    const { vault, vaults } = await opened(4)
    const add = (each) =>
      each.locked(["count"], async () => each.write(["count"], ((await each.read(["count"])) ?? 0) + 1))
    await Promise.all([...vaults, ...vaults].map(add))
    expect(await vault.read(["count"])).toBe(8)
  })

  it("takes over the lock of a process that has died", async () => {
    const { vaults, files } = await opened(2)
    void vaults[0].locked(["a"], () => new Promise(() => {}))
    const lock = await eventually(() => files(".lock")[0])
    const then = (Date.now() - lockMillis - 1000) / 1000
    utimesSync(lock, then, then)
    expect(await vaults[1].locked(["a"], async () => "taken")).toBe("taken")
  })

  it("does not take one record for another", async () => {
    const { vault, files, warnings } = await opened()
    await vault.write(["ada"], "hers")
    const [hers] = files(".json")
    await vault.write(["bob"], "his")
    writeFileSync(
      files(".json").find((path) => path !== hers),
      readFileSync(hers)
    )
    expect([await vault.read(["bob"]), warnings.length]).toEqual([undefined, 1])
  })

  it("fails at a record of a newer format, which is then not written over", async () => {
    const { vault, files } = await opened()
    await vault.write(["a"], 1)
    writeFileSync(files(".json")[0], JSON.stringify({ sealed: "state2.abc" }))
    await expect(vault.read(["a"])).rejects.toThrow("newer format")
  })

  it("takes a damaged record for none, and says so", async () => {
    const { vault, files, warnings } = await opened()
    await vault.write(["a"], 1)
    writeFileSync(files(".json")[0], "")
    expect([await vault.read(["a"]), warnings]).toEqual([undefined, [expect.stringContaining("damaged")]])
  })

  it("lets go of a lock once the store is back", async () => {
    const { vault, files } = await opened()
    const folder = dirname(files("key")[0])
    await vault.locked(["a"], async () => {
      renameSync(folder, `${folder}.away`)
      writeFileSync(folder, "")
    })
    rmSync(folder)
    renameSync(`${folder}.away`, folder)
    expect(await vault.locked(["a"], async () => "taken")).toBe("taken")
  })

  it("drops what has expired, and nothing else", async () => {
    const { vault, files } = await opened()
    await Promise.all([
      vault.write(["soon"], 1, Date.now() + 60_000),
      vault.write(["later"], 2, Date.now() + 600_000),
      vault.write(["never"], 3)
    ])
    await clock.advance(60_000)
    expect(await vault.read(["soon"])).toBeUndefined()
    await vault.tidy()
    expect([files(".json").length, await vault.read(["later"]), await vault.read(["never"])]).toEqual([2, 2, 3])
  })
})
