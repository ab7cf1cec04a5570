import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, getToolName, isToolUIPart, type UIMessage } from "ai";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { type SubmitEvent, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";

type Message = UIMessage<{ run: string; status: string }>;
type Session = { flowact: string; user: string; token: string };

const { flowact, user, token }: Session = await (await fetch(`/session${location.search}`)).json();
const [api, id, headers] = [`${flowact}/v1/flows/support`, `chat-of-${user}`, { Authorization: `Bearer ${token}` }];
const transport = new DefaultChatTransport<Message>({ api: `${api}/ai-sdk`, headers });

async function history(): Promise<Message[]> {
  return (await fetch(`${api}/ai-sdk/${encodeURIComponent(id)}`, { headers })).json();
}

/** Calls back whenever a run comes to rest, also one that this tab has not started. */
async function listen(changed: () => void, signal: AbortSignal) {
  while (!signal.aborted) {
    try {
      const { body } = await fetch(`${api}/instances/${encodeURIComponent(id)}/events`, { headers, signal });
      const events = body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
      for await (const { event } of events ?? []) if (event === "run" || event === "reset") changed();
    } catch {
      // The connection has dropped. The next one begins with `reset`.
    }
    await new Promise((again) => setTimeout(again, 2000));
  }
}

function Chat({ past }: { past: Message[] }) {
  const { messages, setMessages, sendMessage, stop, status, error } = useChat({
    id,
    transport,
    messages: past,
    resume: true,
  });
  const [text, setText] = useState("");
  const [edited, setEdited] = useState<string>();
  const [changes, setChanges] = useState(0);
  const isBusy = status === "submitted" || status === "streaming";

  useEffect(() => {
    const left = new AbortController();
    listen(() => setChanges((count) => count + 1), left.signal);
    return () => left.abort();
  }, []);

  useEffect(() => {
    let isWanted = changes > 0 && status === "ready";
    if (isWanted) history().then((stored) => isWanted && setMessages(stored));
    return () => {
      isWanted = false;
    };
  }, [changes, status, setMessages]);

  function send(event: SubmitEvent) {
    event.preventDefault();
    sendMessage({ text, messageId: edited });
    setText("");
    setEdited(undefined);
  }

  function edit(message: Message) {
    setText(message.parts.map((part) => (part.type === "text" ? part.text : "")).join(""));
    setEdited(message.id);
  }

  // Closing the stream does not stop the run, or a reload would.
  async function stopRun() {
    const run = messages.at(-1)?.metadata?.run;
    if (run) await fetch(`${flowact}/v1/runs/${run}/stop`, { method: "POST", headers });
    await stop();
  }

  return (
    <>
      {messages.map((message) => (
        <article key={message.id} className={message.role}>
          {message.parts.map((part, place) => {
            const key = `${message.id} ${place}`;
            if (isToolUIPart(part)) return <small key={key}>[{getToolName(part)}] </small>;
            return part.type === "text" && <p key={key}>{part.text}</p>;
          })}
          {message.role === "assistant" && message.metadata?.status === "cancelled" && <small>Stopped</small>}
          {message.role === "user" && !isBusy && (
            <button type="button" onClick={() => edit(message)}>
              Edit
            </button>
          )}
        </article>
      ))}
      {error && <p role="alert">{error.message}</p>}
      <form onSubmit={send}>
        <input aria-label="Message" required value={text} onChange={(event) => setText(event.target.value)} />
        {isBusy ? (
          <button key="stop" type="button" onClick={stopRun}>
            Stop
          </button>
        ) : (
          <button key="send" type="submit">
            Send
          </button>
        )}
      </form>
    </>
  );
}

createRoot(document.querySelector("main") ?? document.body).render(<Chat past={await history()} />);
