// The form. A field shows the value in force, unless it holds a draft that is still being typed.
import { ask } from "./api.js";

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

const form = document.getElementById("controls");
const complaint = document.getElementById("complaint");
let inForce = {};
let changedAt = 0;

// `askedAt` is when these values were asked for: an answer that a change has overtaken is dropped.
export function showControls(controls, askedAt) {
  if (askedAt < changedAt) return;
  inForce = controls;
  for (const [name, value] of Object.entries(controls)) {
    const field = form.elements[name];
    if (field.type === "checkbox") field.checked = value;
    else if (!("draft" in field.dataset) && field.value !== written(field, value)) field.value = written(field, value);
  }
}

function written(field, value) {
  return typeof value === "number" ? String(Number((value * (field.dataset.scale ?? 1)).toPrecision(12))) : (value ?? "");
}

// The fields are text, because a browser's number field hands "abc" over as if it were empty.
function read(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type !== "text") return field.value;
  const text = field.value.trim().replace("−", "-");
  if (field.placeholder && ["", field.placeholder].includes(text.toLowerCase())) return null;
  // A phone's keypad may have only a decimal comma. Before three digits, it could mark thousands.
  const digits = text.replace(/,(?=\d{1,2}$)/, ".");
  const number = NUMBER.test(digits) ? Number(digits) : NaN;
  const mustBeWhole = field.inputMode === "numeric";
  if (number >= field.min && number <= field.max && (!mustBeWhole || Number.isInteger(number))) {
    return number / (field.dataset.scale ?? 1);
  }
  throw new Error(`“${text}” is not a ${mustBeWhole ? "whole " : ""}number from ${field.min} to ${field.max}.`);
}

async function send(field) {
  changedAt = Infinity;
  const typed = field.value;
  try {
    inForce = await ask("v1/controls", { method: "PATCH", body: JSON.stringify({ [field.name]: read(field) }) });
    complaint.hidden = true;
  } catch (error) {
    Object.assign(complaint, { textContent: `Not changed: ${error.message}`, hidden: false });
    field.parentElement.after(complaint);
  }
  if (field.value === typed) delete field.dataset.draft;
  changedAt = performance.now();
  showControls(inForce, changedAt);
}

function sendDraft({ target }) {
  if ("draft" in target.dataset) send(target);
}

form.addEventListener("input", ({ target }) => {
  if (target.type === "text") target.dataset.draft = "";
  else send(target);
});
form.addEventListener("focusout", sendDraft);
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter") sendDraft(event);
  if (event.key === "Escape") delete event.target.dataset.draft;
});
