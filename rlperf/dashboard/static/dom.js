// Elements. Text only ever goes in as text nodes.

export const present = (children) => children.flat(Infinity).filter(Boolean);

export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...present(children));
  return node;
}

export const soft = (...children) => el("p", { className: "soft" }, children);
export const notice = (...children) => el("p", { className: "notice" }, children);
export const link = (href, ...children) => el("a", { href }, children);
export const amount = (text, className = "") => el("span", { className: `figure ${className}` }, text);
export const aside = (text) => text && el("span", { className: "soft" }, ` ${text}`);
export const heading = (text) => el("h2", { tabIndex: -1 }, text);
export const listed = (items, separator = ", ") => items.filter(Boolean).map((item, at) => [at > 0 && separator, item]);
