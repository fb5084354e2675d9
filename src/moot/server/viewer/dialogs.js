// Asking a person something in a modal dialog, which stays open until what they typed is valid.
import { h, mount, redraw, unmount } from "./dom.js";
import { sendOnEnter } from "./widgets.js";
import { t } from "./words.js";

/**
 * Resolves to what `submit` gives for the fields' values, or to null if the person cancels.
 *
 * A field is `{name, label, value, multiline, parse, oninput}`.
 * `parse` gives the value of a text, or throws what is wrong with it.
 * An error of `submit` is shown in the dialog.
 */
export function dialog({ title, text, fields = [], confirm = t("OK"), danger = false, submit = (values) => values }) {
  const element = document.createElement("dialog");
  let faults = {}, failure = null, isBusy = false, outcome = null;

  function read(form) {
    const values = {};
    faults = {};
    for (const { name, parse = (typed) => typed } of fields) {
      try {
        values[name] = parse(form.elements.namedItem(name).value);
      } catch (error) {
        faults[name] = error.message ?? String(error);
      }
    }
    return values;
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    const values = read(event.target), [wrong] = Object.keys(faults);
    failure = null;
    if (wrong) return event.target.elements.namedItem(wrong).focus();
    isBusy = true;
    try {
      outcome = (await submit(values)) ?? values;
      element.close();
    } catch (error) {
      failure = error.message;
    }
    isBusy = false;
  }

  function input({ name, label, value, multiline, oninput }) {
    const attributes = { name, value, oninput, "aria-invalid": name in faults && "true", autocomplete: "off" };
    return h(".stack.tight", { key: name },
      h("label.stack.tight", label, multiline ? h("textarea", { ...attributes, rows: 10, onkeydown: sendOnEnter }) : h("input", attributes)),
      faults[name] && h("p.error.small", { role: "alert" }, faults[name]));
  }

  const view = () => h("form.stack", { onsubmit },
    h("h2", title),
    text && h("p", text),
    fields.map(input),
    failure && h("p.error", { role: "alert" }, failure),
    h(".row.choices",
      h("button", { type: "button", disabled: isBusy, onclick: () => element.close() }, t("Cancel")),
      h(danger ? "button.primary.danger" : "button.primary", { "aria-busy": isBusy && "true" }, confirm)));

  element.ariaLabel = title;
  document.body.append(element);
  mount(element, view);
  element.showModal();
  element.addEventListener("cancel", (event) => isBusy && event.preventDefault());
  const leave = () => isBusy || element.close();
  addEventListener("hashchange", leave);
  return new Promise((resolve) => element.addEventListener("close", () => {
    removeEventListener("hashchange", leave);
    unmount(element);
    element.remove();
    redraw();
    resolve(outcome);
  }));
}
