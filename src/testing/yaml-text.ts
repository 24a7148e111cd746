/** Applies a change of manifests to their YAML text in place. Printing them again would reformat every other line. */
import { type ParsedNode, type Range, isMap, isScalar, isSeq, parseAllDocuments } from 'yaml';
import { isRecord } from './bundles';

interface Edit {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

/**
 * `change` returns, for each manifest, a list with its replacement or an empty list to remove it. It may replace
 * strings, rename a map's only key, and shorten lists. It gets undefined for a document that is JSON or is not valid.
 */
export function editManifests(yaml: string, change: (manifests: unknown[]) => unknown[][]): string {
  // The failsafe schema reads every scalar as a string, so that one is unchanged exactly if it compares equal.
  const documents = [...parseAllDocuments(yaml, { schema: 'failsafe', logLevel: 'silent' })];
  const changed = change(
    documents.map((document): unknown =>
      isMap(document.contents) && !document.contents.flow && document.errors.length === 0
        ? document.toJS({ maxAliasCount: -1 })
        : undefined,
    ),
  );
  const edits = documents.flatMap((document, index) => {
    const replacement = changed[index] ?? [];
    return replacement.length > 0 ? editsOf(document.contents, replacement[0]) : [removal(documents, index)];
  });
  return edits.reduceRight((text, edit) => text.slice(0, edit.start) + edit.text + text.slice(edit.end), yaml);
}

/** The edits that turn `node` into `value`, in the order of the text. */
function editsOf(node: ParsedNode | null, value: unknown): Edit[] {
  if (isScalar(node) && typeof value === 'string' && node.value !== value) {
    return [{ start: node.range[0], end: node.range[1], text: value }];
  }
  if (isSeq(node) && Array.isArray(value)) {
    return node.items.flatMap((item, i) => (i < value.length ? editsOf(item, value[i]) : [removal(node.items, i)]));
  }
  if (isMap(node) && isRecord(value)) {
    const [onlyKey] = node.items.length === 1 ? Object.keys(value) : [];
    return node.items.flatMap((pair) => {
      const key = onlyKey ?? String(pair.key);
      return [...editsOf(pair.key, key), ...editsOf(pair.value, value[key])];
    });
  }
  return [];
}

/** Starts where the sibling before it ends, so that the `-` or `---` between them goes too. */
function removal(siblings: readonly { readonly range: Range }[], index: number): Edit {
  return { start: siblings[index - 1]?.range[2] ?? 0, end: siblings[index]?.range[2] ?? 0, text: '' };
}
