import { pino } from 'pino';

type LogMethod = (fields: object, message: string) => void;

/** The part of pino's logger that we use, so that any logger of this shape can stand in. */
export interface Logger {
  readonly debug: LogMethod;
  readonly info: LogMethod;
  readonly warn: LogMethod;
  readonly error: LogMethod;
  child(fields: object): Logger;
}

/** One JSON object a line on standard output. Give it names and messages, never objects from the cluster. */
export function jsonLogger(level = 'info'): Logger {
  return pino({
    level,
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
  });
}
