// Conveniences only: every page works without them.
"use strict";

// So that the next pages give times in the reader's zone.
const timeZone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone);
document.cookie = `upcurve_zone=${timeZone}; path=/; max-age=31536000; samesite=lax`;

// Entries that were typed and not saved would be lost by going to another page.
let unsaved = null;
for (const form of document.querySelectorAll("form[data-keep]")) {
  form.addEventListener("input", () => (unsaved = form));
  form.addEventListener("submit", () => (unsaved = null));
}
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

for (const block of document.querySelectorAll("pre[data-copy]")) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(block);
    if (!navigator.clipboard) return; // Without TLS the text can only be selected.
    await navigator.clipboard.writeText(block.textContent);
    button.textContent = "Copied";
  });
  block.after(button);
}

for (const input of document.querySelectorAll("input[type=file][data-limit]")) {
  input.addEventListener("change", () => {
    const limit = Number(input.dataset.limit);
    const tooLarge = [...input.files].some((file) => file.size > limit);
    input.setCustomValidity(tooLarge ? `A file may have ${limit / 1e6} MB at most.` : "");
    if (tooLarge) input.reportValidity();
  });
}

// The first use of a policy compiles it, so an answer can take a while.
addEventListener("submit", (event) => {
  if (event.target.method === "post") event.target.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) form.removeAttribute("aria-busy");
});
