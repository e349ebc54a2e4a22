/** The greedy caller's process. It writes a line once its flood is up, and for each line it reads, its tally since. */
import { floods, type Scene, tally } from "./floods.ts"

const [id, scene = ""] = process.argv.slice(2)
const report = () => {
  console.log(tally.served)
  tally.served = 0
}

process.stdin.on("data", report).on("end", () => process.exit())
await floods.find((flood) => flood.id === id)?.raise(JSON.parse(scene) as Scene)
report()
