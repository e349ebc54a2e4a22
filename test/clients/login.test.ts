/** The official clients sign in, refresh, step up a scope, and stay signed in. */
import { describe, expect, it } from "vitest"
import { httpClients } from "../support/clients.ts"
import { clock } from "../support/clock.ts"
import { officialHost } from "../support/hosts.ts"
import { withLogin } from "../support/login.ts"

const login = { scopes: ["read"], allow: (_, caller) => caller && { caller, scopes: ["read", "write"] } }

describe.each(["openid", "github"])("through a provider of the kind %s", (kind) => {
  it.each(httpClients)("$name signs in, and stays so through a refresh and a restart", async (client) => {
    const { root, restart } = await withLogin({ kind, ...login })
    const [ada, bob] = await Promise.all(["ada", "bob"].map((name) => officialHost(client, root, { name })))
    expect(await Promise.all([ada.call("whoami"), bob.call("whoami")])).toEqual(["ada@example.com", "bob@example.com"])
    const first = ada.stored.tokens
    await restart()
    await ada.reconnect()
    expect([await ada.call("whoami"), ada.stored.tokens]).toEqual(["ada@example.com", first])
    await clock.advance(60 * 60_000)
    await ada.reconnect()
    expect([await ada.call("whoami"), ada.visits]).toEqual(["ada@example.com", 1])
    expect(ada.stored.tokens.refresh_token).not.toBe(first.refresh_token)
  })

  it.each(httpClients.filter(({ transport }) => transport === "http"))("$name steps up a scope", async (client) => {
    const ada = await officialHost(client, (await withLogin({ kind, ...login })).root)
    expect(ada.stored.tokens.scope).toBe("read")
    expect([await ada.call("write"), ada.stored.tokens.scope, ada.visits]).toEqual(["written", "read write", 2])
  })
})
