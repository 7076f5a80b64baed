// A classic script, not a module: it must run before the first paint, or a dark page flashes white.
try {
  Object.assign(
    document.documentElement.dataset,
    JSON.parse(localStorage.getItem("koboldish.v1.appearance")),
  );
} catch {
  // Storage is forbidden, and the system's theme applies.
}
