/** A server with API keys whose tools use accounts, and its users. */
import * as Auth from "../../src/Auth.ts"
import { linkIn, serveAt, User } from "./login.ts"
import { freePort } from "./process.ts"

export const keyOf = (name: string) => `the-api-key-of-${name}`

export const keysAuth = (names = ["ada", "bob"]) =>
  Auth.apiKeys({ keys: Object.fromEntries(names.map((caller) => [keyOf(caller), { caller }])) })

export const withKeys = async (items, options = {}, services?) =>
  serveAt(await freePort(), { items, auth: keysAuth(), ...options }, services)

/** Opens the link in a text, shows the user's key, and connects. `secret` is what they paste, if they are asked to. */
export const connectAs = (name: string, text: string, secret = `secret-of-${name}`) =>
  new User(name).goThrough(linkIn(text), { key: keyOf(name), secret })

export const disconnect = async (root, name, account, user = new User(name)) =>
  user.press(
    await user.press(await user.open(`${root}/mcp/accounts`), "Continue", { key: keyOf(name) }),
    `Disconnect ${account}`
  )
