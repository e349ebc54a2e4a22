/** A layer only describes a server. A program that never starts it would end at once, and in silence. */

let state: "unwatched" | "watched" | "started" = "unwatched"

/** Gives a hint if the process runs out of work before any server has been made. */
export const expectStart = (runner: string): void => {
  if (state !== "unwatched") return
  state = "watched"
  process.once("beforeExit", () => {
    if (state === "started") return
    const mend = `${runner}(options).pipe(Server.launch, NodeRuntime.runMain)`
    process.stderr.write(`sluice-mcp: the server was never started, since ${runner} only describes it. Write ${mend}\n`)
  })
}

export const noteStart = (): void => void (state = "started")
