/** Reads Kubernetes objects from a YAML or JSON file. No error quotes the file, which may hold Secrets. */
import { CORE_SCHEMA, Type, YAMLException, loadAll } from 'js-yaml';
import { decode } from 'whatwg-encoding';

const MERGE_KEY = new Type('tag:yaml.org,2002:merge', { kind: 'scalar', resolve: (text) => text === '<<' });
/** As Kubernetes reads YAML: with merge keys, and with times left as text. */
const SCHEMA = CORE_SCHEMA.extend({ implicit: [MERGE_KEY] });

/** Every object of a YAML or JSON file, with Lists unpacked and empty documents left out. */
export function readDocuments(bytes: Uint8Array): unknown[] {
  // A byte order mark overrides UTF-8: PowerShell's `>` writes UTF-16. Concatenated files have a mark each.
  const text = decode(bytes, 'UTF-8').replace(/^\ufeff/gm, '');
  refuseBadCharacters(text);
  return parse(text).flatMap(unpack);
}

/** The parser would accept these characters as part of a name, or report them without their cause. */
function refuseBadCharacters(text: string): void {
  const refuse = (pattern: RegExp, problem: string) => {
    const found = pattern.exec(text);
    if (found) throw new Error(`line ${text.slice(0, found.index).split(/\r\n?|\n/).length} ${problem}`);
  };
  refuse(/\0/, 'has a NUL byte, as in UTF-32, or UTF-16 without a byte order mark: save the file as UTF-8');
  if (text.includes('\u00a0')) {
    refuse(/^[- \t]*\u00a0|^[^#"'\r\n]*:\u00a0/m, 'has a no-break space: replace it with a plain one');
  }
  if (/^\s*[{[/]/.test(text)) refuse(/^[ \t]*\/\//m, 'is a comment, which JSON does not have: remove it');
}

function parse(text: string): unknown[] {
  try {
    // JSON parses far faster than YAML. The split handles concatenated outputs and JSON Lines.
    return text.split(/(?<=\})\s*\n(?=\{)/).map((json) => JSON.parse(json) as unknown);
  } catch {
    return parseYaml(text);
  }
}

function parseYaml(text: string): unknown[] {
  try {
    return loadAll(text, null, { schema: SCHEMA });
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const advice = error.reason.startsWith('duplicated') ? ' (put "---" between documents)' : '';
    // eslint-disable-next-line preserve-caught-error -- the cause carries the whole file
    throw new Error(`line ${error.mark.line + 1} is not valid YAML or JSON: ${error.reason}${advice}`);
  }
}

function unpack(document: unknown): unknown[] {
  if (document === null || document === undefined) return [];
  if (Array.isArray(document)) return document.flatMap(unpack);
  const { apiVersion, kind, items } = Object(document) as Record<string, unknown>;
  if (typeof kind !== 'string' || !kind.endsWith('List') || !(Array.isArray(items) || items === null))
    return [document];
  // In a typed list such as SecretList, the items have no apiVersion or kind of their own.
  const type = kind === 'List' ? undefined : { apiVersion, kind: kind.slice(0, -'List'.length) };
  return ((items ?? []) as unknown[]).flatMap((item) => unpack(type ? { ...type, ...(item as object) } : item));
}
