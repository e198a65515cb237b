// Asking a fresh model one question, and reading its answer.

import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { AdlcError, attempt, messageOf } from '../base/errors.ts';
import type { JsonObject } from '../base/json.ts';
import { packagePath } from '../base/package.ts';
import { joinBlocks, oneLine } from '../base/text.ts';
import type { ChildReply, Models, Tokens } from '../workspace/host.ts';

const RETRY_AFTER_MS = [250, 1500];
const ATTEMPT_TIMEOUT_MS = 15 * 60_000;

export interface Question<T> {
  readonly charter: string;
  /** The part that several children may share, and a provider may cache. */
  readonly prompt: string;
  /** What this child alone is told. It comes after the prompt, and before the charter. */
  readonly tail?: string;
  readonly schema: JsonObject;
  /** Undefined for an answer of the wrong shape. */
  readonly read: (answer: unknown) => T | undefined;
  readonly model?: string;
}

export interface Answer<T> {
  readonly value: T;
  readonly tokens: Tokens;
  readonly model: string;
}

/** The provider gave no answer. That says nothing about the question, so it is never a vote or a finding. */
export class ProviderError extends AdlcError {}

export const NO_TOKENS: Tokens = { inputTokens: 0, outputTokens: 0, cachedTokens: 0 };

export const addTokens = (a: Tokens, b: Tokens): Tokens => ({
  inputTokens: a.inputTokens + b.inputTokens,
  outputTokens: a.outputTokens + b.outputTokens,
  cachedTokens: a.cachedTokens + b.cachedTokens,
});

export const readCharter = (name: string): string =>
  readFileSync(packagePath('skills', 'charters', `${name}.md`), 'utf8');

/**
 * The JSON that a message ends with, bare or fenced. Brackets inside prose are no answer, and neither is a message
 * with two different ones, or with more to say after it: either could hide a finding behind an empty list.
 */
export function jsonIn(text: string): unknown {
  const message = text.trim().replace(/\s*```$/, '');
  const starts = [...message.matchAll(/^[[{]/gm)].slice(0, 50).map(({ index }) => index);
  const start = starts.find((index) => attempt(() => JSON.parse(message.slice(index))).error === undefined);
  if (start === undefined || /"(title|what|real)"\s*:/.test(message.slice(0, start))) return undefined;
  return JSON.parse(message.slice(start));
}

/** Throws once the retries are spent: a child that failed never counts as one that found nothing. */
export async function ask<T>(models: Models, question: Question<T>, signal?: AbortSignal): Promise<Answer<T>> {
  const system = readCharter(question.charter);
  let tokens = NO_TOKENS;
  let reminder = '';
  for (let tries = 0; ; tries++) {
    signal?.throwIfAborted();
    const limit = AbortSignal.any([AbortSignal.timeout(ATTEMPT_TIMEOUT_MS), ...(signal ? [signal] : [])]);
    const reply: ChildReply = await models
      .run({
        system,
        prompt: joinBlocks(question.prompt, question.tail) + reminder,
        schema: question.schema,
        model: question.model,
        signal: limit,
      })
      .catch((error) => ({ text: '', error: messageOf(error), tokens: NO_TOKENS, model: '' }));
    tokens = addTokens(tokens, reply.tokens);
    const value = reply.error === undefined ? question.read(reply.submitted ?? jsonIn(reply.text)) : undefined;
    if (value !== undefined) return { value, tokens, model: reply.model };
    const pause = RETRY_AFTER_MS[tries];
    if (pause === undefined) {
      throw new (reply.error === undefined ? AdlcError : ProviderError)(
        `no usable answer in ${tries + 1} tries (${oneLine(reply.error ?? `it said "${reply.text}"`, 160)})`,
      );
    }
    if (reply.error === undefined)
      reminder = '\n\nAnswer by calling the submit tool, in the shape that your charter gives.';
    else await sleep(pause, undefined, { signal });
  }
}
