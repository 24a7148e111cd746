/** Finds the examples in a Markdown page. examples.test.ts describes the convention. */
export interface Example {
  /** The file that it becomes, in its page's folder. */
  readonly file: string;
  readonly text: string;
  readonly isTypeScript: boolean;
}

/** Also in a list, in a quotation or in an HTML comment. */
const OPENING = /^([ \t>]*(?:(?:[-*+]|\d+[.)]) +)?(?:<!-- *)?)(`{3,}|~{3,}) *([^\s`]*)[^`]*$/;
const TYPESCRIPT = /^(typescript|[cm]?tsx?)\b/i;
const FILE_NAME = /^(?:\/\/|#) (\w[\w./-]*\.[a-z]+)$/;
const CONTINUES = /^[\s>]*<!-- continues(?: (\S+))? -->$/;

interface Block {
  readonly line: number;
  readonly language: string;
  /** The last line before it that is not blank. */
  readonly before: string;
  readonly lines: string[];
}

export function blocksOf(markdown: string): Block[] {
  const lines = markdown.split(/\r?\n/);
  const blocks: Block[] = [];
  for (let index = 0; index < lines.length; index++) {
    const [, margin, fence, language] = OPENING.exec(lines[index]) ?? [];
    if (!fence) continue;
    const closing = new RegExp(`^[\\s>]*${fence}+\\s*(-->)?$`);
    const end = lines.findIndex((line, at) => at > index && closing.test(line));
    if (end < 0) throw new Error(`the block at line ${index + 1} does not end`);
    const indentation = new RegExp(`^[ \\t>]{0,${margin.replace(/<!-- */, '').length}}`);
    blocks.push({
      line: index + 1,
      language,
      before: lines.slice(0, index).findLast((line) => /[^\s>]/.test(line)) ?? '',
      lines: lines.slice(index + 1, end).map((line) => line.replace(indentation, '')),
    });
    index = end;
  }
  return blocks;
}

export function examplesOf(markdown: string): Example[] {
  const examples: Example[] = [];
  for (const { line, language, before, lines } of blocksOf(markdown)) {
    const isTypeScript = TYPESCRIPT.test(language);
    const name = FILE_NAME.exec(lines[0] ?? '')?.[1];
    if (!isTypeScript && !name) continue;
    const file = name ?? `line-${line}.ts`;
    if (isTypeScript !== /(?<!\.d)\.[cm]?ts$/.test(file)) {
      throw new Error(`the block at line ${line} is marked "${language}", but named ${file}`);
    }
    if (examples.some((other) => other.file === file)) throw new Error(`line ${line} defines ${file} again`);

    const [continues, baseName] = CONTINUES.exec(before) ?? [];
    const base = continues && examples.findLast((other) => (baseName ? other.file === baseName : other.isTypeScript));
    if (continues && !base) throw new Error(`the block at line ${line} continues nothing that comes before it`);
    examples.push({ file, isTypeScript, text: `${base ? base.text : ''}${lines.join('\n')}\n` });
  }
  return examples;
}
