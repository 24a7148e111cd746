import { apiVersionOf, events } from '../../kube/resource';
import { monotonicNow } from '../../runtime/clock';
import { type Context, warnOnError } from '../context';
import { type Ring, controllerRings } from './catalog';

const REPEAT_AFTER_MS = 30 * 60_000;
/** The most that are sent in that time for one ring and reason, whatever flaps. */
const MAX_PER_REASON = 50;

/** Warning Events on rings. Say the same thing as often as you like: it is sent again only before the last expires. */
export class RingEvents {
  private readonly sent = new Map<string, Map<string, number>>();

  constructor(private readonly context: Context) {}

  warn({ name, uid }: Ring, reason: string, message: string): void {
    const now = monotonicNow();
    const recent = this.sent.get(uid + reason) ?? new Map<string, number>();
    this.sent.set(uid + reason, recent);
    for (const [text, sentAt] of recent) if (now - sentAt > REPEAT_AFTER_MS) recent.delete(text);
    if (recent.has(message) || recent.size >= MAX_PER_REASON) return;
    recent.set(message, now);

    this.context.log.warn({ ring: name, reason }, message);
    const timestamp = new Date().toISOString();
    const event = {
      // Where Kubernetes keeps the Events of cluster-scoped objects.
      metadata: { namespace: 'default', generateName: `${name}-` },
      involvedObject: { apiVersion: apiVersionOf(controllerRings), kind: controllerRings.kind, name, uid },
      type: 'Warning',
      reason,
      message,
      source: { component: 'sharder' },
      count: 1,
      firstTimestamp: timestamp,
      lastTimestamp: timestamp,
    };
    this.context.client
      .create(events, event)
      .catch(warnOnError(this.context, 'cannot record an Event', { ring: name }));
  }
}
