/** Reads Kubernetes objects from a YAML or JSON file. No error quotes the file, which may hold Secrets. */
import { YAMLException } from 'js-yaml';
import { DepthError } from './limits';
import { textOf } from './text';
import { type AliasBudget, loadYaml } from './yaml';

export class LineError extends Error {
  constructor(
    /** From 1. */
    readonly line: number,
    readonly problem: string,
  ) {
    super(`line ${line} ${problem}`);
  }
}

export const countLineBreaks = (text: string): number => text.match(/\r\n?|\n/g)?.length ?? 0;

/** Every object of a YAML or JSON file, with Lists unpacked and empty documents left out. */
export function readDocuments(bytes: Uint8Array): unknown[] {
  return parseDocuments(textOf(bytes)).flatMap(unpack);
}

export function parseDocuments(marked: string, aliases?: AliasBudget): unknown[] {
  // Concatenated files have a byte order mark each.
  const text = marked.replace(/^\ufeff/gm, '');
  refuseBadCharacters(text);
  // JSON is YAML, but for the separators that concatenated outputs and JSON Lines lack.
  return parseYaml(text.replace(/^(?=\{)(?<=\}\s+)/gm, '--- '), aliases);
}

/** The parser would accept these characters as part of a name, or report them without their cause. */
function refuseBadCharacters(text: string): void {
  const refuse = (pattern: RegExp, problem: string) => {
    const found = pattern.exec(text);
    if (found) throw new LineError(countLineBreaks(text.slice(0, found.index)) + 1, problem);
  };
  refuse(/\0/, 'has a NUL byte, as in UTF-32, or UTF-16 without a byte order mark: save the file as UTF-8');
  if (text.includes('\u00a0')) {
    refuse(/^[- \t]*\u00a0|^[^#"'\r\n\u2028\u2029]*:\u00a0/m, 'has a no-break space: replace it with a plain one');
  }
  refuse(/^```/m, 'is a Markdown fence: remove it');
  if (/^\s*[{[/]/.test(text)) refuse(/^[ \t]*\/\//m, 'is a comment, which JSON does not have: remove it');
}

function parseYaml(text: string, aliases: AliasBudget | undefined): unknown[] {
  try {
    return loadYaml(text, aliases);
  } catch (error) {
    if (error instanceof DepthError && error.line) throw new LineError(error.line, `is too deep: ${error.message}`);
    if (!(error instanceof YAMLException)) throw error;
    // A password that starts with "*" or "!" reads as an alias or a tag, which the parser quotes.
    const reason = error.reason.replace(/(?<=alias|tag|handle) (?:"|!<).*|(?<=characters|malformed): .*/s, '');
    const advice = reason.startsWith('duplicated') ? ' (put "---" between documents)' : '';
    throw new LineError(error.mark.line + 1, `is not valid YAML or JSON: ${reason}${advice}`);
  }
}

/** The objects in a document: the items of a List, or else itself. */
export function unpack(document: unknown): unknown[] {
  if (document === null || document === undefined) return [];
  if (Array.isArray(document)) return document.flatMap(unpack);
  const { apiVersion, kind, items } = Object(document) as Record<string, unknown>;
  if (typeof kind !== 'string' || !kind.endsWith('List') || !(Array.isArray(items) || items === null))
    return [document];
  // In a typed list such as SecretList, the items have no apiVersion or kind of their own.
  const type = kind === 'List' ? undefined : { apiVersion, kind: kind.slice(0, -'List'.length) };
  return ((items ?? []) as unknown[]).flatMap((item) =>
    unpack(type && typeof item !== 'string' ? { ...type, ...(item as object) } : item),
  );
}
