/** Reads a JSON list or Table an item at a time. Its fields may come in any order: a custom resource's are sorted. */
import { type ListMeta, WireError } from '../codec';
import type { Input, Parser } from '../input';
import { checkSize, isTable } from '../objects';
import { Cursor, repeatedKey } from './cursor';
import { type JsonObject, readObject, readRow } from './object';
import { malformed } from './scanner';
import { accept, demand, peek, type Taken, takeValue } from './stream';
import { CLOSE_ARRAY, CLOSE_OBJECT, COLON, COMMA, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from './grammar';

/** What has been read of a list, apart from its items. */
export class JsonList {
  readonly meta = { apiVersion: '', kind: '', resourceVersion: '' };
  /** Values as they are written, in their order. */
  readonly fields = new Map<string, Buffer>();
  itemsKey?: 'items' | 'rows';
  private size = 0;

  add(key: string, value: Buffer): void {
    if (this.fields.has(key)) throw repeatedKey();
    checkSize((this.size += key.length + value.length));
    this.fields.set(key, Buffer.from(value));
    const cursor = new Cursor(value);
    if (key === 'apiVersion' || key === 'kind') this.meta[key] = cursor.string();
    if (key !== 'metadata') return;
    cursor.fields(['resourceVersion'], () => (this.meta.resourceVersion = cursor.string()));
  }
}

/** `outputsOf` gets each item, and can see in `list` what came before it. */
export function* parseList<Output>(
  input: Input,
  list: JsonList,
  outputsOf: (item: Taken<JsonObject>) => Output[],
): Parser<Output, ListMeta> {
  yield* demand(input, OPEN_OBJECT);
  do {
    const key = yield* takeKey(input);
    if (key !== 'items' && key !== 'rows') {
      list.add(key, (yield* takeValue(input, () => undefined)).bytes);
      continue;
    }
    if (list.itemsKey) throw repeatedKey();
    list.itemsKey = key;
    if (!(yield* openItems(input))) continue;
    do {
      yield* outputsOf(yield* takeValue(input, key === 'rows' ? readRow : readObject));
    } while (yield* accept(input, COMMA));
    yield* demand(input, CLOSE_ARRAY);
  } while (yield* accept(input, COMMA));
  yield* demand(input, CLOSE_OBJECT);
  if ((yield* peek(input)) !== undefined) throw malformed();

  const { meta } = list;
  if (!meta.apiVersion || !meta.kind || list.itemsKey !== (isTable(meta) ? 'rows' : 'items')) {
    throw new WireError('The response is not a list.');
  }
  return meta;
}

function* takeKey(input: Input): Parser<never, string> {
  const { value, bytes } = yield* takeValue(input, (cursor) => cursor.string());
  if (bytes[0] !== QUOTE) throw malformed();
  yield* demand(input, COLON);
  return value;
}

/** Whether there is a first item. */
function* openItems(input: Input): Parser<never, boolean> {
  if (yield* accept(input, OPEN_ARRAY)) return !(yield* accept(input, CLOSE_ARRAY));
  if ((yield* input.take('null'.length)).toString() !== 'null') throw malformed();
  return false;
}
