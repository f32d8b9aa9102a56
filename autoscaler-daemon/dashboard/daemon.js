// The requests to the daemon.

// Relative, so that it works behind a proxy that adds a prefix.
const AGENTS = "api/v1/agentdeploys";
const TIMEOUT_MS = 5000;
const TASKS_TIMEOUT_MS = 40000;

let token = "";

/** Moves the operator's token from the link to this tab's storage, where it outlasts a reload. */
function takeToken() {
  const given = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (given) history.replaceState(null, "", location.pathname + location.search);
  try {
    if (given) sessionStorage.setItem("token", given);
    token = sessionStorage.getItem("token") ?? "";
  } catch {
    // The browser allows no storage.
    token = given ?? token;
  }
}
takeToken();
addEventListener("hashchange", takeToken);

/** @param {string} path @param {HeadersInit} [headers] @returns {Promise<Response>} */
function get(path, headers) {
  return fetch(`${AGENTS}${path}`, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
}

/** @param {Response} answer @returns {Promise<any>} */
function json(answer) {
  if (!answer.ok) throw new Error(`it answered ${answer.status}`);
  return answer.json();
}

/** @returns {Promise<Overview>} */
export function getOverview() {
  return get("").then(json);
}

/** @param {string} agent @param {number} after @returns {Promise<AgentHistory>} */
export function getHistory(agent, after) {
  return get(`/${encodeURIComponent(agent)}/history?after=${after}`).then(json);
}

/** @param {string} agent @returns {Promise<Crash | null>} Null too without this set's token. */
export async function getCrash(agent) {
  if (!token) return null;
  const answer = await get(`/${encodeURIComponent(agent)}/crash`, { Authorization: `Bearer ${token}` });
  return answer.status === 401 ? null : json(answer);
}

/** @returns {boolean} */
export function hasToken() {
  return token !== "";
}

/** @param {string} path @returns {Promise<any>} It fails with a sentence for the operator. */
export async function getAsOperator(path) {
  const options = { headers: { Authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(TASKS_TIMEOUT_MS) };
  const answer = await fetch(`api/v1/${path}`, options);
  if (answer.ok) return answer.json();
  const message = (await answer.json().catch(() => null))?.message;
  // Only `up` and `kynomesh dashboard` have these routes.
  const isClosed = answer.status === 401 || !token;
  throw new Error(isClosed ? "Only the set's operator sees tasks. Open the link that `kynomesh dashboard` prints." : (message ?? `It answered ${answer.status}.`));
}
