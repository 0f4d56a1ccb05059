// The functions that functions.c lists, and how a search finds them.

// Indexed by their numbers on the page.
function readFunctions(script) {
  const texts = JSON.parse(script?.textContent ?? "[]");
  const functions = [];
  script?.remove();
  for (let i = 0, image; i < texts.length; i += 4) {
    const name = texts[i];
    image = texts[i + 1] || image;
    functions[i / 4 + 1] = { name, image, whole: texts[i + 2] || name, bare: texts[i + 3] || name };
  }
  return functions;
}

// A shell's glob, which may also start after a return type or a folder. Matching keeps the set of places in the text
// that the glob so far can reach, so no glob takes long.
function globTest(glob) {
  const steps = glob.match(/\[!?\]?[^\]]*\]|./gsu).map((step) => {
    if (step === "*" || step === "…") return null;
    if (step[0] !== "[" || step.length < 3) return (letter) => step === "?" || letter === step;
    const isNegated = step[1] === "!";
    const ranges = step.slice(1 + isNegated, -1).match(/.-.|./gs) ?? [];
    return (letter) => ranges.some((range) => range[0] <= letter && letter <= range.at(-1)) !== isNegated;
  });
  return (text) => {
    const letters = [...text];
    let places = [0];
    letters.forEach((letter, i) => (letter === " " || letter === "/") && places.push(i + 1));
    for (const step of steps) {
      if (!places.length) return false;
      const [first] = places;
      places = step ? places.filter((i) => i < letters.length && step(letters[i])).map((i) => i + 1) : Array.from({ length: letters.length + 1 - first }, (_, i) => first + i);
    }
    return places.at(-1) === letters.length;
  };
}

// A test of a text or a function. A word is sought anywhere, in any case. Lists of arguments count only if the query
// has a bracket of one, so that `string` does not find every function that takes one.
function searchFor(query) {
  query = query.trim().toLowerCase();
  const isGlob = /[*?[…]/.test(query) && globTest(query);
  const inText = (text) => (text = text.toLowerCase()).includes(query) || (isGlob && isGlob(text));
  const test = /[(<[]/.test(query) ? ({ name, whole, bare }) => [name, whole, bare].some(inText) : ({ bare }) => inText(bare);
  const known = new Map();
  return (subject) => {
    if (!known.has(subject)) known.set(subject, typeof subject === "string" ? inText(subject) : test(subject));
    return known.get(subject);
  };
}
