/** Copies of the AST of an Effect Schema. */
import * as AST from "effect/SchemaAST"

export const copy = <A extends object>(node: A, changes: Partial<A>): A =>
  Object.assign(Object.create(Object.getPrototypeOf(node) as object) as A, node, changes)

/**
 * Rebuilds an AST from its leaves up, along the links towards its encoded form. With `typeParameters`, it also enters what a
 * declaration such as `Option` checks its decoded contents against.
 */
export const rewrite = (root: AST.AST, change: (ast: AST.AST) => AST.AST, { typeParameters = false } = {}): AST.AST => {
  const seen = new Map<AST.AST, AST.AST>()
  const withChildren = (ast: AST.AST): AST.AST => {
    switch (ast._tag) {
      case "Objects":
        return copy(ast, {
          propertySignatures: ast.propertySignatures.map(({ name, type }) => new AST.PropertySignature(name, go(type))),
          indexSignatures: ast.indexSignatures.map(({ parameter, type }) => new AST.IndexSignature(parameter, go(type)))
        })
      case "Arrays":
        return copy(ast, { elements: ast.elements.map(go), rest: ast.rest.map(go) })
      case "Union":
        return copy(ast, { types: ast.types.map(go) })
      case "Suspend":
        return new AST.Suspend(() => go(ast.thunk()), ast.annotations, undefined, ast.encoding, ast.context)
      case "Declaration":
        return typeParameters ? copy(ast, { typeParameters: ast.typeParameters.map(go) }) : ast
      default:
        return ast
    }
  }
  const go = (ast: AST.AST): AST.AST => {
    let result = seen.get(ast)
    if (result !== undefined) return result
    const links = ast.encoding?.map(({ to, transformation }) => new AST.Link(go(to), transformation))
    result = withChildren(ast)
    result = change(links === undefined ? result : copy(result, { encoding: links as unknown as AST.Encoding }))
    seen.set(ast, result)
    return result
  }
  return go(root)
}

export const childrenOf = (ast: AST.AST): ReadonlyArray<AST.AST> => {
  switch (ast._tag) {
    case "Objects":
      return [
        ...ast.propertySignatures.map(({ type }) => type),
        ...ast.indexSignatures.flatMap(({ parameter, type }) => [parameter, type])
      ]
    case "Arrays":
      return [...ast.elements, ...ast.rest]
    case "Union":
      return ast.types
    case "Declaration":
      return ast.typeParameters
    case "Suspend":
      return [ast.thunk()]
    default:
      return []
  }
}

/** Whether a schema only checks, with no transformation in any part of it. */
export const onlyChecks = (root: AST.AST): boolean => {
  const parts = new Set([root])
  for (const part of parts) {
    if (part.encoding !== undefined) return false
    for (const child of childrenOf(part)) parts.add(child)
  }
  return true
}
