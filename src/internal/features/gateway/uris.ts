/** Which upstream a URI is read from. A URI may hold a secret, so it is never tried on one that it may not have come from. */
import { Collection, type Entries, type View, type Viewer } from "../../server/catalog/collection.ts"
import { firstMatch, type TemplateEntry } from "../../server/catalog/resources.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import type { Shelf } from "./items.ts"
import { keysFor, type NamedUris } from "./named.ts"
import { emptyView, layered, Layers } from "./view.ts"

/** One mount, as far as its resources go. */
export interface Readable {
  /** Undefined until its upstream has said. */
  readonly hasResources: boolean | undefined
  readonly named: NamedUris
  /** The template for the URIs that are in none of its lists, if it serves resources. */
  readonly lastResort: TemplateEntry | undefined
  /** The entries that it has for a request. */
  shelfFor(viewer: Viewer): Shelf | undefined
  /** What stands in their place while it is withheld. */
  readonly reserved: View
}

const only = (entry: TemplateEntry): Entries<TemplateEntry> => {
  const collection = new Collection<TemplateEntry>()
  collection.put(entry)
  return collection
}

/** With `claims`, the mount serves the URI even if none of its lists has it. */
const viewOf = (mount: Readable, viewer: Viewer, uri: string, claims: boolean): View => {
  const [shelf, { lastResort }] = [mount.shelfFor(viewer), mount]
  if (shelf === undefined) return mount.reserved
  if (shelf.withholds(uri)) return { ...shelf, templates: emptyView.templates }
  return claims && lastResort ? { ...shelf, templates: new Layers(() => [shelf.templates, only(lastResort)]) } : shelf
}

const refusal = ({ lastResort }: Readable): View => {
  if (lastResort === undefined) return emptyView
  const read = (): ReturnType<TemplateEntry["read"]> =>
    invalidParams("Several servers behind this gateway have this URI, and it cannot tell which of them is meant")
  return { ...emptyView, templates: only({ ...lastResort, match: () => ({}), read, changes: undefined }) }
}

/** The entries that may serve `uri` to this request. `own` are those of the server itself. */
export const viewOfUri = (own: View, mounts: ReadonlyArray<Readable>, viewer: Viewer, uri: string): View => {
  const keys = keysFor(viewer.sender, uri)
  const linkedUnder = (key: string): ReadonlyArray<Readable> => mounts.filter(({ named }) => named.get(key) === "link")
  const [giver, another] = keys.map(linkedUnder).find((givers) => givers.length > 0) ?? []
  if (giver !== undefined) {
    // No upstream can take the place of one of the server's own items by naming it.
    const ours = firstMatch(own, uri)
    if (ours !== undefined && own.resources.get(ours.key) === ours) return own
    return ours === undefined && another === undefined ? viewOf(giver, viewer, uri, true) : refusal(giver)
  }

  const claims = (mount: Readable): boolean =>
    keys.some((key) => mount.named.get(key) !== undefined) ||
    mounts.every((other) => other === mount || other.hasResources === false)
  const view = layered([own, ...mounts.map((mount) => viewOf(mount, viewer, uri, claims(mount)))])
  const passedOver = mounts.find((mount) => {
    if (!mount.named.mayHaveForgotten(viewer.sender, uri, keys)) return false
    const [theirs, first] = [firstMatch(viewOf(mount, viewer, uri, true), uri), firstMatch(view, uri)]
    return theirs !== undefined && first !== undefined && theirs !== first && own.resources.get(first.key) !== first
  })
  return passedOver === undefined ? view : refusal(passedOver)
}
