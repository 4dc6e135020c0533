// Conveniences for the analysis pages, which also work without them.
"use strict";

const zone = document.querySelector(".drop");
if (zone) {
  addEventListener("dragover", (event) => {
    event.preventDefault();
    zone.classList.add("over");
  });
  addEventListener("dragleave", () => zone.classList.remove("over"));
  addEventListener("drop", (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    const input = zone.querySelector("input[type=file]");
    const [file] = event.dataTransfer.files;
    if (!file) return;
    const one = new DataTransfer();
    one.items.add(file);
    input.files = one.files;
    input.dispatchEvent(new Event("change"));
    input.form.requestSubmit();
  });
}

// What was said of one outcome must not be taken for another's.
const parts = document.querySelector("#parts");
document.querySelector("#outcome")?.addEventListener("change", (event) => {
  const lowerIsBetter = JSON.parse(parts.dataset.better)[event.target.value];
  document.querySelector("#lower_is_better").value = { true: "lower", false: "higher" }[lowerIsBetter] ?? "";
  for (const words of document.querySelectorAll("fieldset#success, fieldset#pending")) {
    words.hidden = event.target.value !== event.target.form.success_of.value;
  }
});

// A column that has another part is not offered as case mix.
function hideTaken() {
  const taken = ["arm", "outcome", "order", "segment", "experience", "prior_experience"].map(
    (part) => document.getElementById(part).value,
  );
  for (const box of document.querySelectorAll("#adjust_for input, #category input")) {
    box.closest("label").hidden = taken.includes(box.name.split("-")[1]) && !box.checked;
  }
  for (const group of document.querySelectorAll("#adjust_for, #category")) {
    group.hidden = !group.querySelector("label:not([hidden])");
  }
}
if (parts) {
  parts.closest("form").addEventListener("change", ({ target }) => target.type !== "checkbox" && hideTaken());
  hideTaken();
}

const bar = document.querySelector("progress[data-from]");
// A reload would cut off a form that is on its way.
let isLeaving = false;
addEventListener("submit", () => (isLeaving = true));
async function follow() {
  try {
    const response = await fetch(bar.dataset.from);
    if (response.status < 500) {
      const job = response.ok && (await response.json());
      if (!job) return isLeaving || location.reload();
      const stage = document.querySelector("#stage");
      if (stage.textContent !== job.stage) stage.textContent = job.stage;
      if (job.share === null) bar.removeAttribute("value");
      else bar.value = job.share;
    }
  } catch {
    // The service is restarting, and will take the job up again.
  }
  setTimeout(follow, 500);
}
if (bar) setTimeout(follow, 500);
