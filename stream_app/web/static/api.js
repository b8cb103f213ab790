// Asking the worker, with the token that this tab keeps.

const TIMEOUT_MILLISECONDS = 15000;
const NO_ANSWER = "The worker does not answer, so the curves stand still. Check that it runs.";

// Without an answer, `status` is undefined.
export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function get(path, parameters = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, {
    // A header holds bytes, and the worker compares them with its token's UTF-8.
    headers: token ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` } : {},
    signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS),
  }).catch(() => null);
  const body = await response?.json().catch(() => null); // a proxy's error is not JSON
  if (body && response.ok) return body;
  throw new RequestError(body?.error ?? NO_ANSWER, response?.status);
}

export const isRefused = (error) => error.status === 401 || error.status === 403;
