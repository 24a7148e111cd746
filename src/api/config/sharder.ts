/** The sharder's config file: the constructs write it, the runtime reads it. */
import * as z from 'zod';
import { HEALTH_PORT } from '../labels';
import { dnsLabel, dnsSubdomain } from '../names';

export const WEBHOOK_PORT = 9443;

const DAY_SECONDS = 86_400;

function whole(least: number, most: number, unit = '') {
  const rule = `use a whole number from ${least} to ${most}${unit}`;
  return z.int(rule).min(least, rule).max(most, rule);
}
const port = whole(1, 65_535);
const seconds = (least: number, most: number) => whole(least, most, ' s');

export const sharderConfig = z.strictObject({
  version: z.literal(1),
  namespace: dnsLabel,
  logLevel: z.enum(['debug', 'info', 'warn', 'error']).default('info'),
  healthPort: port.default(HEALTH_PORT),
  webhook: z.strictObject({
    serviceName: dnsLabel,
    /** The Service's port. */
    port: port.default(WEBHOOK_PORT),
    /** The pod's port, if it differs from the Service's. */
    listenPort: port.optional(),
  }),
  certificate: z.strictObject({
    secretName: dnsSubdomain,
    validitySeconds: seconds(10, 3650 * DAY_SECONDS).default(90 * DAY_SECONDS),
    /** Somebody else keeps the Secret, with `tls.crt`, `tls.key` and `ca.crt`. The sharder only reads it. */
    external: z.boolean().default(false),
    /** A cert-manager Certificate in the sharder's namespace, whose CA cert-manager is to inject. */
    injectCaFrom: dnsSubdomain.optional(),
  }),
  leaseDurationSeconds: seconds(3, 300).default(15),
  sweepSeconds: seconds(1, DAY_SECONDS).default(300),
  maxConcurrentWrites: whole(1, 1000).default(32),
  shutdownDelaySeconds: seconds(0, 20).default(5),
});

export type SharderConfig = z.output<typeof sharderConfig>;
export type SharderConfigFile = z.input<typeof sharderConfig>;
