/** When somebody else keeps editing a webhook configuration: how often to restore it, and what to say. */
import { isDeepStrictEqual } from 'node:util';
import type { V1ManagedFieldsEntry } from '@kubernetes/client-node';
import type { Fault } from '../../api/ring/conditions';
import { listSome, quote } from '../../api/validation';
import type { WebhookConfiguration } from '../../kube/resource';

/** A person's edits are undone at once. More than these in a row come from a program. */
const PROMPT_REPAIRS = 5;
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;
/** A repair that lasts this long ends the contest. */
const SETTLED_MS = 60_000;

/** The repairs of one configuration since it was last left alone. */
export interface Contest {
  readonly repairs: number;
  readonly repairedAt: number;
  /** When the last repair was first seen to be undone. */
  readonly undoneAt?: number;
  /** Who made the last edit, and to what. */
  readonly edit: string;
}

/** The contest, unless its last repair has lasted. */
export function ongoing(contest: Contest | undefined, now: number): Contest | undefined {
  return contest && (contest.undoneAt ?? now) - contest.repairedAt < SETTLED_MS ? contest : undefined;
}

export function nextRepairAt({ repairs, repairedAt }: Contest): number {
  if (repairs < PROMPT_REPAIRS) return repairedAt;
  return repairedAt + Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** (repairs - PROMPT_REPAIRS));
}

export function contestFault(name: string, contest: Contest | undefined): Fault<'Ready'> | undefined {
  if (!contest || contest.repairs + (contest.undoneAt === undefined ? 0 : 1) <= PROMPT_REPAIRS) return undefined;
  return {
    reason: 'WebhookContested',
    message:
      `MutatingWebhookConfiguration ${name} does not stay as the sharder writes it: ${contest.edit}. ` +
      'The sharder backs off, and new objects may get their shard late. Exempt the configuration from that writer.',
  };
}

/** Such as `"admissionsenforcer" changes namespaceSelector`. */
export function describeEdit(ours: WebhookConfiguration, edited: WebhookConfiguration | undefined): string {
  if (!edited) return 'somebody deletes it';
  // An edit renews its writer's entry, unless it only removes fields.
  const managers = managedFieldsOf(edited)
    .filter((entry) => !managedFieldsOf(ours).some((old) => old.manager === entry.manager && !isNewer(entry, old)))
    .map(({ manager }) => quote(manager));
  return `${listSome([...new Set(managers)]) || 'somebody'} changes ${listSome(changedFields(ours, edited))}`;
}

const managedFieldsOf = ({ metadata }: WebhookConfiguration): readonly V1ManagedFieldsEntry[] =>
  (metadata as { managedFields?: V1ManagedFieldsEntry[] }).managedFields ?? [];

/** Times have whole seconds, so an edit within the same second shows only in the fields that it has gained. */
const isNewer = (entry: V1ManagedFieldsEntry, old: V1ManagedFieldsEntry): boolean =>
  entry.time !== old.time || JSON.stringify(entry.fieldsV1 ?? {}).length > JSON.stringify(old.fieldsV1 ?? {}).length;

function changedFields({ webhooks: ours = [] }: WebhookConfiguration, { webhooks = [] }: WebhookConfiguration) {
  if (ours.length !== webhooks.length) return ['the list of webhooks'];
  const fields = ours.flatMap((our, index) => {
    const [before, after] = [new Map(Object.entries(our)), new Map(Object.entries(webhooks[index] ?? {}))];
    return [...before.keys(), ...after.keys()].filter((key) => !isDeepStrictEqual(before.get(key), after.get(key)));
  });
  return fields.length > 0 ? [...new Set(fields)] : ['its metadata'];
}
