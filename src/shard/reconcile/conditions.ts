/** An entry of `status.conditions`, as `metav1.Condition` has it. */
export interface Condition {
  readonly type: string;
  readonly status: 'True' | 'False' | 'Unknown';
  /** One word in CamelCase. */
  readonly reason: string;
  readonly message: string;
  readonly observedGeneration?: number;
  readonly lastTransitionTime: string;
}

/** What a controller says of a condition. The rest is filled in. */
export interface ConditionUpdate {
  readonly type: string;
  /** A boolean stands for "True" or "False". */
  readonly status: boolean | 'True' | 'False' | 'Unknown';
  readonly reason: string;
  /** @default "" */
  readonly message?: string;
}

/** Undefined if the conditions say that already. The time changes only with the status. */
export function withCondition(
  conditions: readonly Condition[],
  { type, status: given, reason, message = '' }: ConditionUpdate,
  observedGeneration: number | undefined,
  now: Date,
): Condition[] | undefined {
  const status = typeof given === 'string' ? given : given ? 'True' : 'False';
  const before = conditions.find((condition) => condition.type === type);
  const lastTransitionTime = before?.status === status ? before.lastTransitionTime : timestampOf(now);
  const after: Condition = { type, status, reason, message, observedGeneration, lastTransitionTime };
  if (!before) return [...conditions, after];
  const isSame = (['status', 'reason', 'message', 'observedGeneration'] as const).every(
    (key) => before[key] === after[key],
  );
  return isSame ? undefined : conditions.map((condition) => (condition === before ? after : condition));
}

/** The API server keeps whole seconds. */
export const timestampOf = (date: Date): string => date.toISOString().replace(/\.\d+/, '');
