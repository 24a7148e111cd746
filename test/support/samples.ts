export interface Sample {
  readonly labels: Readonly<Record<string, string>>;
  readonly value: number;
}

/** One metric's series, out of Prometheus's text format. */
export function samplesOf(text: string, metric: string): Sample[] {
  return [...text.matchAll(new RegExp(`^${metric}\\{(.*)\\} (\\S+)$`, 'gm'))].map(([, labels, value]) => ({
    labels: Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map(([, name, text]) => [name, text])),
    value: Number(value),
  }));
}

export const total = (samples: readonly Sample[]): number => samples.reduce((sum, { value }) => sum + value, 0);
