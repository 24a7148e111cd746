/** Expects a one-line error with the construct's path, the bad value and the fix, in that order. */
export function expectRefusal(build: () => unknown, path: string, value: string, fix: string) {
  const literal = (text: string) => text.replace(/[^\w ]/g, '\\$&');
  expect(build).toThrow(new RegExp(`^${path}: .*${literal(value)}.*${literal(fix)}.*$`));
}
