// The shapes of the server's JSON, for the type checker.

type Fields = Record<string, unknown>;
type Status = "queued" | "running" | "waiting" | "done" | "failed" | "cancelled";

interface Listing<T> {
  items: T[];
  next: string | null;
}

interface Schema {
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  minimum?: number;
  maximum?: number;
  /** `code` is shown in a fixed font, and Enter starts a new line in it. */
  format?: string;
  properties?: Record<string, Schema>;
  required?: string[];
}

interface Fault {
  code: string;
  message: string;
  path?: string | null;
  reason?: string | null;
}

interface FlowInfo {
  name: string;
  kind?: string;
  description?: string;
  input?: Schema | null;
  error?: Fault;
}

interface Edge {
  from: string | null;
  to: string | null;
  label: string;
}

interface Outline {
  name: string;
  kind: string;
  description: string;
  input: Schema | null;
  children: Outline[];
  edges: Edge[];
}

interface InstanceInfo {
  address: string;
  id: string;
  title: string | null;
  updated_at: number;
}

interface StateTree {
  fields?: Fields;
  /** The fields of the flows within, by their paths. */
  children?: Record<string, Fields>;
}

interface Usage {
  model_calls: number;
  input_tokens: number | null;
  output_tokens: number | null;
  cost?: number;
}

interface Question {
  id: string;
  question: string;
  schema: Schema;
  role?: string;
  /** For an approval, the call that waits for it. */
  tool?: { name: string; arguments: unknown };
}

interface OpenQuestion extends Question {
  run: string;
  address: string;
}

interface Run {
  run: string;
  address: string;
  status: Status;
  output: Fields | null;
  error: Fault | null;
  questions: Question[];
  signals: string[];
  usage: Usage;
  accepted_at: number;
  ended_at: number | null;
  message?: Fields;
  joined?: string;
  continued?: string;
  sent_by?: string;
  forked_from?: { run: string; at: string; given: boolean };
}

/** The runs that a run has caused, each with the step of its sender. */
interface Reach {
  items: (Run & { step: string })[];
  has_more: boolean;
}

interface Span {
  call: string;
  path: string;
  depth: number;
  kind: "call" | "effect";
  name: string;
  input: unknown;
  output: unknown;
  error: Fault | null;
  changes: { field: string; replace?: unknown; append?: unknown[] }[];
  caused: string[];
  started_at: number | null;
  ended_at: number | null;
  usage: Usage;
}

interface Trace {
  run: Run;
  spans: Span[];
  difference: Fault | null;
  next?: number;
}

/** A message to a model, or its completion. */
interface ModelTurn {
  role?: string;
  text?: string;
  images?: string[];
  tool_calls?: { id: string; name: string; arguments: Fields; malformed?: string }[];
  reasoning?: { text?: string };
  finish?: string;
  model?: string;
}

interface ModelRequest {
  messages?: ModelTurn[];
  schema?: Schema;
  tools?: Fields[];
  params?: Fields;
}

interface Source {
  speaker?: string;
  step?: string;
}
type Speech = Source & { type: "text" | "reasoning"; text: string; cut?: boolean };
type ToolCall = Source & {
  type: "tool_call";
  tool_call_id: string;
  name: string;
  arguments: unknown;
  output?: Fields;
  error?: string;
};
type Asked = Source & Question & { type: "question"; open: boolean; answer?: unknown };
type Deed = Source & { type: "effect"; name: string; open: boolean; error?: string };
type Part = Speech | ToolCall | Asked | Deed | (Source & { type: "file"; url: string; media_type: string });

/** A run's message, which has its `info`, or its reply. The turns of a history from elsewhere have no time. */
interface Item {
  run: string;
  role: "user" | "assistant" | "flow";
  parts: Part[];
  at?: number;
  info?: Run;
}

/** An event of a transcript's stream. `open` is the page's own, and begins each connection. */
type Change =
  | { type: "open" | "reset"; data?: undefined }
  | { type: "item"; data: Item }
  | { type: "part"; data: { run: string; index: number; part: Part } }
  | { type: "delta"; data: { run: string; index: number; text: string } }
  | { type: "run"; data: Run };

/** What a view is opened with. The signal fires when the user leaves it. */
interface Visit {
  parts: string[];
  query: URLSearchParams;
  signal: AbortSignal;
}
