import { YAMLException } from 'js-yaml';
import { INPUT_LIMITS, readFileUpTo } from '../api/input/limits';
import { type SharderConfig, sharderConfig } from '../api/config/sharder';
import { quote, validate } from '../api/validation';
import { textOf } from '../api/input/text';
import { loadYaml } from '../api/input/yaml';
import { messageOf } from '../kube/errors';

/** Reads YAML or JSON. Whatever is wrong, the error is one line. */
export function readConfig(file: string): SharderConfig {
  try {
    const text = textOf(readFileUpTo(file, INPUT_LIMITS.configBytes));
    const [content, ...others] = loadYaml(text).filter((document) => document !== null);
    if (content === undefined) throw new Error('the file is empty');
    if (others.length > 0) throw new Error('the file has several documents: keep one');
    return validate(sharderConfig, content);
  } catch (error) {
    throw new Error(`bad config in ${file}: ${problemOf(error)}`, { cause: error });
  }
}

/** kustomize and similar tools move objects to another namespace, but do not change that name inside the config. */
export function checkNamespace({ namespace }: SharderConfig, ofPod: string | undefined): void {
  if (ofPod === undefined || ofPod === namespace) return;
  throw new Error(
    `this pod runs in ${quote(ofPod)}, but its config, certificate and policies were synthesized for ` +
      `${quote(namespace)}: set namespace on the Sharder, and not in a kustomize overlay`,
  );
}

/** Characters that come with pasted text. The parser reads past some of them, and then blames a line that is fine. */
const PASTED: [RegExp, string][] = [
  [/^[^#]*\u00a0/, 'replace the no-break space with a plain one'],
  [/^\s*\/\//, 'remove the comment, which JSON does not have'],
  [/^```/, 'remove the Markdown fence'],
];

function problemOf(error: unknown): string {
  if (!(error instanceof YAMLException)) return messageOf(error);
  const { reason, mark } = error;
  const lines = mark.buffer.replace(/\0$/, '').split(/\r\n?|\n/);
  const [pasted] = lines
    .slice(0, mark.line + 1)
    .flatMap((text, line) => PASTED.flatMap(([pattern, problem]) => (pattern.test(text) ? { line, problem } : [])));
  const { line, problem } = pasted ?? { line: mark.line, problem: reason };
  return `not valid YAML or JSON at line ${line + 1}, ${quote(lines[line] ?? '')}: ${problem}`;
}
