/** Keeps text as text. cdk8s writes YAML 1.1, and Kubernetes reads more spellings than that as numbers. */
import { ApiObject, Yaml } from 'cdk8s';
import type { IConstruct } from 'constructs';
import { quote } from '../../../api/validation';
import { amend } from '../objects';
import { refuse } from '../props';

/** What Go's parser takes for a number, once it has dropped the underscores. */
const GO_NUMBER = /^[-+]?(0x[\da-f]+|0o[-+]?[0-7]+|0b[-+]?[01]+|(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?)$/i;
/** cdk8s does not escape these, and Go's parser rejects them or reads them as the end of a line. */
const UNWRITABLE = /[\x7f-\x9f\u2028\u2029\ufffe\uffff]/;

/** Only asks cdk8s about odd spellings, as that is slow and it quotes plain digits. */
const isMisread = (text: string): boolean =>
  /^[-+.\d]+[_a-z]/i.test(text) && GO_NUMBER.test(text.replaceAll('_', '')) && !Yaml.stringify(text).startsWith('"');

/** A string to JSON, and a quoted scalar to the `yaml` package, which knows its nodes by these global symbols. */
const quoted = (value: string): object =>
  Object.assign(Object(value) as object, {
    [Symbol.for('yaml.node.type')]: Symbol.for('yaml.scalar'),
    type: 'QUOTE_DOUBLE',
    value,
    // Or the string's method of this name would be taken for a YAML anchor.
    anchor: undefined,
  });

function protect(owner: ApiObject, value: unknown): unknown {
  if (typeof value === 'string') {
    const code = UNWRITABLE.exec(value)?.[0].charCodeAt(0).toString(16).toUpperCase().padStart(4, '0');
    if (code) refuse(owner, `${quote(value)} has the character U+${code}, which does not survive YAML: remove it`);
    return isMisread(value) ? quoted(value) : value;
  }
  if (typeof value !== 'object' || value === null || value instanceof String) return value;
  const fields = value as Record<string, unknown>;
  for (const key of Object.keys(fields)) {
    if (isMisread(key)) {
      refuse(owner, `the key ${quote(key)} would be read as a number: start it with a letter`);
    }
    const field = fields[key];
    if (field !== undefined) fields[key] = protect(owner, field);
  }
  return value;
}

/** Covers every object that `scope` has so far. */
export function keepText(scope: IConstruct): void {
  for (const each of scope.node.findAll()) {
    if (each instanceof ApiObject) amend(each, (manifest) => void protect(each, manifest));
  }
}
