import type { Misowned } from '../../../api/reports/sidecar';
import { type Reference, describeKey } from '../../../api/roots';
import type { Clock } from '../../../runtime/clock';
import { LONGEST_BACK_OFF_MS } from '../../writes';
import type { Owners } from './owners';

const MOST_REMEMBERED = 100;
/** These reasons describe an event, and not a state of the object, so they are reported for a while. */
const EVENTS: readonly Misowned['reason'][] = ['ObjectAdopted', 'ObjectHidden'];

/** Main objects whose owners do not fit a ring by object. The ring's condition names one of them. */
export class MisownedObjects {
  private readonly byUid = new Map<string, { object: Reference; reason: Misowned['reason']; at: number }>();

  constructor(private readonly clock: Clock) {}

  get report(): Misowned | undefined {
    const [first] = this.byUid.values();
    return first && { reason: first.reason, object: describeKey(first.object.key) };
  }

  has({ uid }: Reference): boolean {
    return this.byUid.has(uid);
  }

  add(object: Reference, reason: Misowned['reason']): void {
    if (this.byUid.size < MOST_REMEMBERED) this.byUid.set(object.uid, { object, reason, at: this.clock.now() });
  }

  /** @param reason - removes the object only if it is reported for this reason */
  remove({ uid }: Reference, reason?: Misowned['reason']): void {
    if (!reason || this.byUid.get(uid)?.reason === reason) this.byUid.delete(uid);
  }

  /** Makes sure that the one in the report still exists. */
  async prune(owners: Owners): Promise<void> {
    for (const { object, reason, at } of this.byUid.values()) {
      const isOver = EVENTS.includes(reason) && this.clock.now() - at > LONGEST_BACK_OFF_MS;
      if (!isOver && (await owners.exists(object))) return;
      this.remove(object);
    }
  }
}
