/** The one door to the file system. No path, and no symbolic link, leads through it to anything outside the folder. */
import * as Path from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { ToolError } from "sluice-mcp/Errors"

/** Tells the model what is wrong with a path. The system's own errors would give away where the folder is. */
export const refusal = (path: string, problem: string): ToolError =>
  new ToolError({ message: `${JSON.stringify(path.slice(0, 256))} ${problem}` })

/** A regular file, open until the scope closes. */
export interface OpenFile {
  readonly path: string
  readonly size: number
  readonly read: (offset: number, length: number) => Effect.Effect<Uint8Array, ToolError>
}

const make = Effect.fnUntraced(function* (directory: string) {
  const fs = yield* FileSystem
  const root = yield* fs.realPath(directory)

  const isInside = (absolute: string): boolean => {
    const relative = Path.relative(root, absolute)
    return relative.split(Path.sep, 1)[0] !== ".." && !Path.isAbsolute(relative)
  }

  /** One refusal serves for both cases, or a link could be used to find out what exists outside. */
  const locate = (path: string) =>
    Effect.succeed(Path.resolve(root, path)).pipe(
      Effect.filterOrFail(isInside),
      Effect.flatMap(fs.realPath),
      Effect.filterOrFail(isInside),
      Effect.flatMap((real) => Effect.map(fs.stat(real), ({ type }) => ({ real, type }))),
      Effect.mapError(() => refusal(path, "does not exist, or is outside the workspace"))
    )

  const open = Effect.fnUntraced(function* (path: string) {
    const { real, type } = yield* locate(path)
    // Opening a pipe or a device could block for good.
    if (type !== "File") return yield* refusal(path, type === "Directory" ? "is a folder" : "is not a regular file")
    const orRefuse = Effect.mapError(() => refusal(path, "cannot be read"))
    const file = yield* orRefuse(fs.open(real, { noFollow: true }))
    const { size } = yield* orRefuse(file.stat)
    const read: OpenFile["read"] = (offset, length) =>
      orRefuse(
        Effect.map(
          file.readAlloc(length, { position: BigInt(offset) }),
          Option.getOrElse(() => new Uint8Array())
        )
      )
    return { path, size: Number(size), read } satisfies OpenFile
  })

  /** The files and folders in a folder, by name. A link counts only if it leads to a file, so no walk can go in circles. */
  const entries = Effect.fnUntraced(
    function* (path: string) {
      const found = yield* fs.readDirectoryEntries((yield* locate(path)).real)
      const kept = yield* Effect.filter(found, ({ name, type }) =>
        type === "SymbolicLink"
          ? Effect.isSuccess(Effect.filterOrFail(locate(Path.join(path, name)), (target) => target.type === "File"))
          : Effect.succeed(type === "File" || (type === "Directory" && name !== ".git"))
      )
      return kept
        .map(({ name, type }) => ({ name, isFolder: type === "Directory" }))
        .sort((a, b) => (a.name < b.name ? -1 : 1))
    },
    Effect.orElseSucceed(() => [])
  )

  /** Only the folders on the way to `from` are read again, so a late page costs no more than the first. */
  const descend = (folder: string, [first = "", ...rest]: ReadonlyArray<string>): Stream.Stream<string> =>
    Stream.fromArrayEffect(entries(folder)).pipe(
      Stream.filter(({ name }) => name >= first),
      Stream.flatMap(({ name, isFolder }) => {
        const path = Path.posix.join(folder, name)
        return isFolder ? descend(path, name === first ? rest : []) : Stream.succeed(path)
      })
    )

  /** The files at or under `path`, always in the same order, and beginning with the file `from` if that is given. */
  const walk = (path: string, from = ""): Stream.Stream<string, ToolError> =>
    Stream.unwrap(
      Effect.map(locate(path), ({ real, type }) => {
        const names = Path.relative(root, real).split(Path.sep).filter(Boolean)
        const start = names.join("/")
        if (type === "Directory") return descend(start, from.split("/").slice(names.length))
        return type === "File" ? Stream.succeed(start) : Stream.fail(refusal(path, "is not a regular file"))
      })
    )

  return { open, entries, walk }
})

export class Folder extends Context.Service<Folder, Effect.Success<ReturnType<typeof make>>>()("workspace/Folder") {
  static readonly make = make
}
