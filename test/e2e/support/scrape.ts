import { SIDECAR_DEFAULTS } from '../../../src/api/config/sidecar';
import type { LocalPod } from '../../cluster/pod';
import { samplesOf, total } from '../../support/samples';

export const scrape = async ({ address }: LocalPod): Promise<string> =>
  (await fetch(`http://${address}:8081/metrics`)).text();

/** The sum of a sidecar's series that have these labels. */
export async function sidecarMetric(pod: LocalPod, metric: { name: string }, labels: Record<string, string>) {
  const text = await (await fetch(`http://${pod.address}:${SIDECAR_DEFAULTS.healthPort}/metrics`)).text();
  const wanted = Object.entries(labels);
  return total(samplesOf(text, metric.name).filter((one) => wanted.every(([key, value]) => one.labels[key] === value)));
}
