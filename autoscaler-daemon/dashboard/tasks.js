// The page of tasks. What it shows follows from the link's fragment, which no server gets to log.

import { getAsOperator } from "./daemon.js";
import { link, part, row, setText } from "./dom.js";
import { showRequest } from "./request.js";
import { stateOf, taskLink, tokensInWords } from "./task.js";
import { duration } from "./verdict.js";

const PERIOD_MS = 2000;

const form = /** @type {HTMLFormElement} */ (part(document, "form"));
/** What is on the page. Drawing the same again would lose a selection and the focus. */
let shown = "";

/** @returns {URLSearchParams} */
function wanted() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @param {TaskPage} page @returns {void} */
function showList({ tasks, nextPageToken }) {
  part(document, "tbody").replaceChildren(...tasks.map(listRow));
  part(document, "#none").hidden = tasks.length > 0;
  const older = wanted();
  older.set("pageToken", nextPageToken);
  Object.assign(part(document, "#older"), { href: `#${older}`, hidden: !nextPageToken });
}

/** @param {TaskSummary} task @returns {HTMLElement} */
function listRow(task) {
  const changed = task.changedAt ? new Date(task.changedAt).toLocaleString() : "–";
  const facts = [changed, duration(task.workingSeconds), tokensInWords(task.tokens), task.caller ?? "–"];
  return row(link(taskLink(task), task.id), task.agent, stateOf(task), ...facts);
}

/** @returns {Promise<void>} */
async function refresh() {
  const [query, problem] = [wanted(), part(document, "#problem")];
  const isOne = query.has("id");
  let [answer, cause] = [null, ""];
  try {
    answer = await getAsOperator(`${isOne ? "task" : "tasks"}?${query}`);
  } catch (error) {
    cause = error instanceof Error ? error.message : `${error}`;
  }
  if (`${query}` !== `${wanted()}`) return;
  setText(problem, cause);
  problem.hidden = !cause;
  part(document, "#task").hidden = !answer || !isOne;
  part(document, "#search").hidden = Boolean(answer) && isOne;
  part(document, ".wide").hidden = !answer;
  const now = JSON.stringify([`${query}`, answer]);
  if (answer && now !== shown) (isOne ? showRequest : showList)(answer);
  shown = now;
}

/** @returns {Promise<void>} */
function followLink() {
  for (const field of form.querySelectorAll("input, select")) {
    Object.assign(field, { value: wanted().get(field.getAttribute("name") ?? "") ?? "" });
  }
  return refresh();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = [...new FormData(form)].map(([name, value]) => [name, `${value}`.trim()]);
  location.hash = `${new URLSearchParams(fields.filter(([, value]) => value))}`;
});
addEventListener("hashchange", followLink);
await followLink();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  if (!document.hidden) await refresh();
}
