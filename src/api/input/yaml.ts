/** Parses users' YAML within the limits. */
import { CORE_SCHEMA, type EventType, type State, Type, YAMLException, loadAll } from 'js-yaml';
import { DepthError, INPUT_LIMITS, LimitError, formatBytes, walk } from './limits';

const MERGE_KEY = new Type('tag:yaml.org,2002:merge', { kind: 'scalar', resolve: (text) => text === '<<' });
/** As Kubernetes reads YAML: with merge keys, and with times left as text. */
const SCHEMA = CORE_SCHEMA.extend({ implicit: [MERGE_KEY] });

const { aliasedValues, aliasedBytes, depth, mergedKeys } = INPUT_LIMITS;

/** Adds up what the aliases of one file stand for. */
export class AliasBudget {
  private values = 0;
  private bytes = 0;

  spend(aliased: unknown): void {
    walk(aliased, (value, key) => {
      this.bytes += key.length + (typeof value === 'string' ? value.length : 0);
      if (++this.values <= aliasedValues && this.bytes <= aliasedBytes) return;
      const limit =
        this.bytes > aliasedBytes ? formatBytes(aliasedBytes) : `${aliasedValues.toLocaleString('en-US')} values`;
      throw new LimitError(`aliases expand to more than the limit of ${limit}`);
    });
  }
}

/** Every document of the text. Throws a `YAMLException` for bad syntax, and a `LimitError` past a limit. */
export function loadYaml(text: string, aliases = new AliasBudget()): unknown[] {
  let previous: EventType | undefined;
  let nesting = 0;
  let deepest = { nesting, line: 0 };
  // Aliases are counted as they are read, because the parser itself expands one that is used as a key.
  const listener = (event: EventType, { kind, result, line }: Omit<State, 'kind'> & { kind: string | null }) => {
    const isAlias = previous === 'open' && event === 'close' && kind === null && result !== null;
    if (isAlias) aliases.spend(result);
    previous = event;
    nesting += event === 'open' ? 1 : -1;
    if (nesting > deepest.nesting) deepest = { nesting, line };
  };
  // The parser's depth also counts scalars and tries at a key, so `walk` applies the exact limit.
  const options = { schema: SCHEMA, listener, maxDepth: 2 * depth, maxTotalMergeKeys: mergedKeys };
  try {
    const documents = loadAll(text, null, options);
    for (const document of documents) walk(document);
    return documents;
  } catch (error) {
    const cause = (error instanceof YAMLException && limitIn(error)) || error;
    throw cause instanceof DepthError ? new DepthError(deepest.line + 1) : cause;
  }
}

function limitIn({ reason }: YAMLException): LimitError | undefined {
  if (reason.includes('maxDepth')) return new DepthError();
  if (!reason.includes('maxTotalMergeKeys')) return undefined;
  return new LimitError(`merge keys ("<<") copy more than the limit of ${mergedKeys.toLocaleString('en-US')} keys`);
}
