/** Reads the objects of a dump a part at a time, so that memory does not grow with its size. */
import { LineError, countLineBreaks, parseDocuments, unpack } from '../../api/input/documents';
import { INPUT_LIMITS, LimitError, MIB, formatBytes, tooLarge } from '../../api/input/limits';
import { FileDecoder } from '../../api/input/text';
import { AliasBudget } from '../../api/input/yaml';
import { lastCut } from './cut';

export interface Sizes {
  /** A dump up to this size is parsed whole, and no object in a longer one may exceed it. */
  readonly whole: number;
  /** What is parsed at once of a longer dump, unless an object needs more. */
  readonly part: number;
  readonly total: number;
}

const SIZES: Sizes = { whole: INPUT_LIMITS.textBytes, part: MIB, total: INPUT_LIMITS.dumpBytes };

type Chunks = AsyncIterable<Uint8Array>;

/** Text that parses by itself. */
interface Part {
  readonly text: string;
  /** It ends in the middle of a List, whose `kind` may be yet to come. */
  readonly unfinished: boolean;
  /** The line of the file for a line of the text. */
  readonly lineInFile: (line: number) => number;
}

/** Yields the objects of each part. Their strings may be slices of its text: copy any that are kept. */
export async function* readObjects(chunks: Chunks, sizes = SIZES): AsyncGenerator<unknown[]> {
  const aliases = new AliasBudget();
  let isSplit = false;
  for await (const { text, unfinished, lineInFile } of partsOf(decoded(chunks, sizes.total), sizes)) {
    isSplit ||= unfinished;
    try {
      const documents = parseDocuments(text, aliases);
      yield documents.flatMap(unfinished ? itemsSoFar : unpack);
    } catch (error) {
      if (!(error instanceof LineError)) throw error;
      const isCutOff = isSplit && error.problem.endsWith('unidentified alias');
      const advice = isCutOff ? ` (past ${formatBytes(sizes.whole)}, the items of a List cannot share anchors)` : '';
      throw new LineError(lineInFile(error.line), error.problem + advice);
    }
  }
}

function itemsSoFar(list: unknown): unknown[] {
  if (Array.isArray(list) || 'kind' in Object(list)) return unpack(list);
  // kubectl sorts the keys, so `kind` follows `items`.
  const items = unpack({ ...(list as object), kind: 'List' });
  if (items.length === 0 || items.some((item) => 'kind' in Object(item))) return items;
  throw new Error('the items of a long list have no kind, and the list does not state its own before them');
}

async function* partsOf(texts: AsyncIterable<string>, sizes: Sizes): AsyncGenerator<Part> {
  let pending = '';
  let window = sizes.whole;
  let lineInFile = (line: number) => line;
  for await (const text of texts) {
    pending += text;
    while (pending.length > window) {
      const cut = lastCut(pending.slice(0, window));
      if (!cut && window < sizes.whole) {
        window = sizes.whole;
        continue;
      }
      if (!cut) refuseUncut(pending, lineInFile, sizes);
      const { end, next, list } = cut;
      yield { text: pending.slice(0, end) + (list?.closing ?? ''), unfinished: list !== undefined, lineInFile };

      const head = pending.slice(0, list?.headEnd ?? 0);
      const [headLines, firstLine] = [countLineBreaks(head), lineInFile(1)];
      const nextLine = lineInFile(countLineBreaks(pending.slice(0, next)) + 1);
      lineInFile = (line) => (line <= headLines ? firstLine + line - 1 : nextLine + line - headLines - 1);
      pending = head + pending.slice(next);
      window = sizes.part;
    }
  }
  yield { text: pending, unfinished: false, lineInFile };
}

/** A wrong encoding or a syntax error can also hide every place to cut. */
function refuseUncut(text: string, lineInFile: Part['lineInFile'], { whole, part }: Sizes): never {
  const start = text.slice(0, part);
  try {
    parseDocuments(start);
  } catch (error) {
    if (!(error instanceof LineError)) throw error;
    // An error in the last line may come of the slice.
    if (error.line <= countLineBreaks(start)) throw new LineError(lineInFile(error.line), error.problem);
  }
  throw new LimitError(`an object is larger than the limit of ${formatBytes(whole)}`);
}

async function* decoded(chunks: Chunks, limit: number): AsyncGenerator<string> {
  const decoder = new FileDecoder();
  let bytes = 0;
  for await (const chunk of chunks) {
    if ((bytes += chunk.length) > limit) throw tooLarge(limit);
    yield decoder.decode(chunk, { isLast: false });
  }
  yield decoder.decode(new Uint8Array(), { isLast: true });
}
