/** `Http.toWebHandler` on each real runtime, with the official clients. */
import { afterAll, afterEach, beforeAll, describe, expect, it } from "vitest"
import { connectClient, httpClients } from "./support/clients.ts"
import { bundleWorker, runtimes, startRuntime } from "./support/runtimes.ts"

const range = (length) => Array.from({ length }, (_, index) => index)
const textOf = async (result) => (await result).content[0].text
const kinds = httpClients.filter(({ sdk, stateless }) => sdk === 1 || stateless)
const stateless = kinds.find((kind) => kind.stateless)
const soon = { timeout: 30_000 }

it("leaves our code for Node out of a bundle for workerd, even if the bundler also asks for `node`", async () => {
  const options = { conditions: ["workerd", "node"], external: ["cloudflare:*"] }
  const { metafile } = await bundleWorker({ write: false, metafile: true, ...options })
  expect(Object.keys(metafile.inputs).filter((path) => /internal\/node\/|platform-node/.test(path))).toEqual([])
})

for (const runtime of runtimes) {
  describe.skipIf(runtime.missing)(runtime.name, () => {
    let server
    beforeAll(async () => void (server = await startRuntime(runtime)))
    afterAll(() => server?.stop())
    afterEach(() => {
      const { output } = server
      server.output = ""
      expect(output).not.toMatch(/uncaught|hung|different request|ERROR/i)
    })

    const connect = async (kind, options = {}) => {
      const { client, call } = await connectClient(kind, { root: server.root, ...options })
      return { client, call: (name, input?, more?) => call(name, input, { ...soon, ...more }) }
    }

    it("serves first requests that arrive together", async () => {
      const statuses = range(8).map(async () => (await fetch(`${server.root}/health`)).status)
      expect(await Promise.all(statuses)).toEqual(range(8).map(() => 200))
    })

    it.each([
      ["effect", "b: Expected number"],
      ["zod", "b: Invalid input: expected number"],
      ["raw", "b: must be number"]
    ])("checks and repairs 100 calls against a schema of the kind %s", async (kind, expected) => {
      const { call } = await connect(stateless)
      for (const a of range(100)) {
        const b = [1, "1", "one"][a % 3]
        const text = await textOf(call(`add_${kind}`, { a, b }))
        expect(text).toBe(b === "one" ? `Invalid arguments for add_${kind}: ${expected}` : String(a + 1))
      }
    })

    it("goes on logging refusals after the request that began a fold is over", async () => {
      const { call } = await connect(stateless)
      await Promise.allSettled(range(3).map(() => call("large")))
      await expect.poll(() => server.output.match(/Refused/g).length, soon).toBeGreaterThan(1)
    })

    describe.each(kinds)("$name", (kind) => {
      const stats = async () => JSON.parse(await textOf((await connect(stateless)).call("stats")))

      it("runs concurrent calls, of which most wait for a slot", async () => {
        const { call } = await connect(kind)
        const texts = await Promise.all(range(40).map((n) => textOf(call("nap", { millis: 10 + (n % 7) }))))
        expect(texts).toEqual(range(40).map(() => "none"))
      })

      it("starts a call that has waited in its own async context", async () => {
        const tenants = ["a", "b", "c"]
        const callers = await Promise.all(tenants.map((name) => connect(kind, { headers: { "x-tenant": name } })))
        const texts = await Promise.all(callers.map(({ call }) => textOf(call("nap_alone", { millis: 50 }))))
        expect(texts).toEqual(runtime.hasAsyncContext ? tenants : ["none", "none", "none"])
      })

      it("streams progress", async () => {
        const { call } = await connect(kind)
        const heard = []
        const counted = textOf(call("count", {}, { onprogress: ({ progress }) => heard.push(progress) }))
        await expect.poll(() => heard, soon).toEqual([1, 2, 3])
        await call("stop_counting")
        expect(await counted).toBe("counted")
      })

      // In 2026-07-28 the first answer comes back in sealed state.
      it("asks twice, and goes on afterwards", async () => {
        const answers = { "elicitation/create": () => ({ action: "accept", content: { first: "A", last: "B" } }) }
        const { call } = await connect(kind, { capabilities: { elicitation: { form: {} } }, answers })
        expect(await textOf(call("greet"))).toBe("A B")
      })

      it("frees the slot of a call that is cancelled", async () => {
        const { call } = await connect(kind)
        const abort = new AbortController()
        // workerd learns that a connection was closed only by writing to it.
        const options = { signal: abort.signal, onprogress: () => {} }
        const cancelled = call("nap_alone", { millis: 60_000 }, options).catch(() => "cancelled")
        await expect.poll(stats, soon).toMatchObject({ running: 1 })
        const next = textOf(call("nap_alone", { millis: 10 }))
        await expect.poll(stats, soon).toMatchObject({ waiting: 1 })
        abort.abort()
        expect([await cancelled, await next]).toEqual(["cancelled", "none"])
        await expect.poll(stats, soon).toMatchObject({ running: 0, waiting: 0 })
      })

      it("frees the slot of a call whose client has gone", async () => {
        const { client, call } = await connect(kind)
        const { naps } = await stats()
        const lost = call("nap_alone", { millis: 1000 }).catch(() => {})
        await expect.poll(stats, soon).toMatchObject({ naps: naps + 1 })
        await client.close()
        await lost
        expect(await textOf((await connect(kind)).call("nap_alone", { millis: 1 }))).toBe("none")
      })

      it("tells a listener of each change that another request makes", async () => {
        let heard = 0
        const notifications = { "notifications/tools/list_changed": () => (heard += 1) }
        const { client } = await connect(kind, { notifications })
        if (kind.stateless) await client.listen({ toolsListChanged: true })
        const { call } = await connect(stateless)
        const grow = async () => (await call("grow", { name: crypto.randomUUID() }), heard)
        await expect.poll(grow, { ...soon, interval: 100 }).toBeGreaterThanOrEqual(3)
        await client.close()
        await expect.poll(() => grow().then(stats), soon).toMatchObject({ listening: 0 })
      })
    })
  })
}
