// The address says what the list or the viewer shows, so a copied link, a reload and Back all show the same again.

function parse(hash) {
  const [section, ...query] = hash.slice(1).split("?");
  return [section, query.length ? Object.fromEntries(new URLSearchParams(query.join("?"))) : null];
}

async function start() {
  const study = await unpack("study");
  const views = new Map();

  // For the views' own controls, which must not scroll the page.
  function navigate(section, values, replace = false) {
    const hash = address(section, values);
    if (!replace) {
      // A view that was reached by scrolling has no entry in the history yet, and Back needs one.
      const shown = document.querySelector(`nav a[href^="#${section}"]`).hash;
      history[parse(location.hash)[0] === section ? "replaceState" : "pushState"]({ top: scrollY }, "", shown);
    }
    history[replace ? "replaceState" : "pushState"](null, "", hash);
    views.get(section)(parse(hash)[1]);
  }

  async function follow() {
    const hash = location.hash;
    const [section, values] = parse(hash);
    const place = history.state; // where the reader was, if they have come back
    if (views.has(section)) await views.get(section)(values ?? {}, place?.rows);
    if (hash !== location.hash) return;
    if (place) {
      const links = [...document.querySelectorAll("a")].filter((link) => link.hash === place.link);
      links[place.among]?.focus({ preventScroll: true });
      return scrollTo({ top: place.top, behavior: "instant" });
    }
    if (!views.has(section)) return;
    const heading = document.querySelector(`#${section} h2`);
    heading.scrollIntoView();
    heading.focus({ preventScroll: true });
  }

  for (const [id, connect] of Object.entries({ trials: connectList, transcripts: connectViewer })) {
    if (document.getElementById(id)) views.set(id, connect(document.getElementById(id), study, navigate));
  }
  addEventListener("hashchange", follow);
  addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link) return;
    const among = [...document.querySelectorAll("a")].filter((each) => each.hash === link.hash).indexOf(link);
    const place = { top: scrollY, rows: document.querySelector(".list")?.children.length, link: link.hash, among };
    history.replaceState(link.hash === location.hash ? null : place, "");
    if (link.hash === location.hash) follow(); // the address stays, so no other event comes
  });
  const [addressed] = parse(location.hash);
  await Promise.all([...views].filter(([id]) => id !== addressed).map(([, show]) => show({})));
  await follow();
}

start();
