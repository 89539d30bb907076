// The server's public API, called with the signed-in user's token. Paths are relative to the page.

import { split } from "./names.js";

const TOKEN_KEY = "lakegate.token";
const LEVELS = ["read", "write", "admin"];

export class ApiError extends Error {
  /** The status is 0 if no reply came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * `me` is the reply of /api/v1/me. `signal` aborts when this user signs out. `onRefused` is called
 * when the token stops working.
 */
export const session = { me: null, signal: null, onRefused: () => {} };

/** It lasts as long as the browser's tab. */
export function keepToken(token) {
  if (token) sessionStorage.setItem(TOKEN_KEY, token);
  else sessionStorage.removeItem(TOKEN_KEY);
}

export const authorization = (token = sessionStorage.getItem(TOKEN_KEY)) =>
  token ? { Authorization: `Bearer ${token}` } : {};

/** Whether to offer an action on a table, or without one on the server. The server decides. */
export function may(level, table) {
  if (!session.me.authentication) return true;
  const covers = (scope) => {
    if (scope === "*" || scope === table) return true;
    if (!table || !scope.endsWith(".*")) return false;
    const space = split(table).slice(0, -1);
    return split(scope.slice(0, -2)).every((part, index) => part === space[index]);
  };
  return session.me.grants.some(
    (grant) => LEVELS.indexOf(grant.level) >= LEVELS.indexOf(level) && covers(grant.scope),
  );
}

/** An integer that a double would round, such as a snapshot's id, becomes a BigInt. */
export function parse(text) {
  return JSON.parse(text, (_key, value, context) => {
    if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
    if (!context) throw new Error("This browser would round 64-bit numbers. Use a newer one.");
    return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
  });
}

export function failure(status, text) {
  if (status === 401) session.onRefused();
  try {
    return new ApiError(status, JSON.parse(text).error.message);
  } catch {
    return new ApiError(status, `The server answered ${status}.`);
  }
}

async function send(method, path, { query = {}, body, signal, headers, read = readText } = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, v]) => v != null)));
  try {
    const response = await fetch(search ? `${path}?${search}` : path, {
      method,
      signal,
      cache: "no-store",
      body: body && JSON.stringify(body),
      headers: {
        ...authorization(),
        ...(body && { "Content-Type": "application/json" }),
        ...headers,
      },
    });
    if (!response.ok) throw failure(response.status, await response.text());
    return await read(response);
  } catch (error) {
    throw error instanceof TypeError ? new ApiError(0, "The server cannot be reached.") : error;
  }
}

async function readText(response) {
  const text = await response.text();
  return text ? parse(text) : null;
}

export const get = (path, options) => send("GET", path, options);
export const post = (path, options) => send("POST", path, options);
export const remove = (path) => send("DELETE", path);

/** A scan, or with a body a query. It stops early, with `isCut`, once the rows pass `maxCharacters`. */
export function scan(path, options, maxCharacters = 16 << 20) {
  const read = async (response) => {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let text = "";
    for (let part; text.length <= maxCharacters && !(part = await reader.read()).done; ) {
      text += part.value;
    }
    const isCut = text.length > maxCharacters;
    if (isCut) await reader.cancel();
    return { rows: text.split("\n").slice(0, -1).map(parse), headers: response.headers, isCut };
  };
  return send(options.body ? "POST" : "GET", path, { ...options, read });
}

/**
 * Runs `step` now and then `intervalMs` after each run, or less often if it is slow, while the page
 * is visible and until `signal` aborts. Gives a function that runs it at once.
 */
export function poll(signal, intervalMs, step) {
  let timer;
  let last = Promise.resolve();
  const run = () =>
    (last = last.then(async () => {
      clearTimeout(timer);
      if (signal.aborted) return;
      const started = performance.now();
      await step().catch(reportError);
      const pauseMs = Math.max(intervalMs, 3 * (performance.now() - started));
      if (intervalMs) timer = setTimeout(() => document.hidden || run(), Math.min(pauseMs, 60e3));
    }));
  if (intervalMs) {
    document.addEventListener("visibilitychange", () => document.hidden || run(), { signal });
  }
  run();
  return run;
}
