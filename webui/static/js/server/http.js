// Requests to the server. Addresses are relative, so the page also works under a proxy's sub-path.

import { authorization, askForPassword } from "./password.js";

export const LIBRARY = "api/library";

export class ServerError extends Error {
  /** `status` is 0 when the server could not be reached. */
  constructor(status, message) {
    super(message);
    this.name = "ServerError";
    this.status = status;
  }

  /** Whether the same request may well work later. */
  get passing() {
    return [0, 403, 429].includes(this.status) || this.status >= 500;
  }
}

async function refusal(response) {
  const answer = await response.json().catch(() => null);
  const message = answer?.error?.message ?? answer?.detail?.msg;
  return new ServerError(response.status, message ?? `The server answered ${response.status}.`);
}

/** One attempt, whatever its status. `body` is a file, or a value to send as JSON. */
export async function attempt(method, address, body, signal) {
  const headers = authorization();
  if (body !== undefined) {
    const isFile = body instanceof Blob;
    headers["Content-Type"] = isFile ? "application/octet-stream" : "application/json";
    if (!isFile) body = JSON.stringify(body, wellFormed);
  }
  try {
    return await fetch(address, { method, headers, body, signal });
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new ServerError(0, "The server cannot be reached. Is koboldish still running?");
  }
}

// Half an emoji is not valid JSON text, and would get a whole batch of writing refused.
const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);

/** The successful response to a library request, after asking for the password if need be. */
export async function request(method, path, body, signal) {
  for (;;) {
    const sent = authorization().Authorization;
    const response = await attempt(method, LIBRARY + path, body, signal);
    if (response.ok) return response;
    if (response.status !== 401) throw await refusal(response);
    if (sent === authorization().Authorization) await askForPassword();
  }
}

export async function call(method, path, body, signal) {
  return (await request(method, path, body, signal)).json();
}

/** Server-sent events, through fetch because EventSource cannot send a password. */
export async function* events(path, signal) {
  const response = await request("GET", path, undefined, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}
