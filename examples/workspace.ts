/** Read-only access to the folder that it is started in. Every result is paged, so any file or tree fits the limits. */
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as Layer from "effect/Layer"
import * as Cli from "sluice-mcp/Cli"
import { Folder } from "./workspace/folder.ts"
import { listFiles } from "./workspace/list.ts"
import { readFile } from "./workspace/read.ts"
import { files } from "./workspace/resources.ts"
import { search } from "./workspace/search.ts"

Cli.run(
  {
    name: "workspace",
    version: "1.0.0",
    instructions: "Paths are relative to the workspace. When a result has nextCursor, pass it as cursor to go on.",
    items: [listFiles, search, readFile, files]
  },
  Layer.provide(Layer.effect(Folder, Folder.make(process.cwd())), NodeFileSystem.layer)
)
