// What is shown is kept in the URL's fragment, and nowhere else. Every control changes that, and the page follows.

// Text only ever enters the page through here or textContent, so a name cannot become markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// One article's part of the fragment. Those after the first have their number before their keys.
class View {
  constructor(index, show) {
    this.prefix = index ? `${index + 1}.` : "";
    this.show = show;
    addEventListener("hashchange", () => show());
  }

  get(key) {
    return new URLSearchParams(location.hash.slice(1)).get(this.prefix + key) ?? "";
  }

  // An empty value is the default, and is left out.
  href(changes) {
    const parts = new URLSearchParams(location.hash.slice(1));
    for (const [key, value] of Object.entries(changes)) parts.set(this.prefix + key, value ?? "");
    const readable = (text) => encodeURIComponent(text).replace(/%2F|%3A/g, decodeURIComponent);
    return `#${[...parts].filter(([, value]) => value).map((part) => part.map(readable).join("=")).join("&")}`;
  }

  // Back undoes a word that was typed as one step.
  go(changes, isTyping = false) {
    const href = this.href(changes);
    const goesOn = isTyping && history.state === Object.keys(changes)[0];
    if (href !== (location.hash || "#")) history[goesOn ? "replaceState" : "pushState"](isTyping ? Object.keys(changes)[0] : null, "", href);
    this.show();
  }

  // A real link, which can be copied or opened in a new tab. `then` runs after it has been followed here.
  link(changes, then, ...children) {
    const link = element("a", { href: this.href(changes) }, ...children);
    link.onpointerenter = link.onfocus = () => (link.href = this.href(changes));
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.go(changes);
      then();
    };
    return link;
  }
}
