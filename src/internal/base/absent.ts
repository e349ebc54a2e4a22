/** Stands in for the code that needs Node's modules, on a runtime that lacks them. */

export const files: undefined = undefined
export const spawn: undefined = undefined
export const nodeAdmin: undefined = undefined
export const nodeHttp: undefined = undefined
export const nodeStdio: undefined = undefined
export const nodeLogin: undefined = undefined
export const nodeLoopback: undefined = undefined
export const nodeState: undefined = undefined
