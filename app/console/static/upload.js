// Sends the chosen or dropped file as the body of a request. Only XMLHttpRequest reports an upload's progress.

const form = document.getElementById("upload");
const { file: chooser, kind, form_token: token } = form.elements;
const bar = form.querySelector("progress");
const fault = form.querySelector("[role=alert]");

function show(isSending, message) {
  bar.hidden = !isSending;
  chooser.disabled = isSending;
  fault.hidden = !message;
  fault.textContent = message ?? "";
  if (!isSending) chooser.value = "";
}

chooser.addEventListener("change", () => {
  const [file] = chooser.files;
  if (!file) return;
  if (file.size > Number(form.dataset.limit)) return show(false, form.dataset.tooLarge);
  const request = new XMLHttpRequest();
  request.open("POST", `${form.action}?${new URLSearchParams({ kind: kind.value, name: file.name })}`);
  request.setRequestHeader("Accept", "application/problem+json");
  request.setRequestHeader("X-Form-Token", token.value);
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / (total || 1));
  request.onloadend = () => {
    const { next, detail = "The upload broke off. Try again." } = request.response ?? {};
    show(false, next ? null : detail);
    if (next) location.assign(next);
  };
  show(true);
  request.send(file);
});

for (const name of ["dragenter", "dragleave", "drop"]) {
  chooser.addEventListener(name, () => chooser.parentElement.classList.toggle("over", name === "dragenter"));
}
