// How the scripted model reads a request and streams a reply, in the format of each kind of provider.

export type ToolUse = readonly [name: string, input: object];
export type Stop = 'cut off' | 'refused' | 'malformed';

/** A piece of a conversation: words, a tool call, or a call's result. */
export interface Part {
  readonly role: 'system' | 'user' | 'assistant' | 'call' | 'result';
  readonly text: string;
}

export interface WireReply {
  readonly id: string;
  readonly say: string | undefined;
  readonly use: readonly ToolUse[];
  readonly stop: Stop | undefined;
  readonly tokens: number;
}

export interface WireFormat {
  /** pi's name for it. */
  readonly api: string;
  /** `prompt` is the tools and the messages, in the order in which a provider caches them. */
  read(body: never): { tools: string[]; parts: Part[]; prompt: unknown[] };
  stream(reply: WireReply): { readonly type?: string; readonly [field: string]: unknown }[];
}

type Content = string | readonly Block[] | null | undefined;
interface Block {
  readonly type?: string;
  readonly text?: string;
  readonly content?: Content;
}
type Named = { readonly name: string };

const blocksOf = (content: Content): readonly Block[] =>
  typeof content === 'string' ? [{ text: content }] : (content ?? []);
const textOf = (content: Content): string =>
  blocksOf(content)
    .map(({ text }) => text)
    .join('\n');
const ROLES: Readonly<Record<string, Part['role']>> = { developer: 'system', model: 'assistant', tool: 'result' };
const part = (role: string, content: Content): Part => ({
  role: ROLES[role] ?? (role as Part['role']),
  text: textOf(content),
});
const CALL = part('call', '');

const chat: WireFormat = {
  api: 'openai-completions',
  read: ({
    messages,
    tools = [],
  }: {
    messages: { role: string; content: Content; tool_calls?: unknown[] }[];
    tools?: { function: Named }[];
  }) => ({
    tools: tools.map((tool) => tool.function.name),
    parts: messages.flatMap(({ role, content, tool_calls = [] }) => [
      part(role, content),
      ...tool_calls.map(() => CALL),
    ]),
    prompt: [tools, messages],
  }),
  stream({ id, say, use, stop, tokens }) {
    const tool_calls = use.map(([name, input], index) => ({
      index,
      id: `c${id}-${index}`,
      type: 'function',
      function: { name, arguments: JSON.stringify(input) },
    }));
    const ended = use.length > 0 ? 'tool_calls' : 'stop';
    const finish_reason = stop === 'cut off' ? 'length' : stop === 'refused' ? 'content_filter' : ended;
    const choices = [{ index: 0, delta: { content: say, tool_calls }, finish_reason }];
    return [{ choices, usage: { prompt_tokens: tokens, completion_tokens: 0 } }];
  },
};

const anthropic: WireFormat = {
  api: 'anthropic-messages',
  read: ({
    system,
    messages,
    tools = [],
  }: {
    system: Content;
    messages: { role: string; content: Content }[];
    tools?: Named[];
  }) => ({
    tools: tools.map(({ name }) => name),
    parts: [
      part('system', system),
      ...messages.flatMap(({ role, content }) =>
        blocksOf(content).map((block) =>
          block.type === 'tool_use' ? CALL : block.content ? part('result', block.content) : part(role, [block]),
        ),
      ),
    ],
    prompt: [tools, system, messages],
  }),
  stream({ id, say, use, stop, tokens }) {
    const blocks = [
      ...(say ? [{ start: { type: 'text', text: '' }, delta: { type: 'text_delta', text: say } }] : []),
      ...use.map(([name, input], index) => ({
        start: { type: 'tool_use', id: `toolu_${id}${index}`, name, input: {} },
        delta: { type: 'input_json_delta', partial_json: JSON.stringify(input) },
      })),
    ];
    const ended = use.length > 0 ? 'tool_use' : 'end_turn';
    const stop_reason = stop === 'cut off' ? 'max_tokens' : stop === 'refused' ? 'refusal' : ended;
    return [
      { type: 'message_start', message: { id, usage: { input_tokens: tokens, output_tokens: 0 } } },
      ...blocks.flatMap(({ start, delta }, index) => [
        { type: 'content_block_start', index, content_block: start },
        { type: 'content_block_delta', index, delta },
        { type: 'content_block_stop', index },
      ]),
      { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: 0 } },
      { type: 'message_stop' },
    ];
  },
};

const responses: WireFormat = {
  api: 'openai-responses',
  read: ({
    input,
    tools = [],
  }: {
    input: { role?: string; content?: Content; output?: Content }[];
    tools?: Named[];
  }) => ({
    tools: tools.map(({ name }) => name),
    parts: input.map(({ role, content, output }) =>
      role ? part(role, content) : output ? part('result', output) : CALL,
    ),
    prompt: [tools, input],
  }),
  stream({ id, say, use, stop, tokens }) {
    const output = [
      ...(say ? [{ type: 'message', id: `msg_${id}`, content: [{ type: 'output_text', text: say }] }] : []),
      ...use.map(([name, input], index) => {
        const ids = { id: `fc_${id}${index}`, call_id: `call_${id}${index}` };
        return { type: 'function_call', ...ids, name, arguments: JSON.stringify(input) };
      }),
    ];
    const status = stop ? 'incomplete' : 'completed';
    const incomplete_details = stop && { reason: stop === 'cut off' ? 'max_output_tokens' : 'content_filter' };
    const usage = { input_tokens: tokens, output_tokens: 0, total_tokens: tokens };
    return [
      ...output.flatMap((item, output_index) => [
        { type: 'response.output_item.added', output_index, item },
        { type: 'response.output_item.done', output_index, item },
      ]),
      { type: `response.${status}`, response: { id, status, incomplete_details, output, usage } },
    ];
  },
};

const GOOGLE_STOPS = { 'cut off': 'MAX_TOKENS', refused: 'SAFETY', malformed: 'MALFORMED_FUNCTION_CALL' } as const;
type GooglePart = Block & { functionCall?: object; functionResponse?: { response: Record<string, string> } };

const google: WireFormat = {
  api: 'google-generative-ai',
  read: ({
    systemInstruction,
    contents,
    tools = [],
  }: {
    systemInstruction: { parts: Block[] };
    contents: { role: string; parts: GooglePart[] }[];
    tools?: { functionDeclarations: Named[] }[];
  }) => ({
    tools: tools.flatMap(({ functionDeclarations }) => functionDeclarations.map(({ name }) => name)),
    parts: [
      part('system', systemInstruction.parts),
      ...contents.flatMap(({ role, parts }) =>
        parts.map(({ text, functionCall, functionResponse: result }) =>
          functionCall ? CALL : result ? part('result', Object.values(result.response).join()) : part(role, text),
        ),
      ),
    ],
    prompt: [tools, systemInstruction, contents],
  }),
  stream({ say, use, stop, tokens }) {
    const parts = [...(say ? [{ text: say }] : []), ...use.map(([name, args]) => ({ functionCall: { name, args } }))];
    const candidates = [{ content: { role: 'model', parts }, finishReason: stop ? GOOGLE_STOPS[stop] : 'STOP' }];
    return [{ candidates, usageMetadata: { promptTokenCount: tokens, totalTokenCount: tokens } }];
  },
};

/** By the name of the provider that speaks it, which also begins the path of its requests. */
export const WIRE_FORMATS: Readonly<Record<string, WireFormat>> = {
  script: chat,
  'script-anthropic': anthropic,
  'script-responses': responses,
  'script-google': google,
};
