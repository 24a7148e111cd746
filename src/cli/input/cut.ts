/** Finds where the start of a long dump can be cut off and parsed by itself. */

export interface Cut {
  /** Where the part ends. */
  readonly end: number;
  /** Where the rest begins. */
  readonly next: number;
  /** Set for a cut between two items of a List. */
  readonly list?: {
    /** The text up to here opens the List, and has to be put before the rest too. */
    readonly headEnd: number;
    /** Closes the List after the part. */
    readonly closing: string;
  };
}

/** The last cut between documents, or else the last between a List's items. The text starts with a document. */
export function lastCut(text: string): Cut | undefined {
  const marker = lastLineStart(text, /[\r\n]\ufeff?---\s/g);
  if (marker !== undefined) return { end: marker, next: marker };
  return /^(---)?\s*[{[]/.test(text) ? cutJson(text) : cutYaml(text);
}

/** `pattern` starts with the line break before the line. */
function lastLineStart(text: string, pattern: RegExp): number | undefined {
  let start: number | undefined;
  for (const { index } of text.matchAll(pattern)) start = index + 1;
  return start;
}

/** Also takes `kubectl -o kyaml`, which is JSON but for bare keys and trailing commas. */
function cutJson(text: string): Cut | undefined {
  let betweenDocuments: Cut | undefined;
  let betweenItems: Cut | undefined;
  let open: { readonly depth: number; readonly list: Cut['list'] } | undefined;
  let previous = 0;
  scanJson(text, (mark, index, depth) => {
    if (depth === 0) betweenDocuments = { end: index + 1, next: index + 1 };
    if (open && depth < open.depth) open = undefined;
    else if (mark === ',' && depth === open?.depth) betweenItems = { end: index, next: index + 1, list: open.list };
    else if (mark === '[' && !open) {
      const isItems = depth === 2 && /^\s*"?items"?\s*:\s*$/.test(text.slice(previous + 1, index));
      if (isItems || depth === 1) open = { depth, list: { headEnd: index + 1, closing: isItems ? ']}' : ']' } };
    }
    previous = index;
  });
  return betweenDocuments ?? betweenItems;
}

/** Visits the brackets and commas outside strings, with the depth that each leaves. */
function scanJson(text: string, visit: (mark: string, index: number, depth: number) => void): void {
  let depth = 0;
  for (let index = 0; index < text.length; index++) {
    const mark = text.charAt(index);
    if (mark === '"') index = endOfString(text, index);
    else if (mark === '{' || mark === '[' || mark === ',' || mark === ']' || mark === '}') {
      if (mark !== ',') depth += mark === '{' || mark === '[' ? 1 : -1;
      visit(mark, index, depth);
    }
  }
}

function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text[end - backslashes - 1] === '\\') backslashes++;
    if (backslashes % 2 === 0) return end;
  }
  return text.length;
}

/** An item starts with a dash at the indentation of the first one. All of its other lines are indented further. */
function cutYaml(text: string): Cut | undefined {
  const first = /(?<=^|[\r\n])( *)-\s/.exec(text);
  if (!first) return undefined;
  const headEnd = first.index;
  const lastKey = text
    .slice(0, headEnd)
    .split(/[\r\n]+/)
    .findLast((line) => !/^\s*(#|$)|^---/.test(line));
  if (lastKey !== undefined && !/^["']?items["']?:\s*(#|$)/.test(lastKey)) return undefined;

  const [items = ''] = text.slice(headEnd).split(/[\r\n][^\s#-]/, 1);
  const last = lastLineStart(items, new RegExp(`[\\r\\n] {${first[1]?.length ?? 0}}-\\s`, 'g'));
  return last === undefined ? undefined : { end: headEnd + last, next: headEnd + last, list: { headEnd, closing: '' } };
}
