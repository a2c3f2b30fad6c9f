// Forms that answer in place, previews, and parts of a page that follow a job.
// All markup comes from the server, escaped; text from elsewhere goes in by textContent.

const ACCEPT = "text/html, application/problem+json";
const UNREACHABLE = "The service cannot be reached. Check that it is running, and try again.";

async function ask(url, options) {
  const response = await fetch(url, { headers: { Accept: ACCEPT }, ...options }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The service answered ${response.status}.`);
}

const fields = (form, submitter) => new URLSearchParams(new FormData(form, submitter));
const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

function complain(near, message) {
  document.getElementById("complaint")?.remove();
  if (!message) return;
  const note = Object.assign(document.createElement("p"), { id: "complaint", className: "note bad" });
  note.setAttribute("role", "alert");
  note.textContent = message;
  const holder = near.closest(".card, main");
  holder.matches("main") ? holder.firstElementChild.after(note) : holder.append(note);
  note.scrollIntoView({ block: "nearest" });
}

function replace(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  part.replaceWith(fresh);
  if (focused) document.getElementById(focused)?.focus();
  document.dispatchEvent(new Event("replaced"));
}

// Replaces a part by the one with its id in the answer. Only the latest request for a part counts.
const underWay = new Map();
async function renew(id, url, options) {
  underWay.get(id)?.abort();
  underWay.set(id, new AbortController());
  const part = document.getElementById(id);
  part.setAttribute("aria-busy", "true");
  try {
    const page = await parsed(await ask(url, { ...options, signal: underWay.get(id).signal }));
    complain(part, null);
    replace(part, page.getElementById(id));
  } catch (error) {
    if (error.name === "AbortError") return;
    part.removeAttribute("aria-busy");
    complain(part, error.message);
  }
}

const preview = (form) => renew(form.dataset.part, form.dataset.preview, { method: "POST", body: fields(form) });

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm)) return;
  const body = fields(form, submitter);
  if (submitter) submitter.disabled = true;
  try {
    const response = await ask(form.getAttribute("action"), { method: "POST", body });
    if (response.redirected) return location.assign(response.url);
    replace(document.querySelector("main"), (await parsed(response)).querySelector("main"));
  } catch (error) {
    complain(submitter ?? form, error.message);
  } finally {
    if (submitter) submitter.disabled = false;
  }
});

// Enter in a field would save or import what is only being tried out.
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && target.matches("form[data-preview] input")) event.preventDefault();
});

let pause;
document.addEventListener("input", ({ target }) => {
  const { form } = target;
  clearTimeout(pause);
  if (target.dataset.renews) {
    const url = new URL(location);
    url.searchParams.set(target.name, target.type === "checkbox" && !target.checked ? "" : target.value);
    history.replaceState(null, "", url);
    renew(target.dataset.renews, url);
  } else if (form?.dataset.preview) {
    pause = setTimeout(preview, 300, form);
  }
});

// Compared with the last answer, not with the page, so that a complaint or an opened part stays.
let followed = document.querySelector("[data-follow]")?.outerHTML;
async function follow() {
  const part = document.querySelector("[data-follow]");
  if (part && !document.hidden) {
    const fresh = await ask(location.href).then(parsed).then((page) => page.getElementById(part.id), () => null);
    if (fresh && fresh.outerHTML !== followed) {
      followed = fresh.outerHTML;
      replace(part, fresh);
    }
  }
  setTimeout(follow, 700);
}

setTimeout(follow, 300);
document.querySelectorAll("form[data-preview]").forEach(preview);
document.querySelector(".side [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
