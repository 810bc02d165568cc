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
    history[replace ? "replaceState" : "pushState"](null, "", hash);
    views.get(section)(parse(hash)[1]);
  }

  async function follow() {
    const hash = location.hash;
    const [section, values] = parse(hash);
    if (!views.has(section)) return;
    await views.get(section)(values ?? {});
    if (hash !== location.hash) return;
    const heading = document.querySelector(`#${section} h2`);
    heading.scrollIntoView();
    heading.focus({ preventScroll: true });
  }

  for (const [id, connect] of Object.entries({ trials: connectList, transcripts: connectViewer })) {
    if (document.getElementById(id)) views.set(id, connect(document.getElementById(id), study, navigate));
  }
  addEventListener("hashchange", follow);
  addEventListener("click", (event) => {
    if (event.target.closest("a")?.hash === location.hash) follow(); // the address stays, so no other event comes
  });
  const [addressed] = parse(location.hash);
  await Promise.all([...views].filter(([id]) => id !== addressed).map(([, show]) => show({})));
  await follow();
}

start();
