declare module "swagger2openapi" {
  const converter: {
    convertObj(document: object, options: object): Promise<{ readonly openapi: Record<string, unknown> }>
  }
  export default converter
}
