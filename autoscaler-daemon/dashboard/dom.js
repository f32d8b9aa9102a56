// Finds and makes elements. Data from the daemon is inserted as text, never as HTML.

/** @param {ParentNode} parent @param {string} selector @returns {HTMLElement} */
export function part(parent, selector) {
  return /** @type {HTMLElement} */ (parent.querySelector(selector));
}

/**
 * Text that is set again loses its selection, and a screen reader may speak it again.
 * @param {HTMLElement} element @param {string} text @returns {void}
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @param {string} tag @param {string} className @param {...(string | Node)} children @returns {HTMLElement} */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** @param {Figure} fact @returns {HTMLElement} */
export function figure({ label, value, tone = "", hint = "" }) {
  return Object.assign(element("span", tone, element("b", "", value), ` ${label}`), { title: hint });
}

/** @param {...(string | Node)} cells @returns {HTMLElement} */
export function row(...cells) {
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}

/** @param {string} href @param {string} text @returns {HTMLElement} */
export function link(href, text) {
  return Object.assign(element("a", "", text), { href });
}
