// Labelled form controls. Each is tied to a binding, `{ get, set }`, and sets it on every keystroke.

import { h, randomId } from "../lib/dom.js";

const refreshers = new WeakMap();

const same = (value) => value;
const commaList = (text) =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
// A comma inside /a{1,2}/ belongs to the pattern.
const keyList = (text) => text.match(/\/(?:\\.|[^/\\])+\/[a-z]*(?=\s*(?:,|$))|[^,\s][^,]*/g) ?? [];
const escapeLine = (text) => text.replaceAll("\\", "\\\\").replaceAll("\n", "\\n");
const unescapeLine = (text) =>
  text.replace(/\\([\\n])/g, (_, letter) => (letter === "n" ? "\n" : letter));

function integers(text) {
  const numbers = commaList(text).map(Number);
  if (!numbers.every(Number.isInteger))
    throw new Error("Use whole numbers with commas between them.");
  return numbers;
}

function object(text) {
  const value = JSON.parse(text.trim() || "{}");
  if (value?.constructor !== Object) throw new Error('Use a JSON object, such as {"13": -2}.');
  return value;
}

// By type: the element, a value as text, and text as a value.
const TEXT_TYPES = {
  line: ["input", same, same],
  text: ["textarea", same, same],
  keys: ["input", (keys) => keys.join(", "), (text) => keyList(text).map((key) => key.trim())],
  strings: [
    "textarea",
    (strings) => strings.map(escapeLine).join("\n"),
    (text) => text.split("\n").filter(Boolean).map(unescapeLine),
  ],
  integers: ["input", (numbers) => numbers.join(", "), integers],
  object: ["input", JSON.stringify, object],
};

// A control is { input, show(value), read(), beside? }. `read` throws if the input makes no sense.

function textControl({ type, placeholder }) {
  const [tag, format, parse] = TEXT_TYPES[type];
  const input = h(`${tag}.input`, { placeholder, dir: "auto" });
  return {
    input,
    show: (value) => (input.value = value === null ? "" : format(value)),
    read: () => parse(input.value),
  };
}

function numberControl({ type, min, max, placeholder }) {
  const step = type === "integer" ? 1 : "any";
  const input = h("input.input", {
    type: "number",
    min,
    max,
    step,
    placeholder,
    required: !placeholder,
  });
  const read = () => {
    if (!input.validity.valid) throw new Error(input.validationMessage);
    return input.value === "" ? null : input.valueAsNumber;
  };
  return { input, show: (value) => (input.value = value ?? ""), read };
}

function checkControl() {
  const input = h("input", { type: "checkbox" });
  return { input, show: (value) => (input.checked = value), read: () => input.checked };
}

/** `options` is a list of [value, label]. */
function choiceControl({ options }) {
  const input = h(
    "select.input",
    options.map(([, label]) => h("option", label)),
  );
  const show = (value) => (input.selectedIndex = options.findIndex(([option]) => option === value));
  return { input, show, read: () => options[input.selectedIndex][0] };
}

/** A number box whose slider covers the useful range. */
function withSlider(control, { label, slider: { min, max, step } }) {
  const oninput = () => {
    control.input.value = beside.value;
    control.input.dispatchEvent(new Event("input"));
  };
  const beside = h("input", { type: "range", min, max, step, ariaLabel: label, oninput });
  control.input.addEventListener("input", () => (beside.value = control.input.value));
  return { ...control, beside, show: (value) => (beside.value = control.show(value)) };
}

const CONTROLS = {
  number: numberControl,
  integer: numberControl,
  boolean: checkControl,
  choice: choiceControl,
};

/** `spec` is `{ label, type = "line", help, placeholder, min, max, options, slider }`. */
export function field(binding, { type = "line", ...spec }) {
  const plain = (CONTROLS[type] ?? textControl)({ type, ...spec });
  const { input, show, read, beside } = spec.slider ? withSlider(plain, spec) : plain;
  const help = h("p.hint", { id: randomId(), hidden: !spec.help }, spec.help);
  const fault = h("p.hint.fault", { id: randomId(), hidden: true });
  input.id = randomId();
  input.setAttribute("aria-describedby", `${help.id} ${fault.id}`);

  let shown;
  const complain = (message) => {
    Object.assign(fault, { textContent: message, hidden: !message });
    input.ariaInvalid = Boolean(message);
  };
  const refresh = () => {
    const value = binding.get() ?? null;
    if (JSON.stringify(value) === shown) return;
    shown = JSON.stringify(value);
    show(value);
    complain("");
  };
  input.oninput = () => {
    try {
      const value = read();
      shown = JSON.stringify(value);
      complain("");
      binding.set(value);
    } catch (error) {
      complain(`Not saved. ${error.message}`);
    }
  };

  const label = h("label", { htmlFor: input.id }, spec.label);
  let parts = [label, input];
  if (type === "boolean") parts = h("div.check", input, label);
  if (beside) parts = h("div.slider", h("div.row", h("div.grow", label), input), beside);
  const element = h("div.field", parts, help, fault);
  refreshers.set(element, refresh);
  refresh();
  return element;
}

/** The fields that `specs` describes by name, bound through `source.bind(name)`. */
export function fields(source, specs) {
  return Object.entries(specs).map(([name, spec]) => field(source.bind(name), spec));
}

/** Shows, in every field under `container`, values that changed elsewhere. */
export function refreshFields(container) {
  for (const element of container.querySelectorAll(".field")) refreshers.get(element)?.();
}

/** A row of radio buttons. `options` maps values to labels. */
export function segments(label, options, value, onchange) {
  const name = randomId();
  const radio = ([option, text]) =>
    h(
      "label",
      h("input", {
        type: "radio",
        name,
        checked: option === value,
        onchange: () => onchange(option),
      }),
      text,
    );
  return h(
    "div.segments",
    { role: "radiogroup", ariaLabel: label },
    Object.entries(options).map(radio),
  );
}

/** A folded section, whose content is built when it is first opened. */
export function fold(title, content) {
  const element = h("details.fold", h("summary", title));
  element.addEventListener("toggle", () => element.append(h("div.stack", content())), {
    once: true,
  });
  return element;
}
