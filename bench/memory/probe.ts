/** Preloaded into a server, so that it works on the command too. It keeps saying how many bytes are live. */
const timer = setTimeout(() => {
  globalThis.gc!()
  const { heapUsed, external } = process.memoryUsage()
  process.stderr.write(`\nlive ${heapUsed + external}\n`, () => timer.refresh())
}, 250).unref()
