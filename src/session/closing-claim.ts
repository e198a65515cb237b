// The line by which the model says that it is done, or that it cannot go on.

const LEAD = String.raw`(?:^|[.!?]\s)[\s*_\x60>#-]*`;

export function closingClaim(reply: string): { blocked: string } | 'done' | undefined {
  const ending =
    reply
      .slice(-4000)
      .trimEnd()
      .replace(/\n```$/, '')
      .split(/\n\s*\n/)
      .at(-1) ?? '';
  const blocked = new RegExp(String.raw`${LEAD}TICKET-BLOCKED[*_\x60]*:([^]*)`, 'm').exec(ending)?.[1];
  if (blocked !== undefined) return { blocked: blocked.replace(/^[\s*_]+|[*_]+$/g, '') };
  return new RegExp(String.raw`${LEAD}TICKET-DONE\W*$`).test(ending.split('\n').at(-1) ?? '') ? 'done' : undefined;
}
