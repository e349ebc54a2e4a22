/** PostgreSQL as companies set it up, and as it fails. */
import { execFileSync } from "node:child_process"
import { appendFileSync, chmodSync, chownSync, readFileSync, statSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { beforeAll, describe, expect, test } from "vitest"
import * as Tool from "../../../../src/Tool.ts"
import { describePostgres, describeServers, query } from "../../../support/databases.ts"
import { makeFolder } from "../../../support/examples.ts"
import { fromRoot } from "../../../support/process.ts"
import { jobs, nodesOn } from "../../../support/taskNodes.ts"
import { eventually } from "../../../support/wire.ts"
import { confirm, noted, onHttp, onStdio, task, yes } from "./client.ts"

const quick = task("quick", Effect.succeed("done"))
const outcomeAt = (url, options = {}) =>
  onStdio({ items: [quick], ...options }, { url }).then(
    async (client) => (await client.run("quick").finally(client.stop)).status,
    ({ message }) => message
  )

describePostgres("a database", (store) => {
  test("serves two applications in two schemas, even if one of them can see the other's", async () => {
    const url = await store.create()
    await query(url, "CREATE SCHEMA second")
    const serve = (name, path) =>
      onStdio({ name, items: [task("who", Effect.succeed(name))] }, { url: `${url}?options=-csearch_path%3D${path}` })
    const clients = [await serve("first", "public"), await serve("second", "second,public")]
    for (let count = 0; count < 8; count++) {
      const texts = await Promise.all(clients.map(async (client) => client.text(await client.start("who"))))
      expect(texts).toEqual(["first", "second"])
    }
  })

  test("serves a role that may not create tables, once they exist", async () => {
    const url = await store.create()
    await query(url, "CREATE ROLE app LOGIN", "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    const asApp = url.replace("postgres@", "app@")
    expect(await outcomeAt(asApp)).toContain("permission denied for schema public")
    expect(await outcomeAt(url)).toBe("completed")
    await query(
      url,
      "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app",
      "GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO app"
    )
    expect(await outcomeAt(asApp)).toBe("completed")
  })

  test("times leases in the same way in every time zone", async () => {
    const url = await store.create()
    const inZone = (zone) => `${url}?options=-cTimeZone%3D${zone}`
    await onStdio({ items: [quick] }, { url: inZone("Asia/Tokyo") })
    const age = (column, table) =>
      `SELECT MAX(ABS(EXTRACT(EPOCH FROM NOW() - ${column})))::int AS age FROM sluice_node_${table}`
    const ages = () =>
      query(inZone("UTC"), `${age("last_heartbeat", "runners")} UNION ALL ${age("acquired_at", "locks")}`)
    await eventually(async () => (await ages()).every(({ age }) => age !== null))
    for (const { age } of await ages()) expect(age).toBeLessThan(60)
  })

  test("in LATIN1 refuses a call, and fails a task, that has a euro sign, and says why", async () => {
    const url = await store.create("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    const items = [quick, task("result", Effect.succeed("5 €")), task("step", noted([], "5 €"))]
    const client = await onStdio({ items }, { url })
    const replies = [await client.call("quick", { price: "5 €" }), await client.run("result"), await client.run("step")]
    for (const { error } of replies) expect(error.message).toContain("its encoding lacks a character of this text")
    expect((await client.run("quick", { price: "5 £" })).status).toBe("completed")
  })

  test("is reached by the documented bundle, with the driver beside it", async (context) => {
    const folder = makeFolder({})
    const [command] = /^esbuild .*--outfile[^`]*/m.exec(readFileSync(fromRoot("docs/running.md"), "utf8"))
    const env = { ...process.env, PATH: `${fromRoot("node_modules/.bin")}:${process.env.PATH}`, SERVER: jobs }
    execFileSync("sh", ["-c", command.replace("server.mjs", '"$SERVER"')], { cwd: folder, env, stdio: "pipe" })
    symlinkSync(fromRoot("node_modules"), join(folder, "node_modules"))
    const node = await nodesOn(await store.create(), context)(join(folder, "server.bundle.mjs"))
    const id = await node.begin({ key: "a", steps: 2, ms: 0, confirm: true })
    await node.answer(id, true)
    expect((await node.ended(id)).status).toBe("completed")
  })

  test("without TLS serves sslmode=prefer, and not sslmode=require", async () => {
    const url = await store.create()
    expect(await outcomeAt(`${url}?sslmode=prefer`)).toBe("completed")
    expect(await outcomeAt(`${url}?sslmode=require`)).toContain("does not support TLS")
  })

  describe("with a self-signed certificate for localhost, that demands TLS,", () => {
    let url
    const file = (name) => join(store.data, name)
    beforeAll(async () => {
      url = await store.create()
      const { uid, gid } = statSync(store.data)
      for (const name of ["server", "other"]) {
        const files = ["-keyout", file(`${name}.key`), "-out", file(`${name}.crt`)]
        execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost", ...files], {
          stdio: "pipe"
        })
        chownSync(file(`${name}.key`), uid, gid)
        chmodSync(file(`${name}.key`), 0o600)
      }
      appendFileSync(file("postgresql.conf"), "ssl = on\n")
      execFileSync("sed", ["-i", "s/^host /hostssl /", file("pg_hba.conf")])
      chownSync(file("pg_hba.conf"), uid, gid)
      await store.stop()
      await store.start()
    })

    test.each([
      ["127.0.0.1", "", "completed"],
      ["127.0.0.1", "sslmode=require", "completed"],
      ["127.0.0.1", "sslmode=prefer", "completed"],
      ["127.0.0.1", "sslmode=allow", "completed"],
      ["127.0.0.1", "sslmode=disable", "no encryption"],
      ["127.0.0.1", "sslmode=verify-ca&sslrootcert=server.crt", "completed"],
      ["127.0.0.1", "sslmode=verify-full&sslrootcert=server.crt", "does not match"],
      ["localhost", "sslmode=verify-full&sslrootcert=server.crt", "completed"],
      ["localhost", "sslmode=require&sslrootcert=other.crt", "self-signed certificate"],
      ["localhost", "sslmode=verify-full", "self-signed certificate"],
      ["localhost", "sslrootcert=system", "self-signed certificate"],
      ["localhost", "sslmode=verify-full&sslrootcert=missing.crt", "no such file"],
      ["localhost", "sslmode=strict", "Unrecognized sslmode"]
    ])("at %s with %j gives %j", async (host, parameters, outcome) => {
      const withPaths = parameters.replace(/\w+\.crt/, (name) => encodeURIComponent(file(name)))
      expect(await outcomeAt(`${url.replace("127.0.0.1", host)}?${withPaths}`)).toContain(outcome)
    })
  })
})

describeServers("tasks", (store) => {
  test.each(["repeatable read", "serializable"])(
    "are all accepted and finished if the default isolation is %s",
    async (level) => {
      const url = await store.create()
      await query(url, `ALTER DATABASE ${url.split("/").at(-1)} SET default_transaction_isolation = '${level}'`)
      const log = []
      const steps = Effect.forEach([1, 2, 3], (n) => noted(log, `step ${n}`), { concurrency: 3 })
      const both = Effect.all([confirm("a"), confirm("b")], { concurrency: 2 })
      const nodes = await Promise.all(
        [1, 2].map(() => onHttp({ items: [task("run", Effect.andThen(steps, both))] }, { url }))
      )
      const seeThrough = async (_, at) => {
        const [one, two] = nodes.map((node) => node.as(`user ${at}`))
        const { taskId } = await one.run("run")
        const replies = await Promise.all([one.update(taskId, { a: yes }), two.update(taskId, { b: yes })])
        return [...replies.map(({ error }) => error), await two.text(taskId)]
      }
      expect(await Promise.all(Array.from({ length: 24 }, seeThrough))).toEqual(
        Array(24).fill([undefined, undefined, "ok=true"])
      )
    }
  )

  /** A node with eight tasks, each in a step whose promise ignores its signal. */
  const inTheMiddle = async () => {
    const url = await store.create()
    const gate = Latch.makeUnsafe()
    const state = { started: 0, aborted: 0 }
    const execute = (_, call) =>
      call.step("long", async () => {
        state.started++
        call.signal.addEventListener("abort", () => state.aborted++)
        await Effect.runPromise(gate.await)
        return "done"
      })
    const client = await onStdio({ items: [Tool.make("long", { task: true, execute }), quick] }, { url })
    const ids = await Promise.all(Array.from({ length: 8 }, () => client.start("long")))
    await eventually(() => state.started === 8)
    const renewal = async () => JSON.stringify(await query(url, "SELECT MAX(acquired_at) FROM sluice_node_locks"))
    const renewed = async () => {
      const last = await eventually(() => renewal().catch(() => false))
      await eventually(async () => (await renewal()) !== last)
    }
    const finish = async () => {
      gate.openUnsafe()
      for (const id of ids) expect(await client.text(id)).toBe("done")
    }
    return { url, client, state, renewed, finish }
  }

  test("go on with their steps when every connection is closed", async () => {
    const { url, state, renewed, finish } = await inTheMiddle()
    const others = "datname = current_database() AND pid <> pg_backend_pid()"
    await query(url, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE ${others}`)
    for (const _ of [1, 2]) await renewed()
    await finish()
    expect(state).toEqual({ started: 8, aborted: 0 })
  })

  test("go on with their steps when the server restarts, and a renewal falls in the gap", async () => {
    const { state, renewed, finish } = await inTheMiddle()
    await renewed()
    await new Promise((resolve) => setTimeout(resolve, 1600))
    await store.stop()
    await new Promise((resolve) => setTimeout(resolve, 700))
    await store.start()
    for (const _ of [1, 2]) await renewed()
    await finish()
    expect(state).toEqual({ started: 8, aborted: 0 })
  })

  test("never run a step twice at once in one process, after an outage that outlasts the lease", async () => {
    const { client, state, finish } = await inTheMiddle()
    await store.stop()
    await eventually(() => state.aborted === 8).finally(store.start)
    await eventually(async () => (await client.call("quick")).result)
    const others = await Promise.all(Array.from({ length: 16 }, () => client.run("quick")))
    expect([others.at(-1).status, state.started]).toEqual(["completed", 8])
    await finish()
  })

  test("are run though the read of their message was lost", async () => {
    const url = await store.create()
    const client = await onStdio({ items: [quick] }, { url })
    await client.run("quick")
    // A message that is marked as read when it is stored is one that this node never gets.
    await query(url, "ALTER TABLE sluice_cluster_messages ALTER COLUMN last_read SET DEFAULT NOW()")
    expect((await client.run("quick")).status).toBe("completed")
  })
})
