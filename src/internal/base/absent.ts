/** Stands in for what `node/` offers, on a runtime that lacks Node's modules. */

export const nodeHttp: undefined = undefined
export const nodeStdio: undefined = undefined
