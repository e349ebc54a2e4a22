/** What `Server` uses of Node. `package.json` maps `#node-stdio` to this file where Node's modules exist. */
import { expectStart, noteStart } from "../unstarted.ts"
import { endApplication, Ended, launch } from "./lifetime.ts"
import { claimStderr } from "./records.ts"
import { claimStdout, isHangUp, stdin } from "./stdio.ts"

const parts = { claimStderr, claimStdout, endApplication, Ended, expectStart, isHangUp, launch, noteStart, stdin }

export const nodeStdio: typeof parts | undefined = parts
