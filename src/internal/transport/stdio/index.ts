/** What `Server` uses of Node. `package.json` maps `#node-stdio` to this file where Node's modules exist. */
import type { Spawn } from "../../client/target.ts"
import type { Files } from "../../features/skills/files.ts"
import { endApplication, Ended, launch } from "./lifetime.ts"
import { claimStdout, isHangUp, stdin } from "./stdio.ts"
import { expectStart, noteStart } from "../unstarted.ts"

/** Only a gateway starts programs, so no other server loads the code for that. */
const loadSpawn = async (): Promise<Spawn> => (await import("../../client/child/child.ts")).spawn

/** Only skills read files. */
const loadFiles = async (): Promise<Files> => (await import("../../features/skills/nodeFiles.ts")).files

const parts = {
  loadFiles,
  loadSpawn,
  claimStdout,
  endApplication,
  Ended,
  expectStart,
  isHangUp,
  launch,
  noteStart,
  stdin
}

export const nodeStdio: typeof parts | undefined = parts
