/** `sluice-mcp logout`. */
import { nodeState } from "#node-state"
import { messageOf } from "../base/mistake.ts"
import { localOwner } from "../oauth/accounts.ts"
import { fail, type FlagTable, helpFlag, helpOn, orUsage, parse, print } from "./flags.ts"
import { commandSpace } from "./identity.ts"
import { localAccounts } from "./signIn.ts"
import { isHttpUrl, urlOf } from "./target.ts"

const table = {
  url: { type: "string", help: ["--url URL", "a server that the command has signed in to"] },
  ...helpFlag
} as const satisfies FlagTable

const help = (name: string): string => `Usage: ${name} --url URL
       ${name} NAME

Forgets the tokens that the command keeps for a server, and tells their issuer.
With the name of a server on stdio, disconnects the accounts that you have connected to it.

${helpOn("Options", table)}`

const nothing = "Nothing was stored."

const logOut = async (url: string | undefined, server: string | undefined): Promise<string> => {
  if (!(await nodeState!.hasFolder(server ?? commandSpace))) return nothing
  const accounts = await localAccounts(server)
  const ended: Array<string> = []
  for (const { definition } of await accounts.all(localOwner)) {
    const isMeant = url === undefined || (definition.kind === "mcp" && definition.url === new URL(url).href)
    if (isMeant && (await accounts.disconnect(localOwner, definition))) ended.push(definition.label)
  }
  return ended.length === 0 ? nothing : `Signed out of ${ended.join(", ")}.`
}

export const main = (name: string, args: ReadonlyArray<string>): void =>
  orUsage(name, () => {
    const { values, words } = parse(args, table)
    if (values.help) return print(help(name))
    const url = values.url && urlOf("--url", values.url)
    if (words.length !== (url ? 0 : 1) || (url && !isHttpUrl(url))) throw new Error("Give either --url URL or a name")
    logOut(url || undefined, words[0]).then(print, (error: unknown) => fail(name, messageOf(error), 1))
  })
