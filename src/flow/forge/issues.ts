// An issue as a request. Its words are anybody's, so they stay words wherever they end up.

import { AdlcError, joinBlocks, oneLine, type Workspace } from '../../repo/index.ts';
import type { OutsideRequest, Ticket } from '../../ticket/index.ts';
import { connectForge, issueNumberIn } from './connect.ts';
import type { Issue } from './forge.ts';

const MAX_TITLE_CHARS = 200;
const LOOKALIKES: Readonly<Record<string, string>> = { '#': '＃', '!': '！', '@': '＠', '-': '‑', '/': '∕', '[': '［' };

/** Each matches the one character that makes a forge act: on a reference, on a mention, or by skipping CI. */
const TRIGGERS = [
  /(?<!`)#(?=\d)/,
  /(?<=^|[\s([]|\/[\w.-]{1,100})!(?=\d)/,
  /(?<![\w`])@(?=\w)/,
  /(?<=(?<!`)\bGH)-(?=\d)/,
  /(?<=\b(?:clos|fix|resolv|reopen)\w{0,3}:?\s{1,9}https?:\S{1,300}\/(?:issues|pulls?))\/(?=\d)/,
  /\[(?=(?:skip|no)[ -](?:ci|actions)\]|(?:ci|actions)[ -]skip\])/,
];
const TRIGGER = new RegExp(TRIGGERS.map(({ source }) => source).join('|'), 'gim');

/** A code block is not enough: a title, or the body of a pull request, may become a commit's message. */
export const disarmed = (text: string): string => text.replace(TRIGGER, (sign) => LOOKALIKES[sign] ?? '');

/** Whoever put the label on did not see the HTML comments. Those in code are shown, and stay. */
const withoutHidden = (body: string): string =>
  body.replace(/^ {0,3}(`{3,}|~{3,}).*?(?:^ {0,3}\1|$(?!.))|`[^`\n]+`|(<!--.*?(?:-->|$(?!.)))/gms, (all, _, hidden) =>
    hidden ? '' : all,
  );

/** The id is the same on every machine, and so is the ticket's branch. */
export function requestOf({ number, title, body, url }: Issue): Required<OutsideRequest> {
  const [whole, shown] = [oneLine(title, Number.POSITIVE_INFINITY), disarmed(oneLine(title, MAX_TITLE_CHARS))];
  return {
    id: `issue-${number}`,
    title: shown || `Issue ${number}`,
    body: joinBlocks(shown !== whole && whole, withoutHidden(body.replaceAll('\r\n', '\n')).trim()),
    source: url,
  };
}

/** The issue that a ticket was made from. Its host is not compared, since a forge may go by several addresses. */
export function issueOf({ id, importedFrom }: Ticket): number | undefined {
  const [, number] = /\/issues\/(\d+)$/.exec(String(importedFrom)) ?? [];
  return id === `issue-${number}` ? Number(number) : undefined;
}

/** For an issue that the person names. Undefined, with no request made, where the text names none. */
export async function namedRequest(ws: Workspace, text: string): Promise<Required<OutsideRequest> | undefined> {
  const number = issueNumberIn(ws, text);
  if (number === undefined) return undefined;
  const issue = await (await connectForge(ws)).issue(number);
  if (issue.isPull) throw new AdlcError(`#${number} is a pull request, not an issue.`);
  return requestOf(issue);
}
