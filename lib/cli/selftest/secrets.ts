// Keeps secrets out of the file of `--report`, which is meant to be sent to strangers.
import { JOB_VARIABLE } from '../../bootstrap/launchers.js';

const HIDDEN = '(hidden)';
const SECRET_NAME = /(^|_)(AUTH|CREDENTIALS?|(API)?KEY|PASS(WORD|WD)?|SECRET|TOKEN)(_|$)/i;
/** A shorter value, such as "1" or "false", would match ordinary text. */
const MIN_SECRET_LENGTH = 6;
/** A job's own secret has this form. The launcher makes it, and does not keep it in a variable. */
const JOB_SECRET = /\b[\da-f]{64}\b/g;
const URL_USER = /(?<=:\/\/)[^\s/]+(?=@)/g;

const isSecret = (name: string) => name === JOB_VARIABLE || SECRET_NAME.test(name);

export function describeVariable(name: string): string {
  return `${name}=${isSecret(name) ? HIDDEN : process.env[name]}`;
}

/** Hides the secrets that a text may quote, as a library's own output can. */
export function withoutSecrets(text: string): string {
  return Object.entries(process.env)
    .flatMap(([name, value = '']) =>
      isSecret(name) && value.length >= MIN_SECRET_LENGTH ? value : [],
    )
    .sort((a, b) => b.length - a.length)
    .reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text)
    .replace(JOB_SECRET, HIDDEN)
    .replace(URL_USER, HIDDEN);
}
