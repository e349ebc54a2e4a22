/** The items of a config file. One whose entry has not changed since the last version is the very same item. */
import * as Effect from "effect/Effect"
import { objectOrEmpty } from "../../base/json.ts"
import { messageOf } from "../../base/mistake.ts"
import { digest } from "../../base/platform.ts"
import { sourceOf } from "../../features/openapi/source.ts"
import type { Source } from "../../server/catalog/source.ts"
import { type Loaded, loadDocument } from "../document.ts"
import { type ForAll, mounter, withoutUndefined } from "../mounting.ts"
import type { Files } from "../reload.ts"
import { isHttpUrl } from "../target.ts"
import { referencesIn } from "./accounts.ts"
import type { Field } from "./document.ts"
import type { Config } from "./read.ts"
import type { Api } from "./upstreams.ts"

/** By all that each was made from, in the order of the file. */
export type Items = ReadonlyMap<string, Source>

/** A source that has the name of its entry, and says where in the file its mistakes are. */
const placed = (source: Source, field: Field): Source => ({
  ...source,
  name: field.key,
  open: (place) => Effect.mapError(source.open(place), (error) => field.blamed(error))
})

/** An entry as it is written, with the accounts that it names. */
const writtenAs = (field: Field): ReadonlyArray<unknown> => {
  const { root } = field.document
  const names = [...referencesIn(JSON.stringify(field.value)), objectOrEmpty(field.value).account]
  return [
    field.key,
    field.value,
    names.map((name) => objectOrEmpty(objectOrEmpty(root.value).accounts)[name as string])
  ]
}

const load = ({ field, location, options: { baseUrl, headers, account } }: Api): Promise<Loaded> =>
  loadDocument(location, baseUrl, account ? () => ({}) : headers).catch((error: unknown) => {
    throw new Error(field.get("document").says(`cannot be used: ${messageOf(error)}`))
  })

export type ItemMaker = (config: Config, before?: Items) => Promise<Items>

/** The documents on disk are noted among `files`. */
export const itemMaker = (forAll: ForAll, files?: Files): ItemMaker => {
  const mount = mounter(forAll)
  const { timeout, limits } = forAll.options

  const apiItem = async (api: Api, before: Items): Promise<readonly [string, Source]> => {
    const { field, location, options, keys } = api
    if ((forAll.include ?? forAll.exclude) !== undefined)
      throw new Error(field.says("cannot go with --include or --exclude; give include and exclude in the file"))
    // A document at a URL is fetched again only if its entry changes, so that a reload does not depend on the network.
    if (!isHttpUrl(location)) files?.note(location)
    const onDisk = isHttpUrl(location) ? undefined : await load(api)
    const key = JSON.stringify([writtenAs(field), options.prefix, onDisk && digest(onDisk.text)])
    if (before.has(key)) return [key, before.get(key)!]
    const { text, url, folder } = onDisk ?? (await load(api))
    const all = {
      timeout,
      limits,
      ...withoutUndefined(options),
      prefix: (forAll.prefix ?? "") + (options.prefix ?? "")
    }
    return [key, placed(sourceOf(text, all, { documentUrl: url, folder, keys, excludeField: "exclude" }), field)]
  }

  return async ({ upstreams, apis, absent, own }, before = new Map()) => {
    const names = [...upstreams.map(({ name }) => name), ...absent]
    const mounts = upstreams.map((upstream) => {
      const { field, address, prefix, include, exclude } = upstream
      // A host changes other fields as it runs, such as the tools that it has been told not to ask about.
      const key = JSON.stringify([own ? writtenAs(field!) : field!.key, address, prefix, include, exclude])
      return [key, before.get(key) ?? placed(mount(upstream, names), field!)] as const
    })
    return new Map([...mounts, ...(await Promise.all(apis.map((api) => apiItem(api, before))))])
  }
}
