/** Stands in for the code that needs Node's modules, on a runtime that lacks them. */

export const nodeHttp: undefined = undefined
export const nodeStdio: undefined = undefined
export const upgradeSwagger: undefined = undefined
