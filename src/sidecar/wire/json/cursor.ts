import { WireError } from '../codec';
import { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, COLON, COMMA, isSpace, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from './grammar';

/** Clients differ on a repeated key: Go merges the values, and others take the last. */
export const repeatedKey = (): WireError => new WireError('A JSON object repeats a key.');

const wrongType = () => new WireError('A JSON field has the wrong type.');

/** Reads chosen parts of a value that a `Scanner` has checked. As in Go, `null` is an empty string, object or array. */
export class Cursor {
  private outlineIndex = 0;

  constructor(
    readonly bytes: Buffer,
    public at = 0,
    private readonly outline: readonly number[] = [],
  ) {}

  /** Another cursor, for a second reading. */
  from(at: number): Cursor {
    return new Cursor(this.bytes, at, this.outline);
  }

  isTrue(): boolean {
    const isTrue = this.peek() === 0x74; /* t */
    this.skip();
    return isTrue;
  }

  skip(): void {
    const { outline } = this;
    const first = this.peek();
    if (first === QUOTE) this.at = endOfString(this.bytes, this.at);
    else if (first !== OPEN_OBJECT && first !== OPEN_ARRAY) this.at = endOfValue(this.bytes, this.at);
    else {
      while ((outline[this.outlineIndex] ?? Infinity) < this.at) this.outlineIndex += 2;
      const known = outline[this.outlineIndex] === this.at;
      this.at = known ? (outline[this.outlineIndex + 1] as number) : endOfValue(this.bytes, this.at);
    }
  }

  string(): string {
    if (this.acceptNull()) return '';
    if (this.peek() !== QUOTE) throw wrongType();
    const start = this.at;
    this.at = endOfString(this.bytes, start);
    return this.decode(start, this.at);
  }

  /** `read` must consume the value of each of these keys. The other values are skipped. */
  fields<Key extends string>(keys: readonly Key[], read: (key: Key) => void): void {
    let seen = 0;
    for (let more = this.open(OPEN_OBJECT, CLOSE_OBJECT); more; more = this.next(CLOSE_OBJECT)) {
      const index = this.key(keys);
      if (index < 0) {
        this.skip();
        continue;
      }
      if (seen & (1 << index)) throw repeatedKey();
      seen |= 1 << index;
      read(keys[index] as Key);
    }
  }

  elements<Element>(read: (cursor: Cursor) => Element): Element[] {
    const elements = [];
    for (let more = this.open(OPEN_ARRAY, CLOSE_ARRAY); more; more = this.next(CLOSE_ARRAY)) elements.push(read(this));
    return elements;
  }

  /** The members of an object as they are written, but for the one with this key. */
  membersWithout(key: string): Buffer[] {
    const members = [];
    for (let more = this.open(OPEN_OBJECT, CLOSE_OBJECT); more; more = this.next(CLOSE_OBJECT)) {
      const start = this.at;
      const wanted = this.key([key]) < 0;
      this.skip();
      if (wanted) members.push(this.bytes.subarray(start, this.at));
    }
    return members;
  }

  /** Consumes a key and its colon. Returns its index, or -1. */
  private key(keys: readonly string[]): number {
    const { bytes } = this;
    this.peek();
    const start = this.at;
    const end = (this.at = endOfString(bytes, start));
    this.accept(COLON);
    for (let index = 0; index < keys.length; index++) {
      if (spells(bytes, start + 1, end - 1, keys[index] as string)) return index;
    }
    return hasEscape(bytes, start, end) ? keys.indexOf(this.decode(start, end)) : -1;
  }

  private decode(start: number, end: number): string {
    const { bytes } = this;
    if (!hasEscape(bytes, start, end)) return bytes.toString('utf8', start + 1, end - 1);
    return JSON.parse(bytes.toString('utf8', start, end)) as string;
  }

  /** Whether there is a first member. */
  private open(opener: number, closer: number): boolean {
    if (this.accept(opener)) return !this.accept(closer);
    if (this.acceptNull()) return false;
    throw wrongType();
  }

  private next(closer: number): boolean {
    return this.accept(COMMA) || !this.accept(closer);
  }

  private accept(byte: number): boolean {
    if (this.peek() !== byte) return false;
    this.at++;
    return true;
  }

  private acceptNull(): boolean {
    if (this.peek() !== 0x6e /* n */) return false;
    this.at += 'null'.length;
    return true;
  }

  private peek(): number {
    while (isSpace(this.bytes[this.at] as number)) this.at++;
    return this.bytes[this.at] as number;
  }
}

function endOfString(bytes: Buffer, start: number): number {
  let at = start + 1;
  while (bytes[at] !== QUOTE) at += bytes[at] === BACKSLASH ? 2 : 1;
  return at + 1;
}

/** The offset of the comma or bracket after the value. */
function endOfValue(bytes: Buffer, at: number): number {
  for (let depth = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) at = endOfString(bytes, at) - 1;
    else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++;
    else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY ? depth-- === 0 : byte === COMMA && depth === 0) break;
  }
  return at;
}

function spells(bytes: Buffer, start: number, end: number, ascii: string): boolean {
  if (end - start !== ascii.length) return false;
  for (let at = start; at < end; at++) if (bytes[at] !== ascii.charCodeAt(at - start)) return false;
  return true;
}

function hasEscape(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if (bytes[at] === BACKSLASH) return true;
  return false;
}
