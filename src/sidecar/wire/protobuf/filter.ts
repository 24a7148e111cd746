import { Blocks } from '../blocks';
import type { SeenObject } from '../codec';
import { named } from '../objects';
import { type Fields, header } from './fields';
import { ENVELOPE } from './messages';

export const MAX_HELD_BYTES = 8 * 1024 * 1024;

/** No list has a field with this number, so decoders skip it. */
const PADDING_FIELD = 15;
/** Room for the padding's header is always declared, at a fixed width, so that any difference can be filled. */
const PADDING_LENGTH_WIDTH = 5;
const PADDING_HEADER_BYTES = 1 + PADDING_LENGTH_WIDTH;
const ZEROS = Buffer.alloc(64 * 1024);

/**
 * A list's length comes before its items. So what is kept is held until the list ends, and the length is exact.
 * If that gets too much, the filter declares the most that the list can still come to, and pads it at the end.
 */
export class ListFilter {
  private readonly held = new Blocks();
  /** Once a length is declared: how much of it has not been sent. */
  private owed?: number;

  constructor(
    private readonly opening: Buffer,
    private readonly keep: (object: SeenObject) => boolean,
    private readonly maxHeldBytes: number,
  ) {}

  /** @param left - how many of the list's bytes come after the field */
  item(field: Fields, object: SeenObject, left: number): Buffer[] {
    return this.keep(named(object)) ? this.other(field.whole(), left) : [];
  }

  other(field: Buffer, left: number): Buffer[] {
    if (this.owed !== undefined) {
      this.owed -= field.length;
      return [field];
    }
    if (this.held.length + field.length <= this.maxHeldBytes) {
      this.held.append(field);
      return [];
    }
    this.owed = left + PADDING_HEADER_BYTES;
    return [...this.release(field.length + this.owed), field];
  }

  /** @param closing - the rest of the envelope */
  *rest(closing: Buffer): Iterable<Buffer> {
    if (this.owed === undefined) yield* this.release(0);
    else yield* padding(this.owed - PADDING_HEADER_BYTES);
    yield closing;
  }

  private release(bytesToFollow: number): Buffer[] {
    return [Buffer.concat([this.opening, header(ENVELOPE.raw, this.held.length + bytesToFollow)]), ...this.held.take()];
  }
}

function* padding(length: number): Iterable<Buffer> {
  yield header(PADDING_FIELD, length, PADDING_LENGTH_WIDTH);
  for (let left = length; left > 0; left -= ZEROS.length) yield ZEROS.subarray(0, left);
}
