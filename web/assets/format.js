// Numbers, times and names as people read them.

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * Empty unless both moments are known.
 * @param {number | null | undefined} start
 * @param {number | null | undefined} end
 */
export function elapsed(start, end) {
  if (!start || !end) return "";
  const milliseconds = Math.max(0, end - start);
  if (milliseconds < 1000) return `${milliseconds} ms`;
  if (milliseconds < 60_000) return `${(milliseconds / 1000).toFixed(1)} s`;
  const [seconds, minutes] = [Math.floor(milliseconds / 1000), Math.floor(milliseconds / 60_000)];
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${count(Math.floor(minutes / 60))} h ${minutes % 60} min`;
}

/** @param {number} moment */
export function ago(moment) {
  const minutes = Math.floor((Date.now() - moment) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(moment).toLocaleDateString(undefined, { dateStyle: "medium" });
}

/**
 * Empty where no model was called, or where it did not say.
 * @param {Usage} usage
 */
export function tokens({ input_tokens: read, output_tokens: written }) {
  return read === null || written === null || read + written === 0 ? "" : `${count(read)} in, ${count(written)} out`;
}

/** @param {Usage} usage */
export function cost(usage) {
  return usage.cost?.toLocaleString("en", { maximumSignificantDigits: 3 }) ?? "";
}

/**
 * A run's id begins with its time, so its end is what tells it from its neighbours.
 * @param {string} id
 */
export function shortId(id) {
  return id.slice(-8);
}

/**
 * @param {string} text
 * @param {number} most
 */
export function excerpt(text, most) {
  return text.length > most ? `${text.slice(0, most - 1).replace(/[\ud800-\udbff]$/, "")}…` : text;
}

/**
 * Whether the text has each word of a search, whatever joins them: `tree of thoughts` finds `tree_of_thoughts`.
 * @param {string} text
 * @param {string} sought
 */
export function hasWords(text, sought) {
  const lower = text.toLowerCase();
  return sought
    .toLowerCase()
    .split(/[\s_-]+/)
    .every((word) => lower.includes(word));
}

/** @param {number} bytes */
export function randomHex(bytes) {
  return [...crypto.getRandomValues(new Uint8Array(bytes))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {unknown} error */
export function reason(error) {
  return error instanceof Error ? error.message : String(error);
}
