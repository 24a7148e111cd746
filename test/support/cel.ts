const compiled = new Map<string, (...values: unknown[]) => boolean>();

/** The CEL of our match conditions is JavaScript, but for two functions and for comparing lists by value. */
export function evaluateCel(expression: string, { request, object, oldObject }: any): boolean {
  if (!compiled.has(expression)) {
    const script = expression.replace(/(\(has\([^:]*: \[\]\)) != /g, 'json$1 != json');
    const names = ['request', 'object', 'oldObject', 'has', 'size', 'json'];
    compiled.set(expression, new Function(...names, `return ${script}`) as any);
  }
  return compiled.get(expression)!(
    request,
    object,
    oldObject,
    Boolean,
    (list: unknown[]) => list.length,
    JSON.stringify,
  );
}
