/** `Accept` and `Content-Type`, read as leniently as hosts write them. */

export interface Accepts {
  readonly json: boolean
  readonly events: boolean
}

const both: Accepts = { json: true, events: true }

export const acceptsOf = (accept: string | undefined): Accepts => {
  if (accept === undefined || accept === "application/json, text/event-stream" || accept.trim() === "") return both
  const ranges = new Map(
    accept.split(",").map((range) => {
      const [type = "", ...parameters] = range.split(";").map((part) => part.trim().toLowerCase())
      return [type, !parameters.some((parameter) => /^q=0(?:\.0*)?$/.test(parameter))]
    })
  )
  // The most specific range decides.
  const takes = (type: string, subtype: string): boolean =>
    ranges.get(`${type}/${subtype}`) ?? ranges.get(`${type}/*`) ?? ranges.get("*/*") ?? false
  return { json: takes("application", "json"), events: takes("text", "event-stream") }
}

export const isJson = (contentType: string | undefined): boolean =>
  contentType !== undefined && /^\s*application\/(?:[\w.-]+\+)?json\s*(?:[;,]|$)/i.test(contentType)
