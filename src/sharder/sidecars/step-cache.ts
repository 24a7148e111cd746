import type { Clock } from '../../runtime/clock';
import { restAfterPlanning } from '../planning/rest';
import type { MapStep } from './step';

/** Between steps while no shard and no namespace changes: in a round, and at rest. */
export const LONGEST_MS = { inRound: 1000, atRest: 5000 };

/** Namespaces can change many times a second, and most changes need no step. */
const SHORTEST_MS = 1000;

/** A step goes through every bucket, so it is worked out again only when it may have changed. */
export class StepCache {
  private last?: { readonly step: MapStep; readonly inputs: string; readonly at: number; readonly tookMs: number };
  private hasNews = true;

  constructor(private readonly clock: Clock) {}

  get step(): MapStep | undefined {
    return this.last?.step;
  }

  /** For a change that can wait a moment, such as a namespace's. */
  readonly outdate = (): void => {
    this.hasNews = true;
  };

  /** For a step that has failed, and must not pass for done. */
  expire(): void {
    this.last &&= { ...this.last, at: -Infinity };
  }

  /** @param inputs - all that has to be acted on at once when it changes */
  current(inputs: string): MapStep | undefined {
    const { last } = this;
    if (last?.inputs !== inputs) return undefined;
    const restMs = this.hasNews
      ? Math.max(SHORTEST_MS, restAfterPlanning(last.tookMs))
      : LONGEST_MS[last.step.round ? 'inRound' : 'atRest'];
    return this.clock.now() - last.at < restMs ? last.step : undefined;
  }

  keep(inputs: string, step: MapStep, startedAt: number): void {
    this.hasNews = false;
    this.last = { step, inputs, at: startedAt, tookMs: this.clock.now() - startedAt };
  }
}
