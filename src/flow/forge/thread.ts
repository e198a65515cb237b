// The conversation on an issue or a pull request: what we have posted, and the replies that count.
// Each comment of ours opens with a hidden key, which is how a run that was killed knows not to post it again.

import { inline } from '../../proof/index.ts';
import { clip, codeBlock, joinBlocks, printable, screen, splitLines } from '../../repo/index.ts';
import type { Summary } from '../summary.ts';
import type { Forge, ForgeComment } from './forge.ts';
import { disarmed } from './issues.ts';

const MAX_QUOTED_CHARS = 15_000;
const MAX_REPLY_CHARS = 8000;
const KEY = /^<!-- adlc-pi (asks|says) ([\w:-]+) -->/;
const YES_WORDS = ['yes', 'approve', 'approved', 'accept', 'ok'];

export interface ForgeReply {
  readonly id: string;
  readonly author: string;
  /** Undefined where it begins with neither. */
  readonly answer: 'yes' | 'no' | undefined;
  readonly text: string;
  readonly at: number;
}

/** A phone may begin it with a capital, and a mail program may add the quoted question. */
export function replyIn({ id, author, body, at }: Omit<ForgeComment, 'isByApp'>): ForgeReply | undefined {
  const [, all, word = '', rest = ''] = /^\s*`?\/adlc[\s:]+((\w*)[\s`,.:!]*(.*))/is.exec(body) ?? [];
  if (all === undefined) return undefined;
  const answer = YES_WORDS.includes(word.toLowerCase()) ? 'yes' : word.toLowerCase() === 'no' ? 'no' : undefined;
  const text = printable(answer ? rest : all).replace(/^On [^\n]{0,200}wrote:\s*\n>.*/ms, '');
  return { id, author, at, answer, text: clip(text.trim(), MAX_REPLY_CHARS) };
}

/** A model's words, or a command's, so that they can do nothing on the page. */
export const quoted = (text: string): string => codeBlock(disarmed(clip(printable(screen(text)), MAX_QUOTED_CHARS)));

/** The same for prose, which a page can wrap. */
export const asQuote = (text: string): string =>
  splitLines(clip(screen(text.trim()), MAX_QUOTED_CHARS))
    .filter((line) => !/^\s*`{3,}\s*$/.test(line))
    .map((line) => `> ${disarmed(inline(line.replace(/^\s*[-*] /, '• ')))}`)
    .join('  \n');

export const inModelsWords = (summary: Summary | undefined): string =>
  summary?.rest ? `**In the model’s own words**\n\n${asQuote(summary.rest)}` : '';

export type MayWrite = (user: string) => Promise<boolean>;

/** Asks the forge once for each account. */
export function writersOf(forge: Forge): MayWrite {
  const known = new Map<string, Promise<boolean>>();
  return (user) => known.set(user, known.get(user) ?? forge.mayWrite(user)).get(user) as Promise<boolean>;
}

export class Thread {
  readonly #replies: ForgeReply[] = [];
  readonly #answers = new Set<ForgeReply>();
  readonly #forge: Forge;
  readonly #number: number;
  /** Null while a question has no reply, and for a comment that asks nothing. */
  readonly #posted = new Map<string, ForgeReply | null>();

  private constructor(forge: Forge, number: number) {
    this.#forge = forge;
    this.#number = number;
  }

  /** A reply answers the latest question that is still open. What anyone without the right to write says is left out. */
  static async read(forge: Forge, number: number, mayWrite: MayWrite): Promise<Thread> {
    const thread = new Thread(forge, number);
    let open: string[] = [];
    for (const comment of await forge.comments(number)) {
      const [[, kind, key] = [], reply] = [KEY.exec(comment.body) ?? undefined, replyIn(comment)];
      if (key && (comment.isByApp || (await mayWrite(comment.author)))) {
        thread.#posted.set(key, null);
        open = kind === 'asks' ? [...open, key] : [];
      } else if (reply && (await mayWrite(comment.author))) {
        thread.#replies.push(reply);
        // A bare no to "go on?" leaves that open.
        const isPutOff = reply.answer === 'no' && reply.text === '' && open.at(-1)?.startsWith('stop:');
        const question = isPutOff ? undefined : open.pop();
        if (question) thread.#posted.set(question, reply);
        if (question) thread.#answers.add(reply);
      }
    }
    return thread;
  }

  /** The replies that answer no question. Any question lapsed when the work was finished. */
  remarks(finishedAt: number): ForgeReply[] {
    return this.#replies.filter((reply) => !this.#answers.has(reply) || reply.at > finishedAt);
  }

  /** Whether it is there and, if it is a question, still open. */
  has(key: string): boolean {
    return this.#posted.get(key) === null;
  }

  replyTo(key: string): ForgeReply | undefined {
    return this.#posted.get(key) ?? undefined;
  }

  async post(kind: 'asks' | 'says', key: string, text: string): Promise<void> {
    if (!this.has(key))
      await this.#forge.comment(
        this.#number,
        joinBlocks(
          `<!-- adlc-pi ${kind} ${key} -->`,
          text,
          '<sub>Posted by adlc-pi. It reads only replies that begin with `/adlc`.</sub>',
        ),
      );
  }
}
