/** A measurement, or why there is none. One broken server does not cost the others their figures. */
export type Outcome<A> = A | Error

/** Runs a step. A failure is printed, makes the exit code 1, and comes back as a value. */
export const attempt = async <A>(label: string, step: () => Promise<A>): Promise<Outcome<A>> => {
  try {
    return await step()
  } catch (cause) {
    const error = cause instanceof Error ? cause : new Error(String(cause))
    console.error(`${label} failed: ${error.message}`)
    process.exitCode = 1
    return error
  }
}

/**
 * Measures every entrant once in each round, and starts each round with the next one, so that a slow spell of the
 * machine falls on all of them alike. An entrant that fails drops out.
 */
export const interleave = async <Entrant extends { readonly label: string }, A>(
  entrants: ReadonlyArray<Entrant>,
  rounds: number,
  measure: (entrant: Entrant) => Promise<A>
) => {
  const results = new Map<Entrant, Outcome<Array<A>>>(entrants.map((entrant) => [entrant, []]))
  for (let round = 0; round < rounds; round++) {
    const first = round % entrants.length
    for (const entrant of [...entrants.slice(first), ...entrants.slice(0, first)]) {
      const samples = results.get(entrant) ?? []
      if (samples instanceof Error) continue
      const sample = await attempt(entrant.label, () => measure(entrant))
      results.set(entrant, sample instanceof Error ? sample : [...samples, sample])
    }
  }
  return results
}
