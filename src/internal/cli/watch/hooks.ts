/**
 * Node's module hooks, which run on a thread of their own. Node loads a URL once, so each version of a module has its
 * number in its URL, and passes that on to the files that it imports. Packages are loaded once.
 */
import type { InitializeHook, ResolveHook } from "node:module"
import type { MessagePort } from "node:worker_threads"
import { type Imported, isOwnFile, stampOf, versionParameter } from "./files.ts"

interface Settings {
  readonly port: MessagePort
  readonly library: string
}

let settings: Settings

export const initialize: InitializeHook<Settings> = (given) => void (settings = given)

const versionIn = (url: string | undefined): string | null =>
  url?.startsWith("file:") ? new URL(url).searchParams.get(versionParameter) : null

/** The stamp is taken before Node reads the file, so that no save can fall between the two unnoticed. */
const note = (url: URL): void => {
  const file = new URL(url.pathname, url).href
  settings.port.postMessage([file, stampOf(file)] satisfies Imported)
}

export const resolve: ResolveHook = async (specifier, context, next) => {
  const version = versionIn(specifier) ?? versionIn(context.parentURL)
  if (version === null) return next(specifier, context)
  // A file that is still missing is watched too.
  if (specifier.startsWith(".")) note(new URL(specifier, context.parentURL))
  const resolved = await next(specifier, context)
  if (!isOwnFile(resolved.url, settings.library) && versionIn(specifier) === null) return resolved
  const url = new URL(resolved.url)
  note(url)
  url.searchParams.set(versionParameter, version)
  return { ...resolved, url: url.href }
}
