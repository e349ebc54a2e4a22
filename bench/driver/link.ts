/** A pipe or a socket to a server. */
export interface Link<Reply> {
  readonly send: (data: string | Buffer) => void
  /** Replaces the listeners. Replies come in batches, one for each read. */
  readonly listen: (onReplies: (replies: ReadonlyArray<Reply>) => void, onError: (error: Error) => void) => void
}

/** A link, and the two functions through which its transport feeds it. */
export const makeLink = <Reply>(send: (data: string | Buffer) => void) => {
  let onReplies: (replies: ReadonlyArray<Reply>) => void = () => {}
  let onError: (error: Error) => void = () => {}
  let failure: Error | undefined
  const fail = (error: Error) => onError((failure ??= error))
  const deliver = (replies: ReadonlyArray<Reply>) => {
    try {
      if (replies.length > 0) onReplies(replies)
    } catch (error) {
      fail(error as Error)
    }
  }
  const listen: Link<Reply>["listen"] = (replies, error) => {
    onReplies = replies
    onError = error
    if (failure) error(failure)
  }
  return { link: { send, listen }, deliver, fail }
}

/** Fails if `promise` takes longer than `seconds`, so that a stuck server cannot hang the run. */
export const within = <A>(seconds: number, what: string, promise: Promise<A>) =>
  new Promise<A>((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no ${what} in ${seconds} s`)), seconds * 1000)
    promise.finally(() => clearTimeout(timer)).then(resolve, reject)
  })

export const nextReply = <Reply>(link: Link<Reply>) =>
  new Promise<Reply>((resolve, reject) => link.listen((replies) => resolve(replies[0] as Reply), reject))

/** Sends one request and awaits its reply. */
export const exchange = <Reply>(link: Link<Reply>, request: string) => {
  const reply = nextReply(link)
  link.send(request)
  return within(20, "reply", reply)
}
