// Sends a request from the API reference. The key stays in its field and is stored nowhere.

const LONGEST_ANSWER = 20000;

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const answer = form.querySelector("pre");
  const query = new URLSearchParams();
  let path = form.dataset.path;
  for (const { name, value, dataset } of form.querySelectorAll("[data-in]")) {
    if (dataset.in === "path") path = path.replace(`{${name}}`, encodeURIComponent(value));
    else if (value) query.append(name, value);
  }
  const url = query.size ? `${path}?${query}` : path;
  const content = form.querySelector("[data-body]");
  answer.hidden = false;
  answer.textContent = "Waiting…";
  try {
    const response = await fetch(url, {
      method: form.dataset.method,
      headers: { Authorization: `Bearer ${document.getElementById("key").value.trim()}` },
      body: content?.files?.[0] ?? content?.value,
    });
    let text = await response.text();
    if (/json$/.test(response.headers.get("Content-Type"))) text = JSON.stringify(JSON.parse(text), null, 2);
    answer.textContent = `${form.dataset.method} ${url}\n${response.status}\n\n${text.slice(0, LONGEST_ANSWER)}`;
  } catch (error) {
    answer.textContent = error.message;
  }
});
