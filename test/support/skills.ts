/** Folders of skills, and a client that treats them as a host must. */
import { createHash } from "node:crypto"
import { join } from "node:path"
import { expect } from "vitest"
import { makeFolder } from "./folder.ts"
import { open } from "./peer.ts"

export const skillText = (name: string, more = "", body = "Do it.\n") =>
  `---\nname: ${name}\ndescription: About ${name}\n${more}---\n${body}`

/** `files` go into `root`. `outside` saves one beside it. */
export const skillFolder = (files = {}) => {
  const { cwd, save } = makeFolder()
  const folder = { root: join(cwd, "skills"), save: (name, content) => save(`skills/${name}`, content), outside: save }
  for (const [name, content] of Object.entries(files)) folder.save(name, content)
  return { ...folder, at: (name: string) => join(folder.root, name) }
}

export const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`
export const bytesOf = ({ text, blob }) => (text === undefined ? Buffer.from(blob, "base64") : Buffer.from(text))

export const host = async (items, options = {}, revision = "2026-07-28") => {
  const peer = await open(revision, { items, ...options })
  const pages = async (method, params = {}) => {
    const all = [(await peer.request(method, params)).result]
    while (all.at(-1).nextCursor)
      all.push((await peer.request(method, { ...params, cursor: all.at(-1).nextCursor })).result)
    return all
  }
  const skills = async () => (await pages("skills/list")).flatMap((page) => page.skills)
  const read = (uri) => peer.request("resources/read", { uri })
  return {
    ...peer,
    pages,
    skills,
    read,
    uris: async () => (await skills()).map(({ uri }) => uri),
    get: (uri) => peer.request("skills/get", { uri }),
    directory: (uri) => peer.request("resources/directory/read", { uri }),
    /** Reads every file of every skill, checks it against its entry, and gives the bytes by URI. */
    load: async () => {
      const loaded = {}
      for (const { uri, digest, size } of (await skills()).flatMap(({ resources }) => resources)) {
        const bytes = (loaded[uri] = bytesOf((await read(uri)).result.contents[0]))
        expect({ uri, digest: digestOf(bytes), size: bytes.length }).toEqual({ uri, digest, size })
      }
      return loaded
    }
  }
}
